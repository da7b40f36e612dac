"""One plan for a whole playbook: the callback that writes it, and the runs that it approves."""

import json

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import MARKER, ControlPlane
from harness.playbooks import MODULE, ours, write_files
from harness.sandbox import assert_no_leak

PLANNING = {"ANSIBLE_CALLBACKS_ENABLED": "k8s_template.core.plan", "K8S_TEMPLATE_PLAN_DIR": "out"}
APPROVED = {"K8S_TEMPLATE_APPROVED_PLAN": "out/plan.json"}


class Pipeline:
    def __init__(self, k8s, ansible):
        self.k8s, self.ansible, self.out = k8s, ansible, k8s.folder / "out"

    def task(self, *documents, **options):
        """Its template is not in the playbook, which Ansible quotes after a failure."""
        file = self.k8s.write(documents, f"t{len(list(self.k8s.folder.glob('*.j2')))}.j2")
        return {MODULE: {"template": file, "namespace": self.k8s.name, "field_scope": "app", **options}}

    def run(self, tasks, *flags, env=None, **options):
        playbook = self.ansible.write(tasks, ignore_errors=False)
        return self.ansible.finish(
            self.ansible.start(playbook, *flags, env={"PATH": self.k8s.environment["PATH"], **(env or {})}, **options)
        )

    def plan(self, tasks, *flags, **options):
        run = self.run(tasks, "--check", *flags, env=PLANNING, **options)
        assert run.status == 0, run.output
        assert_no_leak((self.out / "plan.json").read_text() + (self.out / "plan.md").read_text())
        return (self.out / "plan.md").read_text()

    def apply(self, tasks, *flags, **options):
        run = self.run(tasks, *flags, env=APPROVED, **options)
        assert run.status == 0, run.output

    def refusal(self, tasks, *flags):
        run = self.run(tasks, *flags, env=APPROVED)
        assert run.status == 2 and not run.results[-1].get("changed"), run.output
        return run.results[-1].get("msg", "")


@pytest.fixture
def pipeline(k8s, ansible):
    return Pipeline(k8s, ansible)


@pytest.mark.smoke
def test_a_plan_has_every_task_and_host_and_approves_only_that(k8s, pipeline):
    k8s.apply([m.config_map(), m.config_map("old")], apply_set="app")
    tasks = [
        pipeline.task(m.config_map("{{ inventory_hostname }}", {"text": "```\n</details> @everyone"})),
        {**pipeline.task(m.config_map(data={"a": "{{ value }}"}), apply_set="app", prune=True), "run_once": True},
        {"name": "Migrate", **ours("k8s_exec", namespace=k8s.name, pod="db", command="x"), "tags": "exec"},
    ]
    hosts = {"inventory": "one,two,"}
    comment = pipeline.plan(tasks, "-evalue=two", **hosts)
    assert "1 to delete, 2 to create, 1 to change." in comment and "Not predictable" in comment and "Migrate" in comment
    assert comment.index("! DELETE") < comment.index("+ create") < comment.index("+  a: two")
    assert "@everyone" in comment and "@everyone" not in "".join(comment.split("\n````")[::2])

    assert f"change ConfigMap/{k8s.name}/config" in pipeline.refusal(tasks[1:2], "-evalue=other", "--check")
    assert f"create ConfigMap/{k8s.name}/node1" in pipeline.refusal(tasks, "-evalue=two")
    assert k8s.names("configmaps") == ["config", "old"]
    for flags in (["--check"], ["--limit=one"], [], []):
        pipeline.apply(tasks, "-evalue=two", "--skip-tags=exec", *flags, **hosts)
    assert k8s.names("configmaps") == ["config", "one", "two"]


def test_changes_are_grouped_by_cluster_and_approved_for_it_alone(k8s, pipeline, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("other")) as other:
        here, there = (
            pipeline.task(m.config_map(k8s.name), namespace="default", kubeconfig=str(it.kubeconfig))
            for it in (k8s.plane, other)
        )
        comment = pipeline.plan([here, there])
        assert comment.count("#### Cluster") == 2 and other.server in comment and "earlier task" not in comment
        pipeline.plan([here])
        assert "approved plan" in pipeline.refusal([there])


