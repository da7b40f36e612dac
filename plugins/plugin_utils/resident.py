# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One process of the binary that serves task after task, over the connections that it has open.

It is a child of the playbook's own process, which waits for its end. Workers inherit a socket, over which they hand
it the pipes for one call: src/ansible/resident.rs is the other end. It only saves time. Whoever finds it missing,
busy or dead starts a child of their own.
"""

from __future__ import annotations

import contextlib
import fcntl
import io
import multiprocessing
import multiprocessing.util
import os
import selectors
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ansible.errors import AnsibleActionFail

from . import binary, child, compat


class Resident:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._started_with = self._circumstances()
        self._lock = tempfile.TemporaryFile()  # noqa: SIM115
        self._is_claimed = False
        self._socket, theirs = socket.socketpair()
        nothing = subprocess.DEVNULL
        with theirs:
            # Like a worker, it has no terminal.
            self.process = subprocess.Popen(
                [path, "resident"], stdin=theirs.fileno(), stdout=nothing, stderr=nothing, start_new_session=True
            )
        multiprocessing.util.Finalize(None, self._dismiss, exitpriority=0)

    def _circumstances(self) -> tuple[dict[bytes, bytes], int]:
        """Once these have changed, it no longer acts as a new process would."""
        return dict(os.environb), self._path.stat().st_ctime_ns

    def _dismiss(self) -> None:
        # Closing would not do while a worker still has its copy.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        child.dismiss(self.process)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        # The lock keeps other processes out, but not a lookup inside our own call.
        if self._is_claimed or self._started_with != self._circumstances():
            raise BlockingIOError
        fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self._is_claimed = True
        try:
            yield
        finally:
            self._is_claimed = False
            fcntl.lockf(self._lock, fcntl.LOCK_UN)

    def hand_over(self, descriptors: list[int]) -> None:
        socket.send_fds(self._socket, [b"."], descriptors)


class ResidentCall:
    def __init__(self, resident: Resident, folder: str | None) -> None:
        """Raises OSError unless the resident has taken the call."""
        self._process_id = resident.process.pid
        with contextlib.ExitStack() as ours:
            ours.enter_context(resident.claimed())
            with contextlib.ExitStack() as theirs:
                its_input, self.stdin = _pipe(theirs, ours)
                self.stdout, its_output = _pipe(ours, theirs)
                self._stderr, its_errors = _pipe(ours, theirs)
                directory = os.open(folder or ".", os.O_RDONLY)
                theirs.callback(os.close, directory)
                resident.hand_over([its_input.fileno(), its_output.fileno(), its_errors.fileno(), directory])
            if not self.stdout.peek(1):
                raise BrokenPipeError
            self._held = ours.pop_all()

    def finish(self) -> None:
        # What a dead binary has not taken is still in the buffer.
        with contextlib.suppress(BrokenPipeError):
            self._held.close()

    def break_off(self) -> AnsibleActionFail:
        """As for a child, the end of its input in the middle of a call ends it."""
        for pipe in (self.stdin, self.stdout):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        with selectors.DefaultSelector() as selector:
            selector.register(self._stderr, selectors.EVENT_READ)
            has_ended = bool(selector.select(child.SECONDS_TO_CLEAN_UP))
        complaint = self._stderr.read1() if has_ended else b""
        if not has_ended:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._process_id, signal.SIGKILL)
        self.finish()
        return binary.ended_early(None, complaint.decode(errors="replace"))


def _pipe(
    of_reader: contextlib.ExitStack, of_writer: contextlib.ExitStack
) -> tuple[io.BufferedReader, io.BufferedWriter]:
    reader, writer = os.pipe()
    return of_reader.enter_context(open(reader, "rb")), of_writer.enter_context(open(writer, "wb"))


_resident: Resident | None = None
_forks = 0


def call(folder: str | None) -> ResidentCall | None:
    with contextlib.suppress(OSError):
        return ResidentCall(_resident, folder) if _resident else None
    return None


def start_for_later_tasks() -> None:
    """For the playbook's own process, just before its first task with one of our modules."""
    if compat.WORKERS_LEAVE_THE_TERMINAL and multiprocessing.parent_process() is None:
        os.register_at_fork(before=_before_fork)


def _before_fork() -> None:
    global _resident, _forks
    if multiprocessing.parent_process() is not None:
        return
    _forks += 1
    if _resident:
        # One that a killed task has taken along is not replaced, only reaped.
        _resident.process.poll()
    elif _forks == 2:
        # A playbook that ends with that task has no use for one. What fails here fails again in the task.
        with contextlib.suppress(OSError, RuntimeError):
            _resident = Resident(path) if (path := binary.installed()) else None
