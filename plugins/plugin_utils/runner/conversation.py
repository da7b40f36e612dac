# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the k8s-template binary and answers its questions. src/frontend/ansible/mod.rs describes the protocol."""

from __future__ import annotations

import contextlib
import datetime
import json
from collections.abc import Mapping
from typing import Any

from . import binary
from .answers import Answers
from .child import ChildCall
from .progress import Progress


def plain(value: Any) -> Any:
    """Task arguments as JSON, for the types that json does not know."""
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, (set, frozenset, range)) else str(value)


def hold(start: dict[str, Any], progress: Progress, answers: Answers | None = None, folder: str | None = None) -> Any:
    """Talk until the binary has a result, or hands over a job for the task's host."""
    call = ChildCall(folder)

    def send(message: dict[str, Any]) -> None:
        # A binary that has died is noticed when its output ends.
        with contextlib.suppress(BrokenPipeError):
            if call.stdin:
                call.stdin.write(json.dumps(message, default=plain).encode() + b"\n")
                call.stdin.flush()

    def last_notice() -> dict[str, Any] | None:
        for message in progress.messages(call.stdout or ()):
            if "ask" in message:
                send(answers.reply(message) if answers else {})
            elif message["tell"] == "hello":
                send({"protocol": binary.PROTOCOL, "start": start})
            else:
                return message
        return None

    try:
        notice = last_notice()
    except BaseException:
        call.break_off()
        raise
    if notice is None:
        raise call.break_off()
    call.finish()
    return notice.get("job")
