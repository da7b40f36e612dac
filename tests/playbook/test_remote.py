"""Tasks on an SSH host and under become, against a real sshd on loopback."""

import base64
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.charts import KEPT_PASSWORD
from harness.control_plane import MARKER, eventually, free_port
from harness.playbooks import INFO, MODULE, ours, write_files
from harness.sandbox import actions, assert_no_leak

SECRET = [m.secret("{{ inventory_hostname }}", stringData={"a": f"{MARKER}-remote"})]


@pytest.fixture
def home(k8s):
    """The other side's home folder, which alone has a kubeconfig. Any user can reach it."""
    with tempfile.TemporaryDirectory() as folder:
        config = k8s.plane.config(**{"certificate-authority": None, "insecure-skip-tls-verify": True})
        write_files(Path(folder), {".kube/config": yaml.safe_dump(config)})
        yield Path(folder)


@pytest.fixture
def ssh(k8s, ansible, home):
    """Options for a play over SSH. The host's PATH has a few shell tools, and no Python."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert sshd, "install openssh-server"
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    (home / "bin").mkdir()
    for tool in ["sh", "cat", "chmod", "dd", "grep", "id", "mkdir", "mv", "rm", "sha256sum", "sleep", "uname"]:
        (home / "bin" / tool).symlink_to(shutil.which(tool))
    key, port = k8s.folder / "key", free_port()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    settings = (
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nPidFile none\n"
    )
    write_files(k8s.folder, {"sshd_config": f"{settings}MaxStartups 100\nSetEnv HOME={home} PATH={home}/bin\n"})
    process = subprocess.Popen([sshd, "-D", "-f", k8s.folder / "sshd_config"])

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listens)
    del ansible.environment["KUBECONFIG"]
    ansible.environment["ANSIBLE_SSH_ARGS"] = "-F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    host = {
        "ansible_host": "127.0.0.1",
        "ansible_port": port,
        "ansible_user": getpass.getuser(),
        "ansible_private_key_file": str(key),
    }
    yield {"play": {"vars": host}, "connection": "ssh"}
    process.terminate()
    process.wait()


def files_with_secrets(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and not file.is_symlink()]
    return [file for file in files if f"{MARKER}-remote".encode() in file.read_bytes()]


@pytest.mark.smoke
def test_many_hosts_apply_with_their_own_kubeconfig_and_one_copy(k8s, ansible, ssh, home):
    task = {MODULE: {"template": k8s.write(SECRET), "namespace": k8s.name}, "environment": {"UNUSED": "{{ token }}"}}
    write_files(k8s.folder, {"secret.yml": f"token: {MARKER}"})
    run = ansible.play([task], "-vvvv", "--diff", "-e@secret.yml", inventory="a,b,c,d,", **ssh)
    assert [actions(result) for result in run.results] == [
        ["created"]
    ] * 4 and f"created     Secret/{k8s.name}/a" in run.stdout
    assert_no_leak(run.output)
    (copy,) = (home / ".cache/k8s_template/bin").iterdir()
    assert copy.parent.stat().st_mode & 0o077 == 0 and not files_with_secrets(home)

    copied = copy.stat().st_ino
    assert (
        not ansible.play([task], "-e@secret.yml", inventory="a,", **ssh).results[0]["changed"]
        and copy.stat().st_ino == copied
    )
    copy.write_text("#!/bin/sh\nexit 1\n")
    assert actions(ansible.play([task], "-e@secret.yml", inventory="a,", **ssh).results[0]) == ["unchanged"]


def test_src_and_dest_are_on_the_tasks_host(k8s, ansible, ssh, home):
    write_files(home, {"there.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: there}}"})
    (home / "bin/kubectl").symlink_to(tools.kubernetes_program("kubectl"))
    patches = [{"path": k8s.write([m.config_map("there")], "files/here.yaml")}]
    tasks = [
        {MODULE: {"src": "~/there.yaml", "namespace": k8s.name, "patches": patches}},
        {MODULE: {"template": k8s.write(SECRET), "state": "rendered", "dest": "~/out.yaml"}},
    ]
    ansible.play(tasks, **ssh)
    assert k8s.get("configmaps", "there")["data"] and files_with_secrets(home) == [home / "out.yaml"]


def test_a_platform_without_a_binary_gets_advice(k8s, ansible, ssh, home):
    (home / "bin/uname").unlink()
    write_files(home, {"bin/uname": "#!/bin/sh\necho FreeBSD riscv64\n"})
    (home / "bin/uname").chmod(0o755)
    message = ansible.play([{MODULE: {"definition": m.config_map()}}], **ssh).results[0]["msg"]
    assert "freebsd-riscv64" in message and "delegate_to: localhost" in message


def test_a_remote_binary_stops_when_its_connection_is_gone(k8s, ansible, ssh, home):
    documents = [m.service(spec={"type": "LoadBalancer"}), m.config_map()]
    task = {
        MODULE: {"template": k8s.write(documents), "namespace": k8s.name, "wait": True, "wait_timeout": 600},
        "timeout": 20,
    }
    upload = {MODULE: {"definition": m.secret(), "namespace": k8s.name}}
    assert ansible.play([upload, task], **ssh).results[1]["failed"] and k8s.get("services", "web")
    eventually(lambda: subprocess.run(["pgrep", "-f", f"^{home}/.cache"], capture_output=True).returncode == 1)
    assert k8s.get("configmaps", "config") is None


@pytest.mark.parametrize("needs_terminal", [False, True])
def test_become_uses_the_other_users_kubeconfig(k8s, ansible, home, needs_terminal):
    """A become plugin of the test's own needs no sudo rule. As root it really changes the user."""
    switch = "setpriv --reuid 65534 --regid 65534 --clear-groups" if os.geteuid() == 0 else ""
    plugin = f'''
DOCUMENTATION = "{{name: other, options: {{become_user: {{default: nobody}}, become_pass: {{}}, become_flags: {{}}}}}}"
import re, shlex
from ansible.plugins.become import BecomeBase
class BecomeModule(BecomeBase):
    name, require_tty = "other", {needs_terminal}
    def build_become_command(self, cmd, shell):
        super().build_become_command(cmd, shell)
        # As sudo -i does, hand the command to another shell with all but $ escaped.
        words = shlex.split(self._build_success_command(cmd, shell))
        line = " ".join(re.sub(r"([^\\w$-])", r"\\\\\\1", word) for word in words)
        return "{switch} env HOME={home} sh -c " + shlex.quote(line)
'''
    write_files(k8s.folder, {"become_plugins/other.py": plugin})
    if switch:
        subprocess.run(["chown", "-R", "65534", home], check=True)
    task = {MODULE: {"template": k8s.write(SECRET), "namespace": k8s.name}, "become": True, "become_method": "other"}
    run = ansible.play([task], "-vvvv", env={"KUBECONFIG": None})
    assert actions(run.results[0]) == ["created"], run.output
    assert_no_leak(run.output)
    assert not files_with_secrets(home)


