"""The roles."""

import json

import pytest

from harness import kubelet as stand_in
from harness import manifests as m
from harness.control_plane import MARKER
from harness.playbooks import write_files
from harness.sandbox import actions, assert_no_leak


def role(name, **variables):
    return {"include_role": {"name": f"k8s_template.core.{name}"}, "vars": variables}


def ours(run):
    return [result for result in run.results if "resources" in result]


@pytest.mark.smoke
def test_mcrouter(k8s, ansible, kubelet):
    steps = [{}, {}, {"mcrouter_pool_setup": "sharded"}, {"mcrouter_state": "absent"}]
    run = ansible.play([role("mcrouter", mcrouter_namespace=k8s.name, **step) for step in steps])
    first, again, sharded, removed = ours(run)
    assert actions(first) == ["unchanged"] + ["created"] * 5 and all(r["ready"] for r in first["resources"])
    assert not again["changed"] and sharded["summary"]["configured"] == 1 and actions(removed) == ["deleted"] * 5
    config = json.loads(sharded["result"]["results"][3]["result"]["data"]["config.json"])
    assert config["route"] == "PoolRoute|main" and len(config["pools"]["main"]["servers"]) == 3


@pytest.mark.smoke
def test_manifests(k8s, ansible):
    user = m.deployment(image="{{ image }}", envFrom=[{"secretRef": {"name": "secret"}}])
    k8s.write([m.secret(stringData={"p": "{{ password }}"}), user], "templates/shop.j2")
    k8s.write([m.config_map(data={"seen": "{{ password is defined }} in {{ manifests_namespace }}"})], "templates/b.j2")
    k8s.write([m.service()], "templates/service.j2")
    shop = {"name": "shop", "namespace": k8s.other, "create_namespace": True, "append_hash": True, "prune": True}
    shop |= {"templates": ["shop.j2", "service.j2"], "vars": {"image": "app:1", "password": MARKER}}

    def deploy(*flags, **variables):
        apps = [shop, {"name": "second", "templates": "b.j2", "namespace": k8s.name}]
        options = {"kubeconfig": str(k8s.plane.kubeconfig), "images": [{"name": "app", "newTag": "2"}]}
        inventory = {"manifests_apps": apps, "manifests_options": options, **variables}
        write_files(k8s.folder, {"group_vars/all.json": json.dumps(inventory)})
        run = ansible.play([role("manifests")], "-v", *flags, env={"KUBECONFIG": None})
        assert_no_leak(run.output)
        # ansible-core 2.16.20 warns of its own validation task, for any role with an argument spec.
        assert "DEPRECATION" not in run.output.replace("DEPRECATION WARNING]: Using a mapping for `action`", "")
        return [actions(result) for result in ours(run)]

    with stand_in.running(k8s.plane, k8s.other):
        assert deploy("--check") == deploy() == [["created"] * 4, ["created"]]
        assert k8s.get("configmaps", "config")["data"] == {"seen": f"False in {k8s.name}"}
        shop["templates"] = "shop.j2"
        *applied, pruned = deploy()
        assert applied == [["unchanged"] * 2, ["unchanged"]] and pruned[-1] == "pruned"
        assert k8s.list("services", k8s.other) == []
        assert deploy(manifests_state="absent") == [["deleted"], ["deleted"] * 2]


def test_manifests_stops_at_the_first_application_that_fails(k8s, ansible):
    apps = [
        {"name": name, "templates": k8s.write([m.config_map(name)], f"{name}.j2"), "namespace": k8s.name}
        for name in ("BAD", "good")
    ]
    playbook = ansible.write([role("manifests", manifests_apps=apps)], ignore_errors=False)
    assert ansible.finish(ansible.start(playbook)).status == 2 and k8s.names("configmaps") == []


