"""The check without a cluster, held against a real server, and its use in check mode."""

import json
import os
import random

import pytest
import yaml

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER, eventually
from harness.playbooks import write_files
from harness.sandbox import actions
from schemas import differential

LOOP = """{% for name in names %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ name }}}
spec:
  replica: {{ count }}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: a, image: a}]}
{% endfor %}
---
{apiVersion: v1, kind: Servcie, metadata: {name: a}}
---
{apiVersion: extensions/v1beta1, kind: Ingress, metadata: {name: a}}
"""
SIZED = {"properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}}


@pytest.mark.smoke
def test_the_server_is_the_judge(k8s):
    samples = list(yaml.safe_load_all((tools.ROOT / "tests/schemas/samples.yaml").read_text()))
    samples = json.loads(json.dumps(samples))
    judge, dice = differential.Judge(k8s.plane, k8s.name, k8s.folder), random.Random(os.environ.get("TEST_SEED", "1"))
    judge.install(next(sample for sample in samples if sample["kind"] == "CustomResourceDefinition"))
    valid = judge.judge([differential.Case("valid", (), sample) for sample in samples])
    assert [str(case) for case in valid if case.refusal or case.findings] == []

    mistakes = [
        (sample, path, sort)
        for sample in samples
        for path in differential.fields(sample)
        for sort in differential.SORTS
    ]
    cases = judge.judge([case for mistake in mistakes if (case := differential.with_mistake(*mistake, dice))])
    assert differential.false_alarms(cases) == []
    shares = differential.caught(cases)
    assert shares["misspelt"] >= 0.95 and shares["mistyped"] >= 0.98 and shares["missing"] >= 0.7, shares


def test_all_findings_come_with_their_lines_and_variables(k8s):
    k8s.environment["KUBECONFIG"] = "none"
    said = k8s.run("check", k8s.write(LOOP, "app.j2"), '-e{"names": ["a", "b", "c"], "count": 2}', status=1)
    assert "3 mistakes" in said and "Deployment.apps/a and 2 more: spec.replica is not a known field" in said
    assert "Did you mean 'replicas'?\n    app.j2:7   replica: {{ count }}   (reads count)" in said
    assert "Did you mean 'Service'?\n    app.j2:14" in said and "Use networking.k8s.io/v1.\n    app.j2:16" in said


def test_crds_come_from_the_documents_or_from_files(k8s):
    crd, widget = m.crd(k8s.group, SIZED), m.widget(k8s.group, spec={"sise": 1})
    assert "was not checked" in k8s.run("check", k8s.write([widget]))
    write_files(k8s.folder, {"crds/deep/widget.yaml": yaml.safe_dump(crd)})
    assert "Did you mean 'size'?" in k8s.run("check", "app.yaml", "--crds=crds", status=1)
    assert "holds none" in k8s.run("check", "app.yaml", "--crds=app.yaml", status=1)
    assert "Did you mean 'size'?" in k8s.run("check", k8s.write([widget, crd]), status=1)


def test_the_version_is_the_users_to_choose(k8s):
    k8s.write([m.resource("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "a")])
    assert "no mistake in 1 document." in k8s.run("check", "app.yaml", "--kube-version=v1.29.4")
    assert "Kubernetes 1.34 has no FlowSchema" in k8s.run("check", "app.yaml", status=1)
    assert "from 1.29 to 1.34" in k8s.run("check", "app.yaml", "--kube-version=1.3", status=1)


def test_a_finding_shows_no_secret(k8s):
    broken = m.secret(data={"a": f"{MARKER}!"}, stringData={"b": [MARKER]}, **{MARKER: "x"})
    assert "3 mistakes" in k8s.run("check", k8s.write([broken]), status=1)
    k8s.write([m.secret(stringData={f"password:{MARKER}": None})])
    assert "not a valid key" in k8s.run("check", "app.yaml", status=1) and k8s.run("diff", "app.yaml", status=2)


def test_a_chart_chooses_its_apis_for_the_version_that_is_checked(k8s, helm):
    version = (
        '{{ ternary "policy/v1" "policy/v1beta1" (.Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget") }}'
    )
    facts = m.config_map(data={"version": "{{ .Capabilities.KubeVersion.Minor }}"})
    budget = f"apiVersion: {version}\nkind: PodDisruptionBudget\nmetadata: {{name: a}}"
    helm.write("app", {"budget.yaml": budget, "facts.yaml": facts})
    result = json.loads(k8s.run("check", "--chart=app", "--kube-version=1.30", "-ojson"))
    assert result["findings"] == [] and {"version": "30"} in [it.get("data") for it in result["documents"]]


@pytest.mark.smoke
def test_check_mode_checks_what_the_server_cannot_judge_yet(k8s):
    home = [m.namespace(k8s.other)]
    typo = {**m.deployment(imagePullPolicy="always"), "metadata": {"name": "web", "namespace": k8s.other}}
    result = k8s.check([*home, typo], fails=True)
    assert actions(result) == ["created", "failed"] and "Did you mean 'Always'?\n    app.yaml:" in result["msg"]
    assert result["resources"][1]["error"]["fields"] == ["spec.template.spec.containers[0].imagePullPolicy"]
    assert not k8s.fail([*home, typo], preflight=True)["changed"]

    unknown = [m.crd(k8s.group, SIZED), m.widget(k8s.group, spec={"sise": 1})]
    assert "Did you mean 'size'?" in k8s.check(unknown, fails=True)["msg"]
    assert "spec.sise" in k8s.check(unknown, validate={"fail_on_error": False})["warnings"][0]
    crd = m.crd(k8s.group, {**SIZED, "required": ["spec"]})
    k8s.apply([crd])
    eventually(lambda: k8s.get("widgets", ""))
    assert "spec is missing" in k8s.check([*home, m.widget(k8s.group, namespace=k8s.other)], fails=True)["msg"]
    right = k8s.check([*home, m.widget(k8s.group, namespace=k8s.other, spec={"size": 1})])
    assert [resource["validated"] for resource in right["resources"]] == [True, False]
