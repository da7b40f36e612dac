"""k8s_scale, k8s_json_patch, k8s_status and k8s_cluster_info, beside their namesakes where we have those."""

from harness import manifests as m
from harness.control_plane import MARKER, TOKENS
from harness.playbooks import both, needs_the_peer, ours, picked, theirs, write_files
from harness.sandbox import assert_no_leak
from harness.servers import Relay, after, steps


@needs_the_peer
def test_scale_gives_the_results_of_the_namesake(k8s, ansible):
    def outcome(result):
        entries = result.get("results", [result])
        counts = [(entry.get("result") or {}).get("spec", {}).get("replicas") for entry in entries]
        return result["failed"], result["changed"], counts, ["warning" in entry for entry in entries]

    outcomes = []
    for tool, name in [(ours, "a"), (theirs, "b")]:
        pair = [m.deployment(name), m.deployment(f"{name}2")]
        k8s.apply([{**one, "metadata": {**one["metadata"], "labels": {"of": name}}} for one in pair] + [m.job(name)])
        k8s.write(pair[:1], "files/first.yaml")
        cases = [
            {"name": name, "replicas": 2},
            {"name": name, "replicas": 2},
            {"name": name, "replicas": 3, "current_replicas": 1},
            {"name": name, "replicas": 3, "resource_version": "1"},
            {"label_selectors": [f"of={name}"], "replicas": 2},
            {"label_selectors": ["of=none"], "replicas": 2},
            {"src": "first.yaml", "replicas": 0, "current_replicas": 2},
            {"name": "none", "replicas": 1},
            {"api_version": "batch/v1", "kind": "Job", "name": name, "replicas": 4},
        ]
        where = {"api_version": "apps/v1", "kind": "Deployment", "namespace": k8s.name, "wait": False}
        outcomes.append(
            [outcome(result) for result in ansible.play([tool("k8s_scale", **where | case) for case in cases]).results]
        )
        assert k8s.get("jobs", name)["spec"]["parallelism"] == 4
    assert outcomes[0] == outcomes[1] and outcomes[0][4] == (False, True, [2, 2], [False, False])


def test_scale_of_a_custom_kind_in_check_mode_and_without_a_name(k8s, ansible):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    k8s.apply(
        [
            m.crd(k8s.group, subresources={"scale": scale}),
            m.widget(k8s.group, spec={"size": 1}),
            m.deployment(),
            m.service(),
        ]
    )
    widget = ours(
        "k8s_scale",
        api_version=f"{k8s.group}/v1",
        kind="Widget",
        namespace=k8s.name,
        name="widget",
        replicas=2,
        wait=False,
    )
    web = {"kind": "Deployment", "namespace": k8s.name, "replicas": 0}
    first, again, checked, *refused = ansible.play(
        [
            widget,
            widget,
            {**ours("k8s_scale", **web, name="web"), "check_mode": True, "diff": True},
            ours("k8s_scale", **web, name=""),
            ours("k8s_scale", kind="Deployment", replicas=0),
            ours("k8s_scale", **web | {"kind": "Service"}, name="web"),
        ]
    ).results
    assert (first["changed"], again["changed"], k8s.get("widgets", "widget")["spec"]) == (True, False, {"size": 2})
    assert "replicas: 0" in checked["diff"][0]["after"] and k8s.get("deployments", "web")["spec"]["replicas"] == 1
    assert all(
        words in result["msg"]
        for result, words in zip(refused, ["is empty", "'namespace'", "cannot be scaled"], strict=True)
    )


@needs_the_peer
def test_json_patch_gives_the_results_of_the_namesake(k8s, ansible):
    k8s.apply([m.config_map("a"), m.config_map("b")])
    add, test = {"op": "add", "path": "/data/x.y", "value": "2"}, {"op": "test", "path": "/data/a", "value": "9"}
    patches = [
        [add],
        [add],
        [add, test],
        [{"op": "remove", "path": "/data/none"}],
        [{"op": "move", "from": "/data/a", "path": "/data/b"}],
    ]
    mine, peers = (
        ansible.play(
            [tool("k8s_json_patch", kind="ConfigMap", namespace=k8s.name, name=name, patch=patch) for patch in patches]
        ).results
        for tool, name in [(ours, "a"), (theirs, "b")]
    )

    def outcome(result):
        return picked(result, "failed changed status"), result.get("result", {}).get("data")

    assert list(map(outcome, mine)) == list(map(outcome, peers)) and "operation 2 fails at /data/a" in mine[2]["msg"]
    assert k8s.get("configmaps", "a")["data"] == {"b": "1", "x.y": "2"}