@pytest.mark.parametrize("hiding", [{}, {"no_log": True}, {"show_secrets": True}])
def test_secret_values_are_approved_and_never_shown(k8s, pipeline, hiding):
    task = pipeline.task(
        m.secret("db", stringData={"password": "{{ password }}"}), show_secrets="show_secrets" in hiding
    )
    tasks = [{"name": "Store it", **task, "no_log": "no_log" in hiding}]
    write_files(k8s.folder, {"v.yml": f"password: {MARKER}"})
    comment = pipeline.plan(tasks, "-e@v.yml")
    everything = comment + (pipeline.out / "plan.json").read_text()
    assert ("Secret/" in everything, "'Store it' changes something" in comment) == (
        "no_log" not in hiding,
        "no_log" in hiding,
    )
    assert k8s.get("namespaces", "kube-system")["metadata"]["uid"] not in everything
    pipeline.refusal(tasks, "-epassword=")
    pipeline.apply(tasks, "-e@v.yml")
    assert k8s.names("secrets") == ["db"]


def test_a_missing_or_damaged_plan_approves_nothing(k8s, pipeline):
    tasks = [pipeline.task(m.config_map())]
    assert "cannot be read" in pipeline.refusal(tasks)
    assert "is empty" in pipeline.run(tasks, env={"K8S_TEMPLATE_APPROVED_PLAN": ""}).output
    pipeline.plan(tasks)
    whole = (pipeline.out / "plan.json").read_text()
    for damaged in (whole[:-20], json.dumps({**json.loads(whole), "clusters": []})):
        write_files(pipeline.out, {"plan.json": damaged})
        assert "Nothing is approved" in pipeline.refusal(tasks)
    assert k8s.names("configmaps") == []
    write_files(pipeline.out, {"plan.json": "\ufeff" + whole.replace("\n", "\r\n")})
    assert pipeline.run(tasks, env={**PLANNING, **APPROVED}).status == 0 and (pipeline.out / "plan.json").exists()


@pytest.mark.smoke
@pytest.mark.parametrize(
    "last", [{"fail": {}}, {"include_role": {"name": "missing"}}, ours("k8s_template", template="none")]
)
def test_a_check_run_that_fails_leaves_no_plan(pipeline, last):
    tasks = [pipeline.task(m.config_map())]
    pipeline.plan(tasks)
    assert pipeline.run([*tasks, last], "--check", env=PLANNING).status and not (pipeline.out / "plan.json").exists()


@pytest.mark.smoke
@pytest.mark.parametrize("last", [{"meta": "end_host"}, {"block": [{"fail": {}}], "rescue": [{"debug": {}}]}])
def test_a_host_that_ends_early_or_is_rescued_has_not_failed(pipeline, last):
    pipeline.plan([pipeline.task(m.config_map()), last])
    assert "ConfigMap" in (pipeline.out / "plan.json").read_text()


def test_edits_and_helm_are_in_the_plan(k8s, pipeline, helm):
    k8s.apply([m.deployment(), m.config_map()])
    k8s.plane.request("POST", "/api/v1/nodes", m.resource("v1", "Node", k8s.name))
    helm.write("app", {"a.yaml": m.config_map("of-chart", {"a": "{{ .Values.a }}"})})
    place = {"namespace": k8s.name}
    tasks = [
        ours("k8s_scale", kind="Deployment", name="web", replicas="{{ 2 + n | int }}", wait=False, **place),
        ours(
            "k8s_json_patch",
            kind="ConfigMap",
            name="config",
            patch=[{"op": "add", "path": "/data/b", "value": "b{{ n }}"}],
            **place,
        ),
        ours("k8s_status", kind="Node", name=k8s.name, status={"nodeInfo": {"osImage": "os{{ n }}"}}),
        ours("k8s_drain", name=k8s.name, state="{{ ['cordon', 'drain'][n | int] }}"),
        ours("helm", name="app", chart_ref=str(k8s.folder / "app"), values={"a": "a{{ n }}"}, **place),
    ]
    comment = pipeline.plan(tasks, "-en=0")
    assert all(part in comment for part in ("scales to 2", "+  b: b0", "os0", "(cordon", "chart app 1.0.0"))
    for task in tasks:
        assert "approved plan" in pipeline.refusal([task], "-en=1")
    pipeline.apply(tasks, "-en=0")
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 2 and helm.statuses() == ["deployed"]
    k8s.plane.request("DELETE", f"/api/v1/nodes/{k8s.name}")