def test_manifests_keeps_applications_apart_and_honours_options(k8s, ansible):
    apps = [{"name": name, "templates": k8s.write([m.config_map(data={name: "1"})], f"{name}/m.yml")} for name in "ab"]
    common = {"manifests_options": {"namespace": k8s.name}, "manifests_create_namespace": True}
    ansible.play([role("manifests", manifests_apps=apps, **common)])
    assert k8s.get("configmaps", "config")["data"] == {"a": "1", "b": "1"}
    ansible.play([role("manifests", manifests_apps=[{**apps[0], "options": {"state": "absent"}}], **common)])
    assert k8s.names("configmaps") == []
    twins = [{**app, "name": "same", "prune": True} for app in apps]
    twins[1]["namespace"] = k8s.name
    run = ansible.finish(
        ansible.start(ansible.write([role("manifests", manifests_apps=twins, **common)], ignore_errors=False))
    )
    assert "its own name" in run.output and k8s.names("configmaps") == []


def test_manifests_passes_expressions_on(k8s, ansible):
    app = {"name": "a", "namespace": k8s.name, "templates": k8s.write([m.config_map()]), "fail_fast": True}
    apps = [{**app, "wait_until": "data.a == '1'"}, {**app, "name": "b", "wait_fail_if": "data.a == '1'"}]
    first, second = ours(ansible.play([role("manifests", manifests_apps=apps)]))
    assert first["resources"][0]["ready"] and "wait_fail_if" in second["msg"]


def test_manifests_takes_rules(k8s, ansible):
    user = m.deployment(envFrom=[{"secretRef": {"name": "secret"}}])
    k8s.write([m.secret(stringData={"user": "{{ login }}"}), user], "templates/shop.j2")
    rules = [{"target": {"kind": "Secret"}, "generate": ["password"]}]
    shop = {"name": "shop", "namespace": k8s.name, "templates": "shop.j2", "rules": rules, "wait": False}
    deploy = [
        role("manifests", manifests_apps=[shop], manifests_restart_on_config=True, login=login) for login in "aab"
    ]
    run = ansible.play(deploy, "--diff")
    assert [actions(result) for result in ours(run)] == [
        [action] * 2 for action in ("created", "unchanged", "configured")
    ]
    assert k8s.get("secrets", "secret")["data"]["password"] not in run.output
    assert f"# Deployment.apps/{k8s.name}/web: its Pods restart, as Secret/secret has changed" in run.stdout


def test_an_application_may_be_a_chart_or_have_a_secret_of_its_own_name(k8s, ansible, helm):
    chart = helm.write("db", {"s.yaml": m.secret(stringData={"password": "{{ .Values.password }}"})})
    write_files(k8s.folder, {"vars.yml": f"password: {MARKER}", "templates/values.j2": "password: {{ password }}"})
    ansible.vault("encrypt", "vars.yml")
    k8s.write([m.secret("shop")], "templates/shop.j2")
    apps = [{"name": "db", "chart": {**chart, "values_files": ["values.j2"]}}, {"name": "shop", "templates": "shop.j2"}]
    task = role("manifests", manifests_apps=apps, manifests_prune=True, manifests_options={"namespace": k8s.name})
    env = {"PATH": k8s.environment["PATH"]}
    run = ansible.play([task, task], "-v", "--diff", play={"vars_files": ["vars.yml"]}, env=env)
    assert [actions(result) for result in ours(run)] == [["created"]] * 2 + [["unchanged"]] * 2, run.output
    assert_no_leak(run.output)


@pytest.mark.parametrize("prune", [False, True])
def test_removing_an_application_obeys_keep_marks_and_allow_delete(k8s, ansible, prune):
    k8s.write([m.ruled(m.secret(), keep="true"), m.claim(), m.config_map()], "templates/app.j2")
    app = {"name": "app", "templates": "app.j2", "namespace": k8s.name, "wait": False, "prune": prune}
    steps = [role("manifests", manifests_apps=[app], manifests_state=state) for state in ("present", "absent")]
    assert "Add PersistentVolumeClaim to allow_delete" in ours(ansible.play(steps))[1]["msg"]
    assert "deletionTimestamp" not in k8s.get("persistentvolumeclaims", "data")["metadata"]
    allowed = {**app, "allow_delete": ["PersistentVolumeClaim"], "wait": True}
    ansible.play([role("manifests", manifests_apps=[allowed], manifests_state="absent")])
    assert k8s.names("secrets") == ["secret"] and not k8s.names("persistentvolumeclaims") + k8s.names("configmaps")