def test_json_patch_masks_predicts_waits_and_is_never_sent_twice(k8s, ansible, proxy):
    k8s.apply([m.secret(stringData={"a": f"{MARKER}-old"}), m.deployment(args=["a"]), m.config_map()])
    write_files(k8s.folder, {"vault.yml": f"token: {MARKER}-vaulted"})
    ansible.vault("encrypt", "vault.yml")
    proxy.inject("^PATCH", steps(Relay.commit, Relay.reset))

    def patch(kind, name, path, value, **options):
        return ours(
            "k8s_json_patch",
            kind=kind,
            namespace=k8s.name,
            name=name,
            patch=[{"op": "add", "path": path, "value": value}],
            **options,
        )

    append = ("Deployment", "web", "/spec/template/spec/containers/0/args/-", "b")
    run = ansible.play(
        [
            patch("Secret", "secret", "/data/a", "{{ (plain ~ '-new') | b64encode }}"),
            patch("Secret", "secret", "/data/b", "{{ plain }} is no base64"),
            patch("ConfigMap", "config", "/data/url", "https://{{ token }}@db"),
            {**patch(*append), "check_mode": True},
            patch(*append, host=proxy.url),
            patch("Deployment", "web", "/spec/replicas", 2, wait=True, wait_timeout=2),
        ],
        "--diff",
        "-v",
        "-e@vault.yml",
        f"-eplain={MARKER}",
    )
    assert_no_leak(run.output)
    assert [(result["failed"], result["changed"]) for result in run.results] == [
        (False, True),
        (True, False),
        (False, True),
        (False, True),
        (True, True),
        (True, True),
    ]
    assert "may or may not" in run.results[4]["msg"] and "timed out" in run.results[5]["msg"]
    assert k8s.get("deployments", "web")["spec"]["template"]["spec"]["containers"][0]["args"] == ["a", "b"]


def test_status_is_merged_with_what_others_write_meanwhile(k8s, ansible, proxy):
    k8s.apply([m.crd(k8s.group, subresources={"status": {}}), m.widget(k8s.group), m.config_map()])
    ready, running = {"type": "Ready", "status": "True"}, {"type": "Running", "status": "False"}
    proxy.inject(
        "^PATCH .*/status", after(lambda: k8s.edit("widgets", "widget/status", {"status": {"conditions": [running]}}))
    )

    def status(**options):
        return ours(
            "k8s_status",
            **{"api_version": f"{k8s.group}/v1", "kind": "Widget", "namespace": k8s.name, "name": "widget", **options},
        )

    first, again, checked, replaced, same, wrong = ansible.play(
        [
            status(status={"a": 1}, conditions=[{**ready, "status": True}], host=proxy.url),
            status(conditions=[{**ready, "lastTransitionTime": "2026-01-01T00:00:00Z"}]),
            {**status(status={"a": 2}), "check_mode": True, "diff": True},
            status(status={"b": 1}, force=True),
            status(status={"b": 1}, replace=True),
            status(api_version="v1", kind="ConfigMap", name="config", status={"a": 1}),
        ]
    ).results
    assert first["result"]["status"] == {"a": 1, "conditions": [running, ready]}
    assert [result["changed"] for result in (first, again, checked, replaced, same)] == [True, False, True, True, False]
    assert "a: 2" in checked["diff"][0]["after"] and k8s.get("widgets", "widget")["status"] == {"b": 1}
    assert "no status subresource" in wrong["msg"]


@needs_the_peer
def test_cluster_info_is_that_of_the_namesake_without_credentials(k8s, ansible):
    login = {"username": "me", "password": f"{MARKER}-password", "api_key": TOKENS["admin"]}
    play = {"module_defaults": {"group/k8s_template.core.k8s": login}}
    mine, peers = ansible.play(both("k8s_cluster_info"), play=play, env={"TMPDIR": str(k8s.folder)}).results
    del peers["apis"]["v1"]["List"]  # The Python client makes this one up.
    assert all(mine["apis"][version] == peers["apis"][version] for version in ("v1", "apps/v1", "autoscaling/v1"))
    assert mine["version"]["server"] == peers["version"]["server"] and mine["connection"]["username"] == "me"
    assert picked(mine["connection"], "host verify_ssl password proxy") == picked(
        peers["connection"], "host verify_ssl password proxy"
    )
    assert MARKER not in str(mine) and TOKENS["admin"] not in str(mine)


def test_info_can_return_metadata_alone(k8s, ansible):
    k8s.apply([m.secret(stringData={"a": MARKER})])
    (found,) = ansible.play([ours("k8s_info", kind="Secret", namespace=k8s.name, metadata_only=True)]).results[0][
        "resources"
    ]
    assert (found["kind"], found["metadata"]["name"], len(found)) == ("PartialObjectMetadata", "secret", 3)
