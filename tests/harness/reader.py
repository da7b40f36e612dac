"""Follows a page of the manual as its reader would.

A block whose first line is a comment with a file's name is saved as that file or, if it is a diff, edits that file. In a
`console` block, each command is run in one shell session, and the lines below it must be among what it prints. There `...`
stands for any text. A command must succeed, unless those lines have Ansible's `fatal:`.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from . import tools
from .playbooks import write_files

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\S+\.(?:yml|j2))\n")
# Runs one command with the variables and the folder of the one before.
SESSION = """set -a; . "$0"; eval "$1"; status=$?
{ export -p | grep -v '^declare -x status='; printf 'cd %q\\n' "$PWD"; } >"$0"; pwd >"$0.folder"; exit $status"""


def pattern(line):
    """A plan's digest differs from one cluster to the next, and Ansible fills a heading with stars."""
    text = re.sub(r"\b[0-9a-f]{16}\b|(?<=\] )\*+$", "...", line)
    return re.compile(".*".join(map(re.escape, text.split("..."))) + r"\s*$")


class Reader:
    def __init__(self, ansible, folder):
        self.folder, self.output = folder, ""
        self._session = ansible.folder / "session"
        self._session.touch()
        (ansible.folder / "bin").mkdir()
        (ansible.folder / "bin/k8s-template").symlink_to(tools.BINARY)
        # A reader has none of the tests' own plugins.
        self._environment = {**ansible.environment, "ANSIBLE_CALLBACK_PLUGINS": "none"}
        self._environment["PATH"] = f"{ansible.folder / 'bin'}:{self._environment['PATH']}"

    def follow(self, page, until=None):
        """Returns the number of commands. `until` is the heading at which the reader stops."""
        text, count = (tools.ROOT / page).read_text(), 0
        for language, block in BLOCK.findall(text[: text.index(until)] if until else text):
            if language == "console":
                for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                    command, *shown = step.splitlines()
                    self.run(command, shown)
                    count += 1
            elif named := FILE_NAME.match(block):
                content = self._edited(named[1], block[named.end() :]) if language == "diff" else block
                write_files(self.folder, {named[1]: content})
        return count

    def _edited(self, file, diff):
        old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != sign) for sign in "+-")
        text = (self.folder / file).read_text()
        assert text.count(old) == 1, f"{file} does not have these lines once:\n{old}"
        return text.replace(old, new)

    def run(self, command, shown=()):
        # Not a pipe, which a command in the background would hold open.
        with tempfile.TemporaryFile("w+") as screen:
            streams = {"stdin": subprocess.DEVNULL, "stdout": screen, "stderr": screen}
            shell = ["bash", "-c", SESSION, self._session, command]
            status = subprocess.run(shell, cwd=self.folder, env=self._environment, timeout=300, **streams).returncode
            screen.seek(0)
            printed = screen.read()
        self.folder = Path(Path(f"{self._session}.folder").read_text().rstrip("\n"))
        self.output += printed
        assert bool(status) == any(line.startswith("fatal:") for line in shown), f"$ {command}\n{printed}"
        lines = iter(printed.splitlines())
        for line in shown:
            assert any(map(pattern(line).match, lines)), f"$ {command}\ndoes not print\n{line}\nbut\n{printed}"
