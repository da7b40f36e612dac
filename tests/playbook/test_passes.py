"""One task in a loop, in a looped include, and on several hosts."""

import pytest

import yaml
from harness import manifests as m
from harness.playbooks import MODULE, write_files
from harness.sandbox import actions

FORMS = ["loop", "include", "role", "hosts"]
TEAMS = ["red", "green", "blue"]


@pytest.fixture
def passes(k8s, ansible):
    """Runs app.yaml once for each team, which it knows as `team`. Returns the result of each pass."""

    def run(form, documents, *flags, teams=TEAMS, defaults=None, **options):
        task = {MODULE: {"template": k8s.write(documents), "namespace": k8s.name, **options}}
        loop = {"loop": teams, "loop_control": {"loop_var": "team"}}
        write_files(k8s.folder, dict.fromkeys(["pass.yml", "roles/app/tasks/main.yml"], yaml.safe_dump([task])))
        tasks = {
            "loop": {**task, **loop},
            "include": {"include_tasks": "pass.yml", **loop},
            "role": {"include_role": {"name": "app"}, **loop},
            "hosts": {**task, "vars": {"team": "{{ inventory_hostname }}"}},
        }
        inventory = ",".join([*teams, ""]) if form == "hosts" else "node1,"
        play = {"module_defaults": {MODULE: defaults or {}}}
        results = ansible.play([tasks[form]], *flags, inventory=inventory, play=play).results
        return results[0]["results"] if form == "loop" else [result for result in results if "results" not in result]

    return run


def data(k8s):
    return k8s.get("configmaps", "config")["data"]


def changed(results):
    assert not any(result.get("failed") for result in results), results
    return sum(result["changed"] for result in results)


@pytest.mark.parametrize("key", ["{{ team }}", "{{ team | reverse }}"])
@pytest.mark.parametrize("form", FORMS)
def test_each_pass_keeps_its_key_and_a_dropped_one_goes(k8s, proxy, passes, form, key):
    keys = [team if key == "{{ team }}" else team[::-1] for team in TEAMS]
    assert changed(passes(form, [m.config_map(data={key: "on", "dropped": "x"})], host=proxy.url)) == 3
    proxy.requests.clear()
    assert not changed(
        passes(form, [m.config_map(data={key: "on", "dropped": "x"})], teams=TEAMS[::-1], host=proxy.url)
    )
    assert not proxy.writes() and data(k8s) == {**dict.fromkeys(keys, "on"), "dropped": "x"}
    if key == "{{ team }}" or form != "hosts":
        assert changed(passes(form, [m.config_map(data={key: "on"})])) and data(k8s) == dict.fromkeys(keys, "on")


@pytest.mark.smoke
def test_keys_that_kubernetes_core_left_stay_and_check_mode_agrees(k8s, passes):
    k8s.create("configmaps", m.config_map(data=dict.fromkeys(TEAMS, "on")), "OpenAPI-Generator")
    for flags in (["--check"], []):
        assert not changed(passes("loop", [m.config_map(data={"{{ team }}": "on"})], *flags))
    assert sorted(data(k8s)) == sorted(TEAMS)


def test_a_host_that_limit_leaves_out_keeps_its_key_and_its_objects(k8s, passes):
    documents = [m.config_map(data={"{{ team }}": "on"}), m.config_map("{{ team }}")]
    for team in (*TEAMS, "red"):
        changed(passes("hosts", documents, "--limit", team, apply_set="app", prune=True))
    assert sorted(data(k8s)) == sorted(TEAMS) and k8s.names("configmaps") == sorted([*TEAMS, "config"])


@pytest.mark.parametrize("form", ["loop", "hosts"])
def test_objects_of_one_pass_and_common_ones_keep_the_usual_manager(k8s, passes, form):
    def documents(**data):
        return [m.config_map(data=data), m.config_map("{{ team }}", {"{{ team }}": "x", **data})]

    changed(passes(form, documents(a="1", dropped="1")))
    changed(passes(form, documents(a="1", added="1")))
    for live in k8s.list("configmaps"):
        assert [entry["manager"] for entry in live["metadata"]["managedFields"]] == ["k8s_template/app.yaml"]
        assert "dropped" not in live["data"]


