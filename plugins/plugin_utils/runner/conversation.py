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

# Idle processes of the binary, by working directory. One process serves all items and retries of a task.
_idle: dict[str | None, subprocess.Popen[bytes]] = {}


def plain(value: Any) -> Any:
    """The 'default' function for json.dumps: converts the types in task arguments that json cannot serialize."""
    if isinstance(value, datetime.date):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, (set, frozenset, range)) else str(value)


def hold(start: dict[str, Any], progress: Progress, answers: Answers | None = None, folder: str | None = None) -> Any:
    """Runs a task in the binary, answering its questions. Returns the job for the task's host, or None if done."""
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
                # A lookup may run in Ansible's main process. Stop the binary there, or workers would inherit its pipes.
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
    # Stop the binary when the task ends. Ansible's worker processes do not run atexit handlers.
    multiprocessing.util.Finalize(None, _dismiss, args=[process], exitpriority=0)
    return process


def _send(process: subprocess.Popen[bytes], message: dict[str, Any]) -> None:
    # A binary that has died is noticed when its output ends.
    with contextlib.suppress(BrokenPipeError):
        if process.stdin:
            process.stdin.write(json.dumps(message, default=plain).encode() + b"\n")
            process.stdin.flush()


def _dismiss(process: subprocess.Popen[bytes]) -> str:
    """Closes the binary's input, which makes it clean up and exit at once. Returns its standard error."""
    try:
        return (process.communicate(timeout=SECONDS_TO_CLEAN_UP)[1] or b"").decode(errors="replace")
    except (subprocess.TimeoutExpired, ValueError):
        process.kill()
        process.wait()
        return ""
