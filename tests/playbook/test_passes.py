"""One task in a loop, in a looped include, and on several hosts."""

import pytest
import yaml

from harness import manifests as m
from harness.control_plane import ControlPlane
from harness.playbooks import MODULE, write_files
from harness.sandbox import Sandbox, actions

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
        if form == "loop":
            # The newest ansible-core does not tell callbacks which items have failed.
            return [{"failed": "msg" in item, **item} for item in results[0]["results"]]
        return [result for result in results if "results" not in result]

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
        changed(passes("hosts", documents, "--limit", team, apply_set="app"))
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
@pytest.mark.parametrize("form", ["loop", "include", "hosts"])
def test_a_set_for_each_item_prunes_at_once(k8s, passes, form):
    for name in ("{{ team }}-old", "{{ team }}"):
        results = passes(form, [m.config_map(name)], defaults={"apply_set": "{{ team }}"}, prune=True)
    assert [actions(result) for result in results] == [["created", "pruned"]] * 3


SHARED = {"apply_set": "app", "prune": True}


def refused(results):
    return [result["msg"] for result in results if result.get("failed")]


@pytest.mark.smoke
@pytest.mark.parametrize("form", FORMS)
def test_passes_that_share_a_set_must_declare_the_same_objects(k8s, passes, form):
    changed(passes(form, [m.config_map("common"), m.config_map("old")], **SHARED))
    if form != "loop":
        assert changed(passes(form, [m.config_map("common")], **SHARED)) == 1
    documents = [m.config_map("common"), m.config_map("{{ team }}"), m.config_map("old")]
    for flags in (["--check"], [], []):
        messages = refused(passes(form, documents, "-f1", *flags, **SHARED))
        assert len(messages) == 2 and all("declares other objects" in message for message in messages)
    assert k8s.names("configmaps") == ["common", "old", "red"]


def test_hosts_that_start_together_prune_nothing_of_each_others(k8s, passes):
    documents = [m.config_map("common"), m.config_map("{{ team }}")]
    assert len(refused(passes("hosts", documents, **SHARED))) == 2
    names = k8s.names("configmaps")
    assert len(names) == 2 and len(refused(passes("hosts", documents, teams=TEAMS[::-1], **SHARED))) >= 2
    assert k8s.names("configmaps") == names


def test_a_quick_host_does_not_prune_the_objects_of_a_slow_one(k8s, passes):
    documents = yaml.safe_dump_all([m.config_map("common"), m.config_map("{{ team }}")])
    passes("hosts", documents, teams=TEAMS[:1], **SHARED)
    pause = "{{ lookup('pipe', 'sleep 1') if team == '" + TEAMS[0] + "' else '' }}"
    assert refused(passes("hosts", pause + documents, teams=TEAMS[:2], **SHARED))
    assert k8s.names("configmaps") == sorted(["common", TEAMS[0]])


def test_hosts_that_agree_may_replace_every_member_although_the_last_author_is_slow(k8s, passes):
    assert changed(passes("hosts", [m.config_map("one")], teams=TEAMS[:1], **SHARED)) == 1
    pause = "{{ lookup('pipe', 'sleep 1') if team == '" + TEAMS[0] + "' else '' }}"
    assert changed(passes("hosts", pause + yaml.safe_dump(m.config_map("two")), **SHARED)) == 1
    assert k8s.names("configmaps") == ["two"] and k8s.history()["revision"] == 2


def test_without_prune_hosts_may_share_a_set_and_a_rerun_writes_nothing(k8s, proxy, passes):
    for expected in (3, 0):
        proxy.requests.clear()
        assert (
            changed(
                passes("hosts", [m.config_map("common"), m.config_map("{{ team }}")], apply_set="app", host=proxy.url)
            )
            == expected
        )
    assert not proxy.writes() and len(k8s.history()["members"]) == 4


@pytest.mark.parametrize("is_limited", [False, True])
def test_a_cluster_is_known_however_each_item_reaches_it(k8s, proxy, ansible, is_limited):
    user = k8s.limit(["get", "list", "create", "patch", "delete"]) if is_limited else {}
    hosts = {"red": k8s.plane.server, "blue": proxy.url}

    def task(documents, **options):
        options = {
            "definition": documents,
            "apply": True,
            "namespace": k8s.name,
            "host": "{{ hosts[item] }}",
            **options,
        }
        return {MODULE: options | user, "environment": {"TEAM": "{{ item }}"}, "vars": {"hosts": hosts}}

    tasks = [task([m.config_map("common"), m.config_map("{{ item }}")], **SHARED)]
    tasks += [] if is_limited else [task(m.config_map(data="{{ {item[::-1]: 'on'} }}"))]
    write_files(k8s.folder, {"pass.yml": yaml.safe_dump(tasks)})
    for _ in range(2):
        assert len(refused(ansible.play([{"include_tasks": "pass.yml", "loop": list(hosts)}]).results)) == 1
    assert {"red", "blue"} & set(k8s.names("configmaps")) == {"red"}
    assert is_limited or sorted(data(k8s)) == ["der", "eulb"]


def test_one_set_may_be_on_many_clusters_with_other_objects_and_fields(k8s, ansible, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("second")) as plane:
        second = Sandbox(plane, k8s.folder, k8s.name)
        clusters = {"one": str(k8s.plane.kubeconfig), "two": str(plane.kubeconfig)}
        documents = [m.config_map("{{ item }}"), m.config_map(data="{{ keys[item] }}")]
        options = {"definition": documents, "apply": True, "namespace": k8s.name, "kubeconfig": "{{ clusters[item] }}"}
        for of_two in ({"a": "1", "debug": "1"}, {"a": "1"}):
            variables = {"clusters": clusters, "keys": {"one": {"a": "1", "debug": "1"}, "two": of_two}}
            changed(
                ansible.play([{MODULE: options | SHARED, "loop": list(clusters), "vars": variables}]).results[0][
                    "results"
                ]
            )
        assert (second.names("configmaps"), data(second)) == (["config", "two"], {"a": "1"})