def test_a_later_task_may_undo_or_build_on_what_an_earlier_one_does(k8s, pipeline):
    k8s.apply([m.deployment(), m.service()])
    scale = [
        ours("k8s_scale", kind="Deployment", name="web", namespace=k8s.name, replicas=n, wait=False) for n in (0, 1)
    ]
    gone = ours("k8s_template", state="absent", kind="Service", name="web", namespace=k8s.name)
    tasks = [scale[0], gone, pipeline.task(m.service()), scale[1]]
    tasks += [pipeline.task(m.crd(k8s.group)), pipeline.task(m.widget(k8s.group))]
    tasks += [pipeline.task(m.config_map(data={key: "1"}), field_scope=key) for key in "ab"]
    assert pipeline.plan(tasks).count("an earlier task changes it first") == 3
    pipeline.apply(tasks)
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 1 and k8s.names("services") + k8s.names("widgets") == [
        "web",
        "widget",
    ]


def test_what_follows_an_earlier_call_is_shown_and_verified(k8s, pipeline):
    k8s.apply([m.deployment()])
    account = m.resource("v1", "ServiceAccount", "default", labels={"tier": "{{ tier }}"})
    scale = ours("k8s_scale", kind="Deployment", name="web", namespace=k8s.name, replicas="{{ item }}", wait=False)
    tasks = [{**scale, "loop": [0, 1]}, pipeline.task(m.namespace(k8s.other))]
    tasks += [{"wait_for": {"timeout": 1}}, pipeline.task(account, namespace=k8s.other, state="patched")]
    assert "+    tier: front" in pipeline.plan(tasks, "-etier=front")
    assert "ServiceAccount" in pipeline.refusal(tasks, "-etier=back", "--check")
    pipeline.apply(tasks, "-etier=front")
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 1


def test_a_plan_has_neither_the_hash_of_a_secret_nor_a_value_in_a_tasks_name(k8s, pipeline):
    user = m.deployment(envFrom=[{"secretRef": {"name": "secret"}}])
    hashed = pipeline.task(m.secret(stringData={"pin": "1234"}), user, append_hash=True)
    named = {"name": "Store {{ item }}", **pipeline.task(m.config_map()), "no_log": True, "loop": [MARKER]}
    everything = pipeline.plan([hashed, named]) + (pipeline.out / "plan.json").read_text()
    pipeline.apply([hashed, named])
    assert "secret-HASH" in everything and k8s.names("secrets")[0] not in everything


@pytest.mark.smoke
def test_validate_works_without_a_cluster(offline):
    definition = m.deployment(spec={"replica": 2})
    options = [{"fail_on_error": True, "strict": True}, {"fail_on_error": False}, {"strict": False}]
    tasks = [
        ours("k8s_template", state="rendered", definition=definition, validate=it, dest="out.yaml") for it in options
    ]
    failed = offline.play(tasks[:1]).results[0]
    assert "'replicas'" in failed["msg"] and failed["findings"][0]["field"] == "spec.replica"
    assert not (offline.folder / "out.yaml").exists()
    run = offline.play(tasks[1:])
    assert [len(result["findings"]) for result in run.results] == [1, 0] and "spec.replica" in run.stderr
    assert yaml.safe_load((offline.folder / "out.yaml").read_text()) == definition
