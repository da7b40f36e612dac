"""Directories, kustomize, patches, images, dest and limits. None of it needs a cluster."""

import json
import os
import resource
import signal
import subprocess

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER, eventually
from harness.playbooks import write_files
from harness.sandbox import assert_no_leak
from harness.servers import Handler, Server

GENERATOR = "apiVersion: builtin\nkind: SecretGenerator\nmetadata: {name: s}\n"


def named(name):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: '{name}'}}\n"


@pytest.fixture
def render(tmp_path):
    (tmp_path / "tmp").mkdir()

    def render(files, path, *flags, fails=False, env=None, **options):
        write_files(tmp_path, files)
        flags = [*flags, *(f"--option={name}={json.dumps(value)}" for name, value in options.items())]
        environment = {**tools.clean_environment(tmp_path), "TMPDIR": str(tmp_path / "tmp"), **(env or {})}

        def cap_memory():
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)

        command = [tools.BINARY, "render", path, "-ojson", *flags]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, preexec_fn=cap_memory, timeout=300
        )
        assert done.returncode == fails, done.stderr
        assert not list((tmp_path / "tmp").iterdir())
        return json.loads(done.stdout)

    return render


def names(result):
    return [document["metadata"].get("name") for document in result["documents"]]


def test_a_directory_goes_in_name_order(render):
    files = {
        "d/10.yaml.j2": "{% include '_part.j2' %}",
        "d/_part.j2": named("{{ 1 + 1 }}"),
        "d/20/x.yml": named("{{ raw }}"),
    }
    files |= {
        "d/30.json": json.dumps(m.config_map("json")),
        "d/.hidden.yaml": "[",
        "d/README.md": "[",
        "d/.git/a.yaml": "[",
    }
    assert names(render(files, "d")) == ["2", "{{ raw }}", "json"]
    result = render({}, "d", template=None, src="d")
    assert names(result) == ["{{ raw }}", "json"] and "10.yaml.j2 is skipped" in result["warnings"][0]


def test_a_kustomization_with_a_remote_resource_and_a_secret_generator(render):
    class Remote(Handler):
        def do_GET(self):
            self.answer(200, named("remote").encode())

    with Server(Remote) as server:
        kustomization = (
            "resources: ['{{ url }}/r.yaml', a.yaml.j2]\nsecretGenerator: [{name: s, envs: [s.env], files: [k=f]}]"
        )
        files = {
            "k/kustomization.yml.j2": kustomization,
            "k/a.yaml.j2": named("{{ 'a' }}"),
            "k/s.env.j2": "A={{ 1 }}",
            "k/f": "x",
        }
        result = render({**files, "k/unused.j2": "{{ broken }}"}, "k", "-e", f"url={server.url}")
    assert names(result)[:2] == ["a", "remote"] and result["documents"][2]["data"] == {"A": "MQ==", "k": "eA=="}


def test_kustomize_errors_show_no_secret_and_say_what_to_install(render):
    files = {"k/kustomization.yaml": f"secretGenerator: [{{name: s, literals: ['{MARKER}']}}]"}
    message = render(files, "k", fails=True, show_secrets=False)["msg"]
    assert "kubectl failed" in message
    assert_no_leak(message)
    assert "Install one" in render({}, "k", fails=True, env={"PATH": "/nowhere"})["msg"]


@pytest.mark.parametrize(
    "files",
    [
        {"k/kustomization.yaml": f"patches:\n- patch: |\n    - {{op: add, path: /stringData/a, value: {MARKER}}}"},
        {"k/kustomization.yaml": f"patches:\n- patch: |\n    stringData:\n      a: *{MARKER}"},
        {"k/kustomization.yaml": "patches: [{path: p}]", "k/p": f"stringData: {{a: {MARKER}}}"},
        {"k/kustomization.yaml": "resources: [s]", "k/s": f"kind: Secret\nstringData:\n  a: *{MARKER}"},
        {"k/kustomization.yaml": "resources: [s]", "k/s": named("s") + f"data:\n  a: !{MARKER}"},
        {"k/kustomization.yaml": "generators: [g]", "k/g": f"{GENERATOR}literals: ['A={MARKER}', oops]"},
        {
            "k/kustomization.yaml": "generators: [g]",
            "k/g": f"{GENERATOR}envs: [e]",
            "k/e": f"A={MARKER}é".encode("cp1252"),
        },
        {"k/kustomization.yaml": "secretGenerator: [{name: s, envs: [e]}]", "k/e": f"A={MARKER}é".encode("cp1252")},
    ],
)
def test_a_broken_kustomization_shows_no_secret(render, files):
    assert_no_leak(render(files, "k", fails=True, show_secrets=False)["msg"])


def test_a_broken_patch_shows_no_secret(render):
    values = {"a": f"{MARKER} " * 20}
    step = {"op": "add", "path": "/stringData", "value": values}
    target = {"target": {"kind": "Secret"}}
    for patch in [{"patch": {"stringData": values}, **target}, {"patch": [step]}, {"patch": step, **target}]:
        files = {"a.yaml": yaml.safe_dump(m.secret())}
        assert_no_leak(render(files, "a.yaml", fails=True, show_secrets=False, patches=[patch])["msg"])