@pytest.mark.smoke
def test_a_list_that_becomes_a_loop_prunes_nothing(k8s, ansible):
    def task(definition, **loop):
        return {MODULE: {"definition": definition, "namespace": k8s.name}, **loop}

    loops = [
        {keyword: items}
        for keyword in ("loop", "with_items", "with_list")
        for items in (["a", "b"], "{{ names }}", "{{ names | sort }}")
    ]
    looped = [task(m.config_map("{{ item }}"), **loop) for loop in loops]
    looped.append(task(m.config_map("{{ item.key }}"), with_dict="{{ dict(a=1, b=2) }}"))
    play = {"module_defaults": {MODULE: SHARED}, "vars": {"names": ["a", "b"]}}
    results = ansible.play([task([m.config_map("a"), m.config_map("b")]), *looped], play=play).results
    assert all("repeats the set" in result["results"][0]["msg"] for result in results[1:])
    assert k8s.names("configmaps") == ["a", "b"]


def test_the_loop_of_an_include_is_never_evaluated_again(k8s, ansible):
    options = {
        "definition": m.config_map("c{{ item }}"),
        "namespace": k8s.name,
        "apply_set": "s{{ item }}",
        "prune": True,
    }
    write_files(k8s.folder, {"pass.yml": yaml.safe_dump([{MODULE: options}])})
    ansible.play([{"include_tasks": "pass.yml", "loop": "{{ lookup('pipe', 'echo ran >> runs; seq 3').split() }}"}])
    assert (k8s.folder / "runs").read_text() == "ran\n" and len(k8s.names("configmaps")) == 3


@pytest.mark.smoke
@pytest.mark.parametrize("how", ["roles", "parameters", "include_role", "import_role", "plays"])
def test_each_use_of_a_role_keeps_its_key(k8s, ansible, how):
    task = {MODULE: {"template": "route.j2", "namespace": k8s.name}}
    route = yaml.safe_dump(m.config_map(data={"{{ key }}": "on"}))
    write_files(
        k8s.folder, {"roles/tenant/tasks/main.yml": yaml.safe_dump([task]), "roles/tenant/templates/route.j2": route}
    )
    uses = [{"key": "red"}, {"key": "blue"}]
    plays = {
        "roles": [{"roles": [{"role": "tenant", "vars": use} for use in uses]}],
        "parameters": [{"roles": [{"role": "tenant", **use} for use in uses]}],
        "plays": [{"vars": use, "roles": ["tenant"]} for use in uses],
    }.get(how, [{"tasks": [{how: {"name": "tenant"}, "vars": use} for use in uses]}])
    write_files(
        k8s.folder, {"site.yml": yaml.safe_dump([{"hosts": "all", "gather_facts": False, **play} for play in plays])}
    )
    assert [changed(ansible.finish(ansible.start("site.yml")).results) for _ in range(2)] == [2, 0]
    assert sorted(data(k8s)) == ["blue", "red"]


@pytest.mark.smoke
def test_files_of_one_name_keep_their_keys_also_when_one_runs_alone(k8s, ansible):
    def run(**keys):
        files = [
            k8s.write([m.config_map(data=dict.fromkeys(own, "on"))], f"{team}/app.j2") for team, own in keys.items()
        ]
        ansible.play([{MODULE: {"template": file, "namespace": k8s.name}} for file in files])
        return "".join(sorted(data(k8s)))

    assert [run(billing="ab", search="yz"), run(search="y"), run(billing="a", search="y")] == ["abyz", "aby", "ay"]


@pytest.mark.parametrize(("last", "expected"), [({"mode": "live"}, ["mode"]), ({"mode": "other"}, ["debug", "mode"])])
def test_only_an_item_that_repeats_an_earlier_one_in_part_revises_it(k8s, passes, last, expected):
    template = "kind: ConfigMap\nmetadata: {name: config}\ndata: {{ team | to_json }}"
    assert changed(passes("loop", template, teams=[{"mode": "live", "debug": "1"}, last, last])) == 2
    assert sorted(data(k8s)) == expected


@pytest.mark.parametrize(("control", "variable"), [({}, "item"), ({"loop_var": "{{ 'te' ~ 'am' }}"}, "team")])
def test_an_includes_loop_variable_may_be_unnamed_or_a_template(k8s, ansible, control, variable):
    options = {"definition": m.config_map(data=f"{{{{ {{{variable}[::-1]: 'on'}} }}}}"), "apply": True}
    write_files(k8s.folder, {"pass.yml": yaml.safe_dump([{MODULE: {**options, "namespace": k8s.name}}])})
    ansible.play([{"include_tasks": "pass.yml", "with_items": TEAMS, "loop_control": control}])
    assert len(data(k8s)) == len(TEAMS)


def test_an_item_that_repeats_an_earlier_one_in_part_is_another_pass_of_a_set(k8s, passes):
    results = passes("loop", [m.config_map("{{ team | length }}x")], teams=[{"a": 1, "b": 2}, {"a": 1}], **SHARED)
    assert len(refused(results)) == 1 and k8s.names("configmaps") == ["2x"]