def test_k8s_info_and_a_loop_run_on_a_host_without_python(k8s, ansible, ssh):
    task = {INFO: {"kind": "sa", "namespace": k8s.name}, "loop": [1, 2]}
    run = ansible.play([task], "-vvv", "--check", **ssh)
    assert [item["resources"][0]["metadata"]["name"] for item in run.results[0]["results"]] == ["default"] * 2
    assert_no_leak(run.output)


def test_an_async_job_outlives_the_connection(k8s, ansible, ssh, home):
    ssh["play"]["vars"]["ansible_async_dir"] = str(home / "jobs")
    options = {"definition": m.config_map(), "namespace": k8s.name, "wait_until": "data.b is defined"}
    (started,) = ansible.play([{MODULE: options, "async": 60, "poll": 0}], **ssh).results
    eventually(lambda: k8s.get("configmaps", "config"))
    k8s.edit("configmaps", "config", {"data": {"b": "1"}})
    eventually(lambda: '"ready":true' in Path(started["results_file"]).read_text())


def test_a_chart_sees_the_cluster_that_only_the_host_can_reach(k8s, ansible, ssh, helm):
    k8s.create("secrets", m.secret("db", stringData={"password": f"{MARKER}-remote"}))
    patch = {"target": {"kind": "Secret"}, "patch": m.secret(labels={"patched": "yes"})}
    chart = {**helm.write("db", {"s.yaml": KEPT_PASSWORD}), "take_over": True}
    options = {"chart": chart, "namespace": k8s.name, "patches": [patch]}
    # The task's PATH is the host's, and has neither helm nor kustomize.
    task = {MODULE: options, "environment": {"PATH": "{{ lookup('env', 'HOST_PATH') }}"}}
    env = {"PATH": k8s.environment["PATH"], "HOST_PATH": tools.SYSTEM_PATH}
    run = ansible.play([task, task], "-vvv", env=env, **ssh)
    assert [actions(result) for result in run.results] == [["configured"], ["unchanged"]], run.results
    assert base64.b64decode(k8s.get("secrets", "db")["data"]["password"]).decode() == f"{MARKER}-remote"
    assert_no_leak(run.output)