def test_a_patch_may_be_a_template_and_drops_no_document(render):
    local = {"config.kubernetes.io/local-config": "true"}
    files = {"a.yaml": yaml.safe_dump(m.config_map(annotations=local))}
    files["p.j2"] = yaml.safe_dump(m.config_map(data={"a": "{{ 1 + 1 }}"}))
    result = render(files, "a.yaml", patches=[{"path": "p.j2"}])
    assert result["documents"] == [m.config_map(data={"a": "2"}, annotations=local)]


def test_a_program_that_dies_silently_is_named_with_its_signal(tmp_path):
    write_files(tmp_path, {"k/kustomization.yaml": "{}", "bin/kustomize": "#!/bin/sh\nkill -TERM $$"})
    (tmp_path / "bin/kustomize").chmod(0o700)
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    done = subprocess.run([tools.BINARY, "render", "k"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "kustomize failed: signal: 15" in done.stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_copy_behind(tmp_path, ending):
    program = "#!/bin/sh\necho $$ >started\nexec sleep 600"
    write_files(tmp_path, {"k/kustomization.yaml.j2": "{}", "bin/kustomize": program, "tmp/.keep": ""})
    (tmp_path / "bin/kustomize").chmod(0o700)
    environment = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": str(tmp_path / "tmp")}
    process = subprocess.Popen([tools.BINARY, "render", "k"], cwd=tmp_path, env=environment, start_new_session=True)
    eventually((tmp_path / "started").exists)
    (copy,) = (tmp_path / "tmp").glob(".k8s*")
    assert copy.stat().st_mode & 0o077 == 0 and list(copy.rglob("kustomization.yaml"))
    os.killpg(process.pid, ending)
    assert process.wait() in (130, -signal.SIGKILL)
    eventually(lambda: not copy.exists())


@pytest.mark.parametrize("suffix", ["", ".j2"], ids=["in place", "in a copy"])
class TestKustomizeReadsWhatItWouldReadAlone:
    def test_fields_in_any_case(self, render, suffix):
        kustomization = "Resources: [a]\nconfigmapGenerator: [{name: g, Files: [mail.j2]}]"
        files = {f"k/kustomization.yaml{suffix}": kustomization, "k/a": named("a"), "k/mail.j2": "{{ to }}"}
        first, generated = render(files, "k")["documents"]
        assert first["metadata"]["name"] == "a" and generated["data"] == {"mail.j2": "{{ to }}"}

    def test_a_transformer_reads_beside_the_kustomization_that_lists_it(self, render, suffix):
        files = {
            "k/kustomization.yaml": "resources: [a]\ntransformers: [dir]",
            "k/a": named("a"),
            f"k/p.yaml{suffix}": named("a") + "data: {b: c}",
            "k/dir/kustomization.yaml": "resources: [t]",
            "k/dir/t": "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: t}\npath: p.yaml",
        }
        assert render(files, "k")["documents"][0]["data"] == {"b": "c"}

    def test_a_linked_base_has_its_own_neighbours(self, render, suffix, tmp_path):
        files = {f"one/k/kustomization.yaml{suffix}": "resources: [../common, ../base]"}
        files["two/base/kustomization.yaml"] = "resources: [../common]"
        for tree in ("one", "two"):
            files |= {f"{tree}/common/kustomization.yaml": "resources: [a]", f"{tree}/common/a": named(tree)}
        write_files(tmp_path, files)
        (tmp_path / "one/base").symlink_to("../two/base")
        assert names(render({}, "one/k")) == ["one", "two"]

    def test_a_link_to_a_file_outside_is_refused(self, render, suffix, tmp_path):
        write_files(tmp_path, {f"k/kustomization.yaml{suffix}": "resources: [a]", "outside": named("a")})
        (tmp_path / "k/a").symlink_to(tmp_path / "outside")
        assert "is not in or below" in render({}, "k", fails=True)["msg"]


def test_a_broken_template_fails_a_kustomization_only_if_that_reads_it(render):
    files = {"k/kustomization.yaml": "namespace: shop\nresources: [a]", "k/a": named("a"), "k/shop.j2": "{{ lost }}"}
    assert names(render(files, "k")) == ["a"]
    files = {"k/kustomization.yaml": "resources: [b.j2]", "k/b.j2": named("{{ lost }}")}
    assert "'lost' is undefined" in render(files, "k", fails=True)["msg"]


def test_a_patch_changes_nothing_but_what_it_says(render):
    documents = [m.widget("x.test", spec={"id": 2**53 + 1}), m.config_map(annotations={"empty": None})]
    patch = {"target": {"kind": "Widget"}, "patch": m.widget("x.test", spec={"size": 2})}
    widget, config = render({"a": yaml.safe_dump_all(documents)}, "a", patches=[patch])["documents"]
    assert widget["spec"] == {"id": 2**53 + 1, "size": 2} and config == documents[1]


def test_patches_keep_order_and_must_match(render):
    nameless = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "j-"}}
    files = {"a.yaml": yaml.safe_dump_all([m.service(), m.deployment(), m.config_map(), nameless, m.secret()])}
    files["side.yaml"] = yaml.safe_dump(
        m.resource("apps/v1", "Deployment", "web", spec={"template": {"spec": {"containers": [{"name": "side"}]}}})
    )
    patches = [
        {"path": "side.yaml"},
        {
            "target": {"kind": "Service"},
            "patch": '[{"op": "add", "path": "/metadata/annotations", "value": {"a": "on"}}]',
        },
        {"target": {"kind": "ConfigMap"}, "patch": {**m.config_map("any", {}), "$patch": "delete"}},
    ]
    service, deployment, *rest = render(files, "a.yaml", patches=patches)["documents"]
    assert service == m.service(annotations={"a": "on"}) and rest == [nameless, m.secret()]
    assert len(deployment["spec"]["template"]["spec"]["containers"]) == 2
    assert (
        "entry 1 matches no document"
        in render({}, "a.yaml", fails=True, patches=[{**patches[1], "target": {"name": "x"}}])["msg"]
    )
    assert "no matches" in render({}, "a.yaml", fails=True, patches=[{"patch": m.service("other")}])["msg"].replace(
        "no resource matches", "no matches"
    )


