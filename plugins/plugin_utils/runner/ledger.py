# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The files in which the tasks of one playbook run leave notes. src/engine/review/notes.rs reads them."""

from __future__ import annotations

import json
import os
from typing import Any

from ansible import constants


def folder() -> str:
    return os.path.join(constants.DEFAULT_LOCAL_TMP, "k8s_template")


def append(page: str, entry: Any) -> None:
    """It takes one write, so that the entries of hosts that run side by side do not mix."""
    os.makedirs(folder(), exist_ok=True)
    with open(os.path.join(folder(), os.path.basename(page)), "ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")
