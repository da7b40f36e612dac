# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A call to the binary as a child of Ansible's worker. One process serves all items and retries of a task."""

from __future__ import annotations

import functools
import multiprocessing
import multiprocessing.util
import os
import subprocess

from ansible.errors import AnsibleActionFail

from . import binary

SECONDS_TO_CLEAN_UP = 5


class ChildCall:
    def __init__(self, folder: str | None) -> None:
        self._idle = _idle(os.getpid(), folder)
        self._idle[:] = [process for process in self._idle if process.poll() is None]
        self._process = self._idle.pop() if self._idle else _start(folder)
        self.stdin, self.stdout = self._process.stdin, self._process.stdout

    def finish(self) -> None:
        # The playbook's own process lives too long, and each worker would inherit the pipes.
        if multiprocessing.parent_process() is None:
            dismiss(self._process)
        else:
            self._idle.append(self._process)

    def break_off(self) -> AnsibleActionFail:
        complaint = dismiss(self._process)
        return binary.ended_early(self._process.returncode, complaint)


def dismiss(process: subprocess.Popen[bytes]) -> str:
    """The end of its input makes the binary clean up and exit, whatever it is doing. Returns its complaint."""
    try:
        return (process.communicate(timeout=SECONDS_TO_CLEAN_UP)[1] or b"").decode(errors="replace")
    except (subprocess.TimeoutExpired, ValueError):
        process.kill()
        process.wait()
        return ""


def _start(folder: str | None) -> subprocess.Popen[bytes]:
    pipe, path = subprocess.PIPE, binary.for_controller()
    try:
        return subprocess.Popen([path, "plugin"], stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder)
    except OSError as error:
        raise AnsibleActionFail(f"{path} cannot be run: {error.strerror}. {binary.ADVICE}") from error


@functools.cache
def _idle(_owner: int, _folder: str | None) -> list[subprocess.Popen[bytes]]:
    idle: list[subprocess.Popen[bytes]] = []

    def dismiss_all() -> None:
        for process in idle:
            dismiss(process)

    # A worker runs no atexit handler.
    multiprocessing.util.Finalize(None, dismiss_all, exitpriority=0)
    return idle