def test_images_reach_every_container_and_nothing_else(render):
    pod = {"initContainers": [{"name": "i", "image": "nginx@sha256:ab"}], **m.pod_spec("host.test:5000/app:1")}
    documents = [
        m.resource("batch/v1", "CronJob", "c", spec={"jobTemplate": {"spec": {"template": {"spec": pod}}}}),
        m.widget("x.test", spec={"image": "nginx", "workers": [{"template": {"spec": m.pod_spec("nginx:1")}}]}),
        m.config_map(data={"image": "nginx"}),
    ]
    images = [
        {"name": "host.test:5000/app", "newName": "quay.io/app", "digest": "sha256:cd"},
        {"name": "absent", "newTag": "1"},
    ]
    result = render(
        {"a.yaml": yaml.safe_dump_all(documents)},
        "a.yaml",
        images=images,
        registry_mirrors={"docker.io": "r.test/hub", "*": "r.test"},
    )
    assert result["images"] == [
        "r.test/app@sha256:cd",
        "r.test/hub/library/nginx:1",
        "r.test/hub/library/nginx@sha256:ab",
    ]
    assert result["documents"][1]["spec"]["image"] == result["documents"][2]["data"]["image"] == "nginx"
    assert result["warnings"] == ["images: 'absent' matches no container image."]


RUNAWAYS = {
    "loop": "{% for a in range(9999) %}{% for b in range(999999) %}{% endfor %}{% endfor %}",
    "range": "{{ range(10 ** 12) | list }}",
    "repetition": "{{ 'x' * 10 ** 12 }}",
    "output": "{% for a in range(999999) %}{{ 'x' * 99999 }}{% endfor %}",
    "doubling": "{% set ns = namespace(s='x') %}{% for a in range(99) %}{% set ns.s = ns.s ~ ns.s %}{% endfor %}",
    "nesting": "{% set ns = namespace(l=[]) %}{% for a in range(999) %}{% set ns.l = [ns.l] %}{% endfor %}",
    "include": "{% include 'a.j2' %}",
    "macro": "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "documents": "{{ '---\\nkind: A\\n' * 50001 }}",
    "yaml nesting": "{{ '[' * 100000 }}",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_what_passes_a_limit_is_refused_within_a_gibibyte(render, name):
    assert "limit" in render({"a.j2": RUNAWAYS[name]}, "a.j2", fails=True)["msg"]


def test_a_repeated_key_in_a_kustomization_is_warned_of(render):
    files = {"k/kustomization.yaml": "resources: [a]\nresources: [a]", "k/a": named("a")}
    assert "'resources' is repeated" in str(render(files, "k")["warnings"])


def test_a_vault_value_in_a_variable_file_is_said_to_need_ansible(render):
    assert "needs Ansible" in render({"a": named("a"), "v.yml": "a: !vault x"}, "a", "-e@v.yml", fails=True)["msg"]


def test_a_variable_file_keeps_its_integer_keys(render):
    files = {"a": named("{{ ports[80] }}-{{ ports['81'] }}"), "v.yml": "ports: {80: http, '81': text}"}
    assert names(render(files, "a", "-e@v.yml")) == ["http-text"]


def test_a_repeated_line_of_a_secrets_value_is_not_warned_of_by_name(render):
    files = {"a": f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData:\n  a: |\n{MARKER}: x\n{MARKER}: x"}
    (warning,) = render(files, "a", show_secrets=False)["warnings"]
    assert_no_leak(warning)
