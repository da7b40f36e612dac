"""The command line as people use it."""

import contextlib
import os
import pty
import subprocess

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER
from harness.playbooks import write_files


@pytest.fixture
def run(k8s):
    def run(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": k8s.environment, **options}
        return subprocess.run([tools.BINARY, *arguments], cwd=k8s.folder, text=True, **options)

    return run


def test_variables_come_in_every_form_and_refer_to_each_other(k8s, run):
    write_files(
        k8s.folder,
        {"v.yml": "a: '{{ B }}-{{ c.d }}'\nB: early", "v.env": "B=late", "v.json": '{"c": {"d": "{{ e | int + 1 }}"}}'},
    )
    done = run(
        "render",
        "-f",
        "-",
        "-e@v.yml",
        "-e",
        "@v.env",
        "-e@v.json",
        "-e",
        "e=1",
        input="kind: Secret\nstringData: {k: {{ a }}}",
    )
    assert yaml.safe_load(done.stdout) == {"kind": "Secret", "stringData": {"k": "late-2"}}
    assert "recursive" in run("render", "-", "-ea={{ b }}", "-eb={{ a }}", input="{{ a }}").stderr


@pytest.mark.parametrize("text", ["{{ 1 | ansible.utils.ipaddr }}", "{{ lookup('env', 'A') }}", "{% do 1() %}"])
def test_what_needs_ansible_says_so(run, text):
    done = run("render", "-", input=text)
    assert done.returncode == 1 and "needs Ansible" in done.stderr and "line 1" in done.stderr


def test_diff_apply_and_delete(k8s, run):
    flags = ["-f", k8s.write([m.secret(stringData={"a": MARKER})]), "-n", k8s.name, "--request-timeout=1m"]
    pending = run("diff", *flags)
    assert pending.returncode == 1 and "+  a: '***'" in pending.stdout
    assert "dry run" in run("apply", "--dry-run=server", *flags).stderr and not k8s.names("secrets")
    assert run("apply", *flags, "--wait", "--timeout=30s").stdout == f"  created     Secret/{k8s.name}/secret\n"
    settled = run("diff", *flags)
    assert (settled.returncode, settled.stdout) == (0, "")
    assert run("diff", *flags, "--context=none").returncode == 2 and run("apply", *flags, "--as=nobody").returncode == 1
    assert run("delete", *flags, "--cascade=background").returncode == 0 and not k8s.names("secrets")


def all_shown(screen):
    """The kernel hands output over in pieces, also after the writer has ended. A closed terminal ends in EIO."""
    shown = b""
    with open(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):
        while piece := output.read(4096):
            shown += piece
    return shown.decode()


def test_a_terminal_gets_colour_and_live_progress(k8s, run, kubelet):
    screen, terminal = pty.openpty()
    run(
        "apply",
        k8s.write([m.deployment(spec={"minReadySeconds": 3})]),
        "-n",
        k8s.name,
        "--wait",
        stdout=terminal,
        env={**k8s.environment, "TERM": "xterm", "NO_COLOR": ""},
    )
    os.close(terminal)
    shown = all_shown(screen)
    assert "\x1b[33m  created" in shown and "waiting" in shown and shown.endswith("\r\x1b[2K")


def test_completions(run):
    script = run("completion", "bash").stdout
    assert "--kubeconfig" in script and subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_render_cannot_be_made_to_write(k8s, run):
    done = run("render", k8s.write([m.config_map()]), "-n", k8s.name, "--option=state=present")
    assert done.returncode == 1 and not k8s.names("configmaps")


def test_rules_and_waits_have_flags(k8s, run):
    file = k8s.write([m.secret(), m.deployment(envFrom=[{"secretRef": {"name": "secret"}}])])
    flags = ["--rule", "{target: {kind: Secret}, generate: [password]}", "--restart-on-config", "-n", k8s.name]
    shown = run("diff", file, *flags).stdout
    assert "'password' gets a random value" in shown and "k8s-template/config-digest" in shown
    failed = run("apply", file, *flags, "--wait-fail-if", "spec.replicas == 1")
    assert failed.returncode == 1 and "wait_fail_if is true" in failed.stdout + failed.stderr
    assert "write a mapping" in run("apply", file, "--rule", "keep").stderr
