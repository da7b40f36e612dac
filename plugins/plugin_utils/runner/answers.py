# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Answers the questions that the binary may ask for any module. src/engine/frontend/mod.rs explains them."""

from __future__ import annotations

import base64
import contextlib
import os
from typing import Any

from ansible.errors import AnsibleError

from . import private_api, remote
from .progress import Progress


class Answers:
    def __init__(self, action: Any, _variables: dict[str, Any]) -> None:
        self._action = action

    def watching(self) -> contextlib.AbstractContextManager[Any]:
        """A context manager that is active for as long as the binary may ask questions."""
        return contextlib.nullcontext()

    def reply(self, question: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"answer": getattr(self, question.pop("ask"))(**question)}
        except AnsibleError as error:
            return {"error": str(error).partition("If you are using a module")[0].strip()}

    def find(self, folder: str, path: str) -> str:
        try:
            return os.path.abspath(private_api.find(self._action, folder, path))
        except AnsibleError as error:
            tried = dict.fromkeys(getattr(error, "paths", None) or [path])
            raise AnsibleError(f"Could not find '{path}' on the control node. Looked for: {', '.join(tried)}") from None

    def decrypt(self, path: str) -> str:
        return base64.b64encode(private_api.decrypted(self._action._loader, path)).decode()

    def vaulted_values(self) -> list[str]:
        """Returns no values: only a module that renders templates can put vaulted variables into its output."""
        return []

    def lookup_hints(self) -> dict[str, Any] | None:
        return None

    def send(self, job: Any) -> str:
        progress = Progress(True, {})
        remote.carry_out(self._action, job, progress)
        return str(progress.result.get("sealed"))
