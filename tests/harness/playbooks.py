"""Runs real playbooks with the checkout as the collection."""

import dataclasses
import json
import subprocess
from pathlib import Path

import yaml

from . import tools

MODULE = "k8s_template.core.k8s_template"
INFO = "k8s_template.core.k8s_info"
SETS = "k8s_template.core.apply_set_info"
LOOKUP = "k8s_template.core.k8s"


def ours(module, **options):
    return {f"k8s_template.core.{module}": options}


def theirs(module, **options):
    return {f"kubernetes.core.{module}": options}


def both(module, **options):
    return [ours(module, **options), theirs(module, **options)]


def needs_the_peer(test):
    """Only the main pair of versions is installed with kubernetes.core."""
    test.__test__ = tools.ANSIBLE is None
    return test


def picked(result, keys):
    return {key: result.get(key) for key in keys.split()}


@dataclasses.dataclass
class Run:
    results: list
    stdout: str
    stderr: str
    status: int

    @property
    def output(self):
        return self.stdout + self.stderr


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


class Ansible:
    def __init__(self, folder, kubeconfig=None, binary=tools.BINARY):
        self.folder = folder
        link = folder / "collections/ansible_collections/k8s_template/core"
        link.parent.mkdir(parents=True)
        link.symlink_to(tools.ROOT)
        self.environment = {
            **tools.clean_environment(folder),
            "ANSIBLE_COLLECTIONS_PATH": str(folder / "collections"),
            "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
            "ANSIBLE_PYTHON_INTERPRETER": str(tools.ansible_bin() / "python"),
            "ANSIBLE_REMOTE_TMP": "/tmp",
            # Ansible's own use of the cryptography package.
            "PYTHONWARNINGS": "ignore:DSA is deprecated",
            "K8S_TEMPLATE_BINARY": str(binary),
            "RECORD": str(folder / "results.jsonl"),
            **({"KUBECONFIG": str(kubeconfig)} if kubeconfig else {}),
        }

    def start(self, playbook, *flags, inventory="node1,", connection="local", env=None, **popen):
        (self.folder / "results.jsonl").write_text("")
        command = [tools.ansible_bin() / "ansible-playbook", "-i", inventory, "-c", connection, playbook, *flags]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = {name: value for name, value in {**self.environment, **(env or {})}.items() if value is not None}
        return subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **{**pipes, **popen})

    def finish(self, process):
        stdout, stderr = process.communicate(timeout=1800)
        results = [json.loads(line) for line in (self.folder / "results.jsonl").read_text().splitlines()]
        return Run(results, stdout or "", stderr or "", process.returncode)

    def write(self, tasks, **play):
        """A task that fails does not stop the others."""
        path = self.folder / "playbook.yml"
        play = {"hosts": "all", "gather_facts": False, "ignore_errors": True, **play, "tasks": tasks}
        path.write_text(yaml.safe_dump([play], sort_keys=False))
        return path

    def play(self, tasks, *flags, play=None, **options):
        run = self.finish(self.start(self.write(tasks, **(play or {})), *flags, **options))
        assert run.status == 0, run.output
        return run

    def vault(self, *arguments):
        """Runs ansible-vault, with a password that later plays have too."""
        write_files(self.folder, {"password": "opens-the-vault"})
        self.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(self.folder / "password")
        command = [tools.ansible_bin() / "ansible-vault", *arguments]
        pipes = {"input": "", "capture_output": True, "text": True}
        return subprocess.run(command, cwd=self.folder, env=self.environment, check=True, **pipes).stdout