@pytest.mark.smoke
@pytest.mark.parametrize("form", ["include", "role", "hosts"])
def test_passes_that_share_a_set_prune_only_what_none_of_them_declares(k8s, passes, form):
    options = {"apply_set": "app", "prune": True}
    k8s.apply([m.config_map(name) for name in (*TEAMS, "old")], **options)
    uids = [k8s.uid("configmaps", team) for team in TEAMS]
    changed(passes(form, [m.config_map("{{ team }}"), m.config_map("common")], **options))
    assert k8s.names("configmaps") == sorted([*TEAMS, "common"])
    assert changed(passes(form, [m.config_map("{{ team }}")], **options)) == 1
    again = passes(form, [m.config_map("{{ team }}")], **options)
    assert [actions(result) for result in again] == [["unchanged"]] * 3 and not changed(again)
    assert [k8s.uid("configmaps", team) for team in TEAMS] == uids and k8s.names("configmaps") == sorted(TEAMS)
    changed(passes(form, [m.config_map("{{ team }}")], teams=TEAMS[:2], **options))
    assert k8s.names("configmaps") == sorted(TEAMS[:2])


@pytest.mark.smoke
@pytest.mark.parametrize("form", ["loop", "include"])
def test_a_set_for_each_item_prunes_at_once(k8s, passes, form):
    for team in TEAMS:
        k8s.apply([m.config_map(f"{team}-old")], apply_set=team)
    results = passes(form, [m.config_map("{{ team }}")], defaults={"apply_set": "{{ team }}"}, prune=True)
    assert [actions(result) for result in results] == [["created", "pruned"]] * 3


@pytest.mark.smoke
def test_a_loop_that_repeats_a_set_is_refused_before_its_first_item(k8s, ansible):
    def looped(name=None, **loop):
        options = {"definition": m.config_map("{{ item }}"), "namespace": k8s.name, "prune": True}
        return {MODULE: {**options, **({"apply_set": name} if name else {})}, **loop}

    refused = [
        looped("{{ app }}", loop=["a", "b"]),
        looped("one", with_items=["a", "b"]),
        looped("{{ item }}", loop=["a", "b", "a"]),
        looped(loop=["a", "b"]),
    ]
    retried = looped("{{ item }}", loop=["c", "d"], register="last", until="last is not changed", retries=2, delay=0)
    play = {"vars": {"app": "one"}, "module_defaults": {MODULE: {"apply_set": "default"}}}
    results = ansible.play([*refused, retried], play=play).results
    assert all("repeats a set's name" in result["results"][0].get("msg", "") for result in results[:-1])
    assert [result["attempts"] for result in results[-1]["results"]] == [2, 2] and not results[-1]["failed"]
    assert k8s.names("configmaps") == ["c", "d"]


SHARED = {"apply_set": "app", "prune": True}


def only_for(team, document):
    return f"{{% if team == '{team}' %}}\n---\n{yaml.safe_dump(document)}{{% endif %}}\n"


def test_a_host_that_renders_nothing_leaves_the_others_members(k8s, passes):
    results = passes("hosts", only_for("red", m.config_map()), "-f1", teams=["red", "green"], **SHARED)
    assert changed(results) == 1
    assert k8s.names("configmaps") == ["config"]


def test_one_hosts_rollback_leaves_what_another_declares(k8s, passes):
    late = "{% if team == 'green' %}{{ lookup('pipe', 'sleep 2') }}{% endif %}\n"
    documents = late + yaml.safe_dump(m.config_map()) + only_for("red", m.deployment())
    results = passes("hosts", documents, teams=["red", "green"], wait=True, wait_timeout=8, rollback=True, **SHARED)
    assert sorted(result["failed"] for result in results) == [False, True]
    assert (k8s.names("configmaps"), k8s.names("deployments")) == (["config"], [])


@pytest.mark.parametrize(("last", "expected"), [({"mode": "live"}, ["mode"]), ({"mode": "other"}, ["debug", "mode"])])
def test_only_an_item_that_repeats_an_earlier_one_in_part_revises_it(k8s, passes, last, expected):
    template = "kind: ConfigMap\nmetadata: {name: config}\ndata: {{ team | to_json }}"
    assert changed(passes("loop", template, teams=[{"mode": "live", "debug": "1"}, last, last])) == 2
    assert sorted(data(k8s)) == expected


@pytest.mark.parametrize(("control", "variable"), [({}, "item"), ({"loop_var": "{{ 'te' ~ 'am' }}"}, "team")])
def test_an_includes_loop_variable_may_be_unnamed_or_a_template(k8s, ansible, control, variable):
    options = {"definition": m.config_map(f"{{{{ {variable} }}}}"), "apply_set": "app", "prune": True}
    write_files(k8s.folder, {"pass.yml": yaml.safe_dump([{MODULE: {**options, "namespace": k8s.name}}])})
    ansible.play([{"include_tasks": "pass.yml", "with_items": TEAMS, "loop_control": control}])
    assert k8s.names("configmaps") == sorted(TEAMS)
