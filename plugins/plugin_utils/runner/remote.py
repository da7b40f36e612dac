# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Carries a job out on the task's host, or as another user, with nothing there but a POSIX shell."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from shlex import quote
from typing import Any

from ansible.errors import AnsibleActionFail

from . import binary, private_api
from .progress import Progress

# Picks a folder that only this user can write. The second serves accounts that have no home.
# Scripts are one line, with braces around each variable, to survive the login shell of `sudo -i`.
PROBE = (
    'umask 077; for d in "${XDG_CACHE_HOME:-${HOME}/.cache}/k8s_template/bin" "${TMPDIR:-/tmp}/k8s_template-$(id -u)"; '
    'do mkdir -p "${d}" 2>/dev/null && [ -O "${d}" ] && [ ! -L "${d}" ] && chmod 700 "${d}" '
    '&& echo "FOUND $(uname -sm) ${d}" && break; done'
)
NOT_THERE = 97
CANNOT_EXECUTE = (126, 127)


def carry_out(action: Any, job: Any, progress: Progress) -> None:
    probed = _run(action, PROBE)
    found = re.search(r"FOUND (\S+) (\S+) ([^\r\n]+)", probed["stdout"])
    if not found:
        raise AnsibleActionFail(f"The host has no private folder for {binary.NAME}. {probed['stderr']}")
    content = binary.for_platform(binary.platform_name(found[1], found[2])).read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    copy = quote(f"{found[3]}/{binary.NAME}-{digest[:16]}")

    def is_whole(file: str) -> str:
        return f"{{ sha256sum {file} || shasum -a 256 {file}; }} 2>/dev/null | grep -q {digest}"

    run = f"{is_whole(copy)} || {{ cat >/dev/null; exit {NOT_THERE}; }}; exec {copy} module"
    message = json.dumps({"protocol": binary.PROTOCOL, "job": job}).encode()
    done = _run(action, run, message)
    if done["rc"] == NOT_THERE:
        # Each fork writes a file of its own and renames it, so none ever runs half a binary.
        draft = f"{copy}.{uuid.uuid4().hex}"
        install = f"umask 077; cat >{draft} && {is_whole(draft)} && chmod 700 {draft} && mv -f {draft} {copy}"
        copied = _run(action, f"{install} || {{ rm -f {draft}; exit 1; }}", content)
        if copied["rc"]:
            raise AnsibleActionFail(f"{binary.NAME} cannot be copied to {found[3]} and checked. {copied['stderr']}")
        done = _run(action, run, message)
    lines = done["stdout"].encode(errors="replace").split(b"\n")
    if "result" not in [message["tell"] for message in progress.messages(lines)]:
        advice = "It cannot run on this host: use delegate_to: localhost." if done["rc"] in CANNOT_EXECUTE else ""
        raise binary.ended_early(done["rc"], f"{done['stderr']} {advice}")


def _run(action: Any, script: str, data: bytes | None = None) -> dict[str, Any]:
    """Run a script with data as its input, which touches no disk unless the connection may need a terminal."""
    if data is None or _takes_input(action):
        return private_api.execute(action, f"sh -c {quote(script)}", data)
    with private_api.remote_file(action, data) as file:
        return _run(action, f"exec <{quote(file)}; rm -f {quote(file)} 2>/dev/null; {script}")


def _takes_input(action: Any) -> bool:
    connection, become = action._connection, action._connection.become
    if not become:
        return bool(connection.has_pipelining)
    # With input, ssh gives no terminal, which sudo may require. Only the setting says that it does not.
    is_allowed = connection.transport == "local" or private_api.is_pipelining_enabled(action)
    return is_allowed and not (become.require_tty or become.expect_prompt() or become.name == "su")
