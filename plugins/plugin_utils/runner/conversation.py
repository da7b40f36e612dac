# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs the k8s-template binary and answers its questions. src/frontend/ansible/mod.rs describes the protocol."""

from __future__ import annotations

import contextlib
import datetime
import json
import multiprocessing.util
import subprocess
from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleActionFail

from . import binary
from .answers import Answers
from .progress import Progress

SECONDS_TO_CLEAN_UP = 5

# One process serves all items and retries of a task. The key is its working folder.
_idle: dict[str | None, subprocess.Popen[bytes]] = {}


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
    process = _idle.pop(folder, None)
    if process is None or process.poll() is not None:
        process = _start(folder)
    try:
        for message in progress.messages(process.stdout or ()):
            if "ask" in message:
                _send(process, answers.reply(message) if answers else {})
            elif message["tell"] == "hello":
                _send(process, {"protocol": binary.PROTOCOL, "start": start})
            else:
                # A lookup may run in the playbook's own process, from which every worker would inherit the pipes.
                if multiprocessing.parent_process() is None:
                    _dismiss(process)
                else:
                    _idle[folder] = process
                return message.get("job")
    except BaseException:
        _dismiss(process)
        raise
    complaint = _dismiss(process)
    raise binary.ended_early(process.returncode, complaint)


def _start(folder: str | None) -> subprocess.Popen[bytes]:
    pipe, path = subprocess.PIPE, binary.for_controller()
    try:
        process = subprocess.Popen([path, "plugin"], stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder)
    except OSError as error:
        raise AnsibleActionFail(f"{path} cannot be run: {error.strerror}. {binary.ADVICE}") from error
    # This ends it with the task. Ansible's worker runs no atexit handler.
    multiprocessing.util.Finalize(None, _dismiss, args=[process], exitpriority=0)
    return process


def _send(process: subprocess.Popen[bytes], message: dict[str, Any]) -> None:
    # A binary that has died is noticed when its output ends.
    with contextlib.suppress(BrokenPipeError):
        if process.stdin:
            process.stdin.write(json.dumps(message, default=plain).encode() + b"\n")
            process.stdin.flush()


def _dismiss(process: subprocess.Popen[bytes]) -> str:
    """The end of its input makes the binary clean up and exit, whatever it is doing. Returns its complaint."""
    try:
        return (process.communicate(timeout=SECONDS_TO_CLEAN_UP)[1] or b"").decode(errors="replace")
    except (subprocess.TimeoutExpired, ValueError):
        process.kill()
        process.wait()
        return ""
