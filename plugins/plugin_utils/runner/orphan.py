# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ends Ansible's worker process if ansible-playbook is killed. Otherwise it would continue the rollout unseen."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

SECONDS_BETWEEN_LOOKS = 0.2
# The signals that Ansible's worker handles. SIGALRM implements the task keyword 'timeout'.
HANDLED_BY_A_WORKER = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)


@contextlib.contextmanager
def ending_with_the_playbook() -> Iterator[None]:
    """Exits this process if its parent dies. The binary, whether local or over ssh, then exits by itself."""
    playbook, is_done = os.getppid(), threading.Event()

    def watch() -> None:
        while not is_done.wait(SECONDS_BETWEEN_LOOKS):
            if os.getppid() != playbook:
                os._exit(1)

    _start_deaf_to_signals(threading.Thread(target=watch, daemon=True))
    try:
        yield
    finally:
        is_done.set()


def _start_deaf_to_signals(thread: threading.Thread) -> None:
    """Starts a thread with the worker's signals blocked. A new thread inherits its creator's signal mask.

    Only the main thread runs handlers. If this thread took a Ctrl-C, it would go unnoticed while the binary is silent.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_BY_A_WORKER)
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
