"""The module k8s_info, and the lookup."""

import base64
import gzip
import time

import pytest

from harness import manifests as m
from harness.control_plane import MARKER, eventually
from harness.playbooks import INFO, LOOKUP, MODULE, write_files
from harness.servers import status


def read(k8s, kind, **options):
    return {INFO: {"kind": kind, "namespace": k8s.name, **options}}


def names(result):
    return [resource["metadata"]["name"] for resource in result["resources"]]


@pytest.mark.smoke
def test_secrets_come_whole_and_no_text_is_rendered_again(k8s, ansible):
    text = "{{ lookup('pipe', 'touch rendered') }}"
    k8s.create("secrets", m.secret(stringData={"a": MARKER}))
    k8s.create("configmaps", m.config_map(data={"a": text}))
    lookup = f"lookup('{LOOKUP}', kind='cm', namespace='{k8s.name}', resource_name='config')"
    write_files(k8s.folder, {"copy.j2": "kind: ConfigMap\nmetadata: {name: '{{ name }}'}\ndata: {{ data | to_json }}"})
    sources = {"looked-up": f"{{{{ {lookup}.data }}}}", "registered": "{{ found.resources[0].data }}"}
    copies = [
        {
            MODULE: {"template": "copy.j2", "namespace": k8s.name, "renderer": renderer},
            "vars": {"name": name, "data": data},
        }
        for name, data in sources.items()
        for renderer in ("auto", "ansible")
    ]
    tasks = [{**read(k8s, "Secret"), "check_mode": True}, {**read(k8s, "cm", name="config"), "register": "found"}]
    secrets, _, *copied = ansible.play([*tasks, *copies]).results
    assert base64.b64decode(secrets["resources"][0]["data"]["a"]).decode() == MARKER and not secrets["changed"]
    assert [result["changed"] for result in copied] == [True, False] * 2 and not (k8s.folder / "rendered").exists()
    assert [k8s.get("configmaps", name)["data"]["a"] for name in sources] == [text] * 2


def test_a_long_list_comes_in_pages(k8s, ansible, proxy):
    for number in range(520):
        k8s.create("secrets", m.secret(f"s{number}"))
    (result,) = ansible.play([read(k8s, "secrets", host=proxy.url)]).results
    assert len(set(names(result))) == 520 and proxy.count("/secrets") == 2


def test_a_failure_is_never_taken_for_absence(k8s, ansible, proxy):
    proxy.inject("^GET /apis/apps/v1$", status(500, "InternalError"), times=-1)
    limited = k8s.limit(["list"], ["pods"])
    tasks = [
        read(k8s, "Secret", **limited),
        read(k8s, "Secret", host="https://127.0.0.1:1"),
        read(k8s, "Secret", wait_until="a =="),
        read(k8s, "Secret", wait_until="true", wait_timeout=1),
        read(k8s, "Secert", wait_until="true"),
        read(k8s, "Pod", field_selectors="status.phaze=Running", wait_until="true"),
        read(k8s, "ReplicaSet", host=proxy.url),
    ]
    results = ansible.play(tasks).results
    for result, words in zip(
        results,
        ["forbidden", "cannot connect", "not valid", "no Secret matched", "mean Secret", "phaze", "InternalError"],
        strict=True,
    ):
        assert result["failed"] and words in result["msg"] and "resources" not in result
    assert results[0]["status"] == 403


@pytest.mark.parametrize("which", [{"name": "late"}, {"label_selectors": ["a=b"]}])
def test_a_wait_watches_for_a_match_and_then_for_its_state(k8s, ansible, proxy, which):
    task = read(k8s, "ConfigMap", host=proxy.url, wait_until="data.a == '2'", wait_sleep=600, **which)
    process = ansible.start(ansible.write([task]))
    eventually(lambda: proxy.count("watch=true"))
    k8s.create("configmaps", m.config_map("late", labels={"a": "b"}))
    eventually(lambda: proxy.count("watch=true") > 1)
    k8s.edit("configmaps", "late", {"data": {"a": "2"}})
    (late,) = ansible.finish(process).results[0]["resources"]
    assert late["data"] == {"a": "2"} and late["metadata"]["managedFields"] and len(proxy.requests) < 12


def test_a_wait_polls_where_it_may_not_watch(k8s, ansible, proxy):
    task = read(k8s, "Secret", host=proxy.url, wait=True, wait_sleep=1, **k8s.limit(["list"], ["secrets"]))
    process = ansible.start(ansible.write([task]))
    eventually(lambda: proxy.count("watch=true"))
    time.sleep(0.5)
    k8s.create("secrets", m.secret())
    assert names(ansible.finish(process).results[0]) == ["secret"] and proxy.count("watch=true") == 1


