"""Outputs as files that a reviewer can read. UPDATE_SNAPSHOTS=1 writes them anew."""

import os
import re

from . import tools


def assert_snapshot(name, text, sandbox):
    text = re.sub(r"\b[c-f][0-9a-f]{15}\b", "DIGEST", re.sub(rf"\b{sandbox.name}\b", "shop", text))
    text = re.sub(r"applyset-[\w-]+-v1", "applyset-ID-v1", text)
    file = tools.ROOT / "tests/snapshots" / name
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(text)
    assert text == file.read_text()
