# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ansible's worker outlives a playbook that is killed, and would go on with the rollout where nobody sees it."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

SECONDS_BETWEEN_LOOKS = 0.2
# The last is for the keyword 'timeout'.
HANDLED_BY_A_WORKER = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)


@contextlib.contextmanager
def ending_with_the_playbook() -> Iterator[None]:
    """The binary, here or behind ssh, ends by itself once this process is gone."""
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
    """Python runs handlers in the main thread only, and a signal that another thread takes does not wake that one.

    So Ctrl-C would go unheard for as long as the binary is silent. A new thread inherits the mask of its starter.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED_BY_A_WORKER)
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
