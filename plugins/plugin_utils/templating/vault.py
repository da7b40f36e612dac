# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the values that came from Ansible Vault, so that the binary can mask them wherever they appear."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import yaml
from ansible.parsing.vault import VaultLib, is_encrypted_file

from ..runner import private_api
from . import compat, values

# These variables are not searched, because they are made of other variables or are too large.
DERIVED = ("vars", "hostvars", "groups", "ansible_facts")
# A number below this is taken to be a port or a count, not a secret, and is not masked.
SMALLEST_PIN = 100_000
READS_A_FILE = re.compile(r"\b(lookup|query|q)\(\s*['\"][\w.]*(file|vault|template|ini)")


class VaultedValues:
    def __init__(self, loader: Any, variables: dict[str, Any], arguments: dict[str, Any]) -> None:
        self._loader, self._variables = loader, variables
        self._given = [arguments, *(value for name, value in variables.items() if name not in DERIVED)]
        # The plaintexts that Ansible decrypted during rendering: in lookups, in filters and in other hosts' variables.
        self._decrypted: list[bytes] = []

    def watching(self) -> contextlib.AbstractContextManager[None]:
        def decrypt_and_note(decrypt: Any, *arguments: Any, **options: Any) -> Any:
            outcome = decrypt(*arguments, **options)
            self._decrypted.append(outcome[0])
            return outcome

        return compat.patched(VaultLib, "decrypt_and_get_vault_id", decrypt_and_note)

    def read_file(self, path: str) -> bytes:
        """Decrypts a template or manifest without recording it. The binary knows which parts of it are secret."""
        known = len(self._decrypted)
        content = private_api.decrypted(self._loader, path)
        del self._decrypted[known:]
        return content

    def all(self) -> list[str]:
        found = [text for plain in list(self._decrypted) for text in _in_plaintext(plain)]
        if compat.has_vault_password(self._loader):
            # Search all variables, not only those used: an earlier task may have copied a vaulted value into a fact.
            found += _in(self._given, False)
            for path, content in compat.loaded_files(self._loader).items():
                found += _in(content, True) if _is_vault_file(path) else ()
        return list(dict.fromkeys(found))

    def lookup_hints(self) -> dict[str, Any] | None:
        """What the binary needs to find the Vault files that lookups have read before the task began."""
        if not compat.has_vault_password(self._loader):
            return None
        texts = values.strings_in([self._given, list(compat.loaded_files(self._loader).values())])
        expressions = {text for text in texts if READS_A_FILE.search(text)}
        names = {name for text in expressions for name in re.findall(r"\w+", text) if name not in DERIVED}
        return {
            "expressions": list(expressions),
            "values": list(values.strings_in([self._variables.get(name) for name in names])),
            "search_path": self._variables.get("ansible_search_path", []),
        }

    def masked_texts(self) -> list[str]:
        return list(_masked_in(self._given))


def _masked_in(value: Any) -> Iterator[str]:
    """The texts that our own results have given with a mask in them."""
    if isinstance(value, (dict, list)):
        written = compat.unevaluated(value)
        if isinstance(written, dict) and "has_masked_values" in written:
            yield from (text for text in values.strings_in(written) if "***" in text)
        for item in written.values() if isinstance(written, dict) else written:
            yield from _masked_in(item)


def _in(value: Any, is_from_vault: bool) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        written = compat.unevaluated(value)
        for item in written.values() if isinstance(written, dict) else written:
            yield from _in(item, is_from_vault)
    elif compat.is_encrypted(value):
        # A Vault value that cannot be decrypted cannot appear in the output either.
        with contextlib.suppress(Exception):
            yield str(value)
    elif isinstance(value, str) or (isinstance(value, int) and value >= SMALLEST_PIN):
        is_tagged = isinstance(value, str) and compat.is_vaulted(value)
        if is_from_vault or is_tagged or _is_vault_file(compat.file_of(value)):
            yield str(value)


def _in_plaintext(plain: bytes) -> Iterator[str]:
    text = plain.decode(errors="replace")
    yield text
    with contextlib.suppress(yaml.YAMLError, ValueError):
        data = yaml.safe_load(text)
        # A template may use single values from the file. Manifests are skipped, as most of their values are not secret.
        if isinstance(data, dict) and "apiVersion" not in data:
            yield from _in(data, True)


@functools.cache
def _is_vault_file(path: str | None) -> bool:
    try:
        with open(path or "", "rb") as file:
            return bool(is_encrypted_file(file, count=64))
    except OSError:
        return False