def test_become_over_ssh_gets_a_terminal_unless_pipelining_is_on(k8s, ansible, ssh):
    """Stands in for sudo with requiretty."""
    plugin = """
DOCUMENTATION = "{name: strict, options: {become_user: {vars: [name: who]}, become_pass: {}, become_flags: {}}}"
from ansible.plugins.become import BecomeBase
class BecomeModule(BecomeBase):
    name = "strict"
    def build_become_command(self, cmd, shell):
        super().build_become_command(cmd, shell)
        return "test -t 0 && " + self._build_success_command(cmd, shell)
"""
    write_files(k8s.folder, {"become_plugins/strict.py": plugin})
    task = {MODULE: {"template": k8s.write(SECRET), "namespace": k8s.name}, "become": True, "become_method": "strict"}
    ssh["play"]["vars"]["who"] = getpass.getuser()
    run = ansible.play(
        [task], env={"ANSIBLE_BECOME_ALLOW_SAME_USER": "1", "ANSIBLE_SSH_TRANSFER_METHOD": "piped"}, **ssh
    )
    assert actions(run.results[0]) == ["created"], run.output


def test_the_other_modules_run_there_too_with_its_files_and_in_the_background(k8s, ansible, helm, ssh, home):
    helm.write("app", {"web.yaml": m.deployment(), "secret.yaml": m.secret(stringData={"a": "{{ .Values.a }}"})})
    shutil.move(k8s.folder / "app", home)
    write_files(home, {"values.yaml": "a: remote"})
    chart = {"chart_ref": "~/app", "values_files": ["~/values.yaml"], "binary_path": str(helm.program)}
    web = {"kind": "Deployment", "namespace": k8s.name, "name": "web"}
    tasks = [
        ours("helm", **chart, name="app", namespace=k8s.name),
        ours("helm_template", **chart, output_dir="~/out"),
        ours("k8s_scale", **web, replicas=2, wait=False),
        ours("k8s_json_patch", **web, patch=[{"op": "add", "path": "/spec/paused", "value": True}]),
        ours("k8s_status", **web, conditions=[{"type": "Mine", "status": "True"}]),
        ours("k8s_cluster_info"),
    ]
    results = ansible.play(tasks, **ssh).results
    assert [(result["failed"], result["changed"]) for result in results] == [(False, True)] * 5 + [(False, False)]
    assert (home / "out/app/templates/web.yaml").exists() and k8s.get("deployments", "web")["spec"]["replicas"] == 2
    later = {**ours("helm", **chart, name="app", namespace=k8s.name, state="absent"), "async": 60, "poll": 0}
    ansible.play([later], **ssh)
    eventually(lambda: not k8s.names("secrets"))
