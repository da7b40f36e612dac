# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Runs a job on the task's host, or as another user. The host needs only a POSIX shell, and no Python."""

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

# Finds a folder that only this user can write to. The second candidate is for accounts without a home directory.
# Each script is one line, with braces around each variable, so that it survives the login shell of `sudo -i`.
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
        # Each fork writes its own file and then renames it, so that no fork ever runs a partly written binary.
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
    """Runs a script with data as its input. If the connection cannot pipe input, a temporary file is used."""
    if data is None or _takes_input(action):
        return private_api.execute(action, f"sh -c {quote(script)}", data)
    with private_api.remote_file(action, data) as file:
        return _run(action, f"exec <{quote(file)}; rm -f {quote(file)} 2>/dev/null; {script}")


def _takes_input(action: Any) -> bool:
    connection, become = action._connection, action._connection.become
    if not become:
        return bool(connection.has_pipelining)
    # ssh allocates no terminal when it pipes input, and sudo may need one. Enabling pipelining says that it does not.
    is_allowed = connection.transport == "local" or private_api.is_pipelining_enabled(action)
    return is_allowed and not (become.require_tty or become.expect_prompt() or become.name == "su")
