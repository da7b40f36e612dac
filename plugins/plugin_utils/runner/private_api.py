# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Wrappers for the private methods of Ansible that all modules call. This file patches nothing."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.release import __version__

USED_HERE = """
    _compute_environment_string _find_needle _fixup_perms2 _low_level_execute_command _make_tmp_path _remote_expand_user
    _remove_tmp_path _transfer_data _is_pipelining_enabled _loader._get_file_contents _task._uuid _task._parent
"""


def require(action: Any, attributes: str, known_to_be_missing: Iterable[str] = ()) -> None:
    missing = list(known_to_be_missing)
    for path in attributes.split():
        try:
            operator.attrgetter(path)(action)
        except AttributeError:
            missing.append(path)
    if missing:
        raise AnsibleActionFail(
            f"ansible-core {__version__} lacks {', '.join(missing)}, which k8s_template.core relies on. "
            "Upgrade the collection, or use a version of ansible-core that its README names."
        )


def decrypted(loader: Any, path: str) -> bytes:
    return bytes(loader._get_file_contents(path)[0])


def find(action: Any, folder: str, path: str) -> str:
    return str(action._find_needle(folder, path))


def environment_of(action: Any) -> dict[str, str]:
    environment: dict[str, Any] = {}
    action._compute_environment_string(environment)
    return {str(name): str(value) for name, value in environment.items()}


def remote_path(action: Any, path: str) -> str:
    return str(action._remote_expand_user(path))


def is_pipelining_enabled(action: Any) -> bool:
    return bool(action._is_pipelining_enabled("new"))


def execute(action: Any, command: str, data: bytes | None) -> dict[str, Any]:
    return dict(action._low_level_execute_command(command, in_data=data))


@contextlib.contextmanager
def remote_file(action: Any, data: bytes) -> Iterator[str]:
    """Puts data in a file in Ansible's temporary folder on the task's host, readable by the task's user."""
    folder = action._make_tmp_path()
    try:
        file = action._connection._shell.join_path(folder, "input")
        action._transfer_data(file, data)
        action._fixup_perms2([folder, file])
        yield file
    finally:
        action._remove_tmp_path(folder, force=True)
