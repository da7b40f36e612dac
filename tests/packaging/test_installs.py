"""Installs the collection as people do: outside the checkout, not as root, with only ansible-core."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import tomllib
import yaml

from harness import manifests as m
from harness import tools
from harness.playbooks import MODULE, write_files

NOBODY = 65534


class User:
    """Under root, this is 'nobody', with the one right to read root's Python and Rust."""

    def __init__(self, home, k8s):
        self.home = home
        rust = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", Path.home() / ".rustup")}
        path = f"{tools.venv('demo')}:/usr/bin:/bin"
        self.environment = {**tools.clean_environment(home), **rust, "PATH": path, "CARGO_HOME": home / "cargo"}
        self.environment.pop("CARGO_TARGET_DIR", None)
        config = k8s.plane.config(
            namespace=k8s.name, **{"certificate-authority": None, "insecure-skip-tls-verify": True}
        )
        self.write(
            {".kube/config": yaml.safe_dump(config), "t.j2": yaml.safe_dump(m.config_map("{{ inventory_hostname }}"))}
        )

    def write(self, files):
        write_files(self.home, files)

    def run(self, *command, fails=False, **variables):
        switch = []
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.home], check=True)
            switch = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            switch += [
                "--inh-caps=+dac_read_search",
                "--ambient-caps=+dac_read_search",
                "--securebits=+no_setuid_fixup",
            ]
        environment = {**self.environment, "ANSIBLE_REMOTE_TMP": self.home / "tmp", **variables}
        done = subprocess.run(
            [*switch, *command], cwd=self.home, env=environment, input="", capture_output=True, text=True
        )
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stdout + done.stderr

    def play(self, hosts="one,", fails=False, play=None, **variables):
        play = play or {"tasks": [{MODULE: {"template": "t.j2"}}]}
        self.write({"play.yml": json.dumps([{"hosts": "all", "gather_facts": False, **play}])})
        return self.run(
            "ansible-playbook", "-i", hosts, "-c", "local", "-f", "20", "play.yml", fails=fails, **variables
        )


@pytest.fixture
def user(k8s):
    with tempfile.TemporaryDirectory() as home:
        yield User(Path(home), k8s)


def test_the_tarball_serves_both_names_and_a_standalone_role(k8s, user):
    (tarball,) = (tools.ROOT / "dist").glob("*.tar.gz")
    user.write(
        {
            "roles/app/meta/main.yml": "collections: [k8s_template.core]",
            "roles/app/requirements.yml": f"collections: [{{name: '{tarball}', type: file}}]",
            "roles/app/tasks/main.yml": "- k8s_template: {template: own.j2}",
            "roles/app/templates/own.j2": yaml.safe_dump(m.config_map("{{ role_name }}")),
        }
    )
    user.run("ansible-galaxy", "install", "-r", "roles/app/requirements.yml")
    assert "wait_timeout" in user.run("ansible-doc", MODULE)
    assert "Building" not in user.play() + user.play(play={"roles": ["app"]})
    assert k8s.names("configmaps") == ["app", "one"]


def test_a_git_install_finds_or_builds_its_binary(k8s, user):
    subprocess.run(["git", "clone", "--quiet", tools.ROOT, user.home / "repository"], check=True)
    user.run("ansible-galaxy", "collection", "install", f"git+file://{user.home}/repository")
    user.run("chmod", "-R", "a-w", ".ansible/collections")
    message = " ".join(user.play(fails=True).split())
    assert "no cargo" in message and "K8S_TEMPLATE_BINARY" in message

    released = tools.ROOT / f"dist/bin/linux-{os.uname().machine}/k8s-template"
    user.play("named,", K8S_TEMPLATE_BINARY=released)
    user.play("found,", PATH=f"{released.parent}:{user.environment['PATH']}")

    user.write({"stale/k8s-template": "#!/bin/sh\necho 1 0.0.0\n"})
    (user.home / "stale/k8s-template").chmod(0o755)
    path = f"{user.home}/stale:{user.environment['PATH']}:{Path(shutil.which('cargo')).parent}"
    # The build is the same but for the optimiser, which would triple its time.
    fast_crates = tomllib.loads((tools.ROOT / "Cargo.toml").read_text())["profile"]["release"]["package"]
    plain = ["opt-level = 0", 'lto = "off"', *(f"package.{name}.opt-level = 0" for name in fast_crates)]
    user.write({"cargo/config.toml": "\n".join(["[profile.release]", *plain])})
    hosts = ",".join(f"h{number}" for number in range(20))
    assert user.play(hosts, PATH=path).count("Building k8s-template") == 1
    assert "Building" not in user.play("again,") and len(k8s.names("configmaps")) == 23
    user.run("chmod", "-R", "u+w", ".ansible/collections")