def test_a_failed_wait_has_causes_and_a_match_that_goes_is_left_out(k8s, ansible, proxy, kubelet):
    k8s.apply([m.deployment(image="missing"), m.pod("going", "missing"), m.pod("staying")])
    tasks = [
        read(k8s, "Deployment", wait=True, wait_timeout=2),
        read(k8s, "Deployment", wait_fail_if="status.replicas == 1"),
        read(k8s, "Pod", wait=True, label_selectors=["!app"], host=proxy.url),
    ]
    before, process = proxy.count("watch=true"), ansible.start(ansible.write(tasks))
    eventually(lambda: proxy.count("watch=true") > before)
    k8s.delete("pods", "going")
    stuck, refused, pods = ansible.finish(process).results
    assert (
        stuck["causes"][0]["reason"] == "ImagePullBackOff" and names(stuck) == ["web"] and "timed out" in stuck["msg"]
    )
    assert "wait_fail_if is true" in refused["msg"] and names(pods) == ["staying"]


def test_later_matches_are_judged_as_they_are_by_then(k8s, ansible, proxy):
    k8s.apply([m.secret("a"), *(m.secret(name, labels={"ok": "yes"}) for name in "bc")])
    task = read(k8s, "Secret", host=proxy.url, wait_until="metadata.labels.ok == 'yes'")
    process = ansible.start(ansible.write([task]))
    eventually(lambda: proxy.count("watch=true"))
    k8s.delete("secrets", "c")
    time.sleep(0.6)
    k8s.edit("secrets", "a", {"metadata": {"labels": {"ok": "yes"}}})
    assert names(ansible.finish(process).results[0]) == ["a", "b"]


def test_a_match_that_keeps_vanishing_ends_the_wait_in_time(k8s, ansible, proxy):
    k8s.create("secrets", m.secret())
    proxy.inject("^GET .*/secrets/secret|watch", status(404, "NotFound"), times=-1)
    (result,) = ansible.play([read(k8s, "Secret", host=proxy.url, wait_until="false", wait_timeout=1)]).results
    assert "was deleted" in result["msg"] and len(proxy.requests) < 30


def test_retries_notice_that_a_kind_has_gone(k8s, ansible, proxy):
    k8s.apply([m.crd(k8s.group)])
    task = read(k8s, "Widget", api_version=f"{k8s.group}/v1", host=proxy.url)
    process = ansible.start(
        ansible.write([{**task, "register": "r", "until": "not r.api_found", "retries": 20, "delay": 1}])
    )
    eventually(lambda: proxy.count("/widgets"))
    k8s.delete("customresourcedefinitions", f"widgets.{k8s.group}")
    assert not ansible.finish(process).results[0]["failed"]


def test_a_vaulted_kubeconfig_is_found_as_a_file(k8s, ansible):
    ansible.vault("encrypt", k8s.write([k8s.plane.config()], "files/config"))
    run = ansible.play([read(k8s, "sa", kubeconfig="config")], "-vvv", env={"KUBECONFIG": None})
    assert names(run.results[0]) == ["default"] and MARKER not in run.output


def test_a_condition_is_not_met_by_a_kind_that_has_none(k8s, ansible):
    k8s.create("secrets", m.secret())
    (result,) = ansible.play([read(k8s, "Secret", wait=True, wait_timeout=1, wait_condition={"type": "Ready"})]).results
    assert result["failed"] and "waiting for Ready=True" in result["msg"]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_page_that_is_too_large_is_read_in_smaller_ones(k8s, ansible, proxy, is_compressed):
    def too_large(relay):
        if is_compressed:
            return relay.answer(200, gzip.compress(bytes(257 << 20), 1), [("Content-Encoding", "gzip")])
        relay.send_response(200)
        relay.send_header("Content-Length", 257 << 20)
        relay.end_headers()

    k8s.apply([m.config_map(f"c{number}", labels={"ours": "yes"}) for number in range(60)], concurrency=8)
    proxy.requests.clear()
    proxy.inject("limit=500", too_large, times=-1)
    query = {"kind": "ConfigMap", "namespace": k8s.name, "label_selectors": "ours", "host": proxy.url}
    (listed,) = ansible.play([{INFO: query}]).results
    assert len(listed["resources"]) == 60
    assert proxy.count("limit=500") == 1

    proxy.inject("limit=", too_large, times=-1)
    (refused,) = ansible.play([{INFO: query}]).results
    assert "larger than the limit of 256 MiB" in refused["msg"]
    assert "connection" not in refused["msg"]


def test_a_name_that_would_lead_to_another_path_finds_nothing(k8s, ansible, proxy):
    task = {INFO: {"kind": "ConfigMap", "namespace": k8s.name, "name": "{{ item }}", "host": proxy.url}}
    (result,) = ansible.play([{**task, "loop": [".", "..", "a/b"]}]).results
    assert [item["resources"] for item in result["results"]] == [[]] * 3
    assert proxy.count("configmaps") == 0
