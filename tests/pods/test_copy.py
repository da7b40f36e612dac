"""k8s_cp beside its namesake, against a real kubelet, with busybox's programs and with GNU's."""

import os
import random

import pytest

from harness.playbooks import ours, theirs, write_files

with_both_tars = pytest.mark.parametrize("pod", ["busybox", "gnu"], indirect=True)
LARGE = random.Random(1).randbytes(3_000_000)
ODD = {
    "-rf": "1",
    "a b/$(touch x);'\"*": "2",
    "line\nbreak": "3",
    "back\\slash": "4",
    "é" * 90: "5",
    "empty": "",
    "large": LARGE,
}


def tree(folder):
    def describe(path):
        return os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def shell(k8s, script):
    return k8s.kubectl("exec", "pod", "--", "sh", "-c", script)


def changes(run):
    assert not any(result["failed"] for result in run.results), run.output
    return [result["changed"] for result in run.results]


def test_files_land_where_the_namesake_puts_them(k8s, ansible, pod):
    write_files(k8s.folder, {"files/site/a": "1", "files/site/sub/b": "2", "files/one": "3", "back/in/x": ""})
    (k8s.folder / "files/one").chmod(0o750)
    shell(k8s, "mkdir -p /ours/in /theirs/in")
    for tool, top in [(ours, "ours"), (theirs, "theirs")]:
        sent = [("site", "new/deep"), ("site", "in"), ("one", "renamed"), ("one", "in")]
        tasks = [tool("k8s_cp", **pod, local_path=a, remote_path=f"/{top}/{b}", state="to_pod") for a, b in sent]
        tasks.append(tool("k8s_cp", **pod, content="text", remote_path=f"/{top}/text"))
        tasks.append(tool("k8s_cp", **pod, remote_path=f"/{top}/text", local_path=f"back/{top}", state="from_pod"))
        assert all(changes(ansible.play(tasks)))
    listing = "cd /{} && find . -type f | sort | xargs stat -c '%n %a %u %s'"
    assert shell(k8s, listing.format("ours")) == shell(k8s, listing.format("theirs"))

    # The namesake cannot fetch a folder with today's Python client.
    fetched = [("site", "new"), ("site", "in"), ("site/", "in")]
    ansible.play(
        [
            ours("k8s_cp", **pod, remote_path=f"/ours/in/{a}", local_path=f"back/{b}", state="from_pod")
            for a, b in fetched
        ]
    )
    expected = {
        f"{top}/{name}": text for top in ("new", "in/site", "in") for name, text in [("a", b"1"), ("sub/b", b"2")]
    }
    files = {name: content for name, content in tree(k8s.folder / "back").items() if content is not True}
    assert files == {**expected, "in/x": b"", "ours": b"text", "theirs": b"text"}


@with_both_tars
def test_odd_names_and_links_make_the_round_trip_and_only_a_difference_is_a_change(k8s, ansible, pod):
    source, back = k8s.folder / "source", k8s.folder / "back"
    write_files(source, ODD)
    (source / "link").symlink_to("a b")
    (source / "nothing").mkdir()
    send = ours("k8s_cp", **pod, local_path=f"{source}/", remote_path="/tmp/-to $HOME")
    fetch = ours("k8s_cp", **pod, local_path=str(back), remote_path="/tmp/-to $HOME/", state="from_pod")
    assert changes(ansible.play([send], "--check")) == [True] and shell(k8s, "ls -A /tmp") == ""
    assert (
        changes(ansible.play([send, send, {**fetch, "check_mode": True}])) == [True, False, True] and not back.exists()
    )
    assert changes(ansible.play([fetch, fetch])) == [True, False] and tree(back) == tree(source)

    write_files(source, {"line\nbreak": "9", "a b/new": "6"})
    shell(k8s, "cd /tmp/-to* && ln empty hard && ln -s /etc/passwd out && mkfifo pipe")
    run = ansible.play([send, fetch, send, fetch])
    assert changes(run) == [True, True, False, False] and tree(back) == {**tree(source), "hard": b""}
    assert "leads out of the folder" in run.stderr and shell(k8s, "find /tmp -name '.k8s*' -o -name x") == ""


def test_content_keeps_the_mode_and_owner_of_its_file(k8s, ansible, pod):
    shell(k8s, "echo old > /tmp/f && chmod 664 /tmp/f && chown 7:8 /tmp/f")
    tasks = [ours("k8s_cp", **pod, content=text, remote_path="tmp/f") for text in ("new", "new", "")]
    assert changes(ansible.play(tasks)) == [True, False, True]
    assert shell(k8s, "stat -c '%a %u %g %s' /tmp/f") == "664 7 8 0\n"


@with_both_tars
def test_a_copy_that_is_cut_replaces_nothing(k8s, ansible, pod, proxy):
    write_files(k8s.folder, {"large": LARGE, "good/large": "good"})
    shell(k8s, "echo good > /tmp/good; mkdir /tmp/dir; head -c 3000000 /dev/urandom > /tmp/dir/large")
    proxy.inject("command=(tar|cat)", lambda relay: relay.upgrade(limit=1_000_000), times=-1)
    copies = [
        ("large", "/tmp/good", "to_pod"),
        ("good/large", "/tmp/dir/large", "from_pod"),
        ("good", "/tmp/dir/", "from_pod"),
    ]
    tasks = [ours("k8s_cp", **pod, host=proxy.url, local_path=a, remote_path=b, state=state) for a, b, state in copies]
    assert [(result["failed"], result["changed"]) for result in ansible.play(tasks).results] == [(True, False)] * 3
    assert shell(k8s, "cat /tmp/good") == "good\n" and tree(k8s.folder / "good") == {"large": b"good"}


def test_a_program_that_is_missing_or_loses_data_is_named(k8s, ansible, pod):
    def fails(**options):
        (result,) = ansible.play([ours("k8s_cp", **pod, **options)]).results
        assert result["failed"] and not result["changed"]
        return result["msg"]

    write_files(k8s.folder, {"good": "good"})
    shell(k8s, "cd /bin; rm tar cat; seq 1000 > /tmp/f; echo '#!/bin/sh\nhead -c 9 $1' > cat; chmod +x cat")
    assert "lacks the program tar" in fails(content="a", remote_path="/tmp/f")
    assert "is not what the container has" in fails(local_path="good", remote_path="/tmp/f", state="from_pod")
    assert "does not exist" in fails(local_path="good", remote_path="/tmp/none", state="from_pod")
    shell(k8s, "cd /bin; echo '#!/bin/sh\nbusybox tar \"$@\" && echo >> $(echo $4.k8s*)/f' > tar; chmod +x tar")
    assert "is not what was sent" in fails(content="a", remote_path="/tmp/f")
    assert shell(k8s, "ls -A /tmp; wc -l < /tmp/f") == "f\n1000\n" and (k8s.folder / "good").read_text() == "good"


def test_a_server_that_cannot_close_the_input_of_a_command(k8s, ansible, pod, proxy):
    def as_kubernetes_1_29(relay):
        relay.headers.replace_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        relay.forward()

    proxy.inject("/exec", as_kubernetes_1_29, times=-1)
    write_files(k8s.folder, {"large": LARGE})
    task = ours("k8s_cp", **pod, host=proxy.url, local_path="large", remote_path="/tmp/$(id)/large")
    assert changes(ansible.play([task, task])) == [True, False] and proxy.count("command=sh") == 1


@with_both_tars
def test_a_log_that_grows_is_copied_and_a_new_file_obeys_the_umask(k8s, ansible, pod):
    grow = "while :; do echo line >> /tmp/logs/app; done"
    shell(k8s, f"mkdir /tmp/logs; seq 500000 > /tmp/logs/app; timeout 15 sh -c '{grow}' > /dev/null 2>&1 &")
    copies = [("/tmp/logs/app", "file"), ("/tmp/logs/", "folder")]
    assert (
        changes(
            ansible.play(
                [ours("k8s_cp", **pod, remote_path=a, local_path=b, state="from_pod") for a, b in copies], umask=0o077
            )
        )
        == [True] * 2
    )
    for copy in (k8s.folder / "file", k8s.folder / "folder/app"):
        assert "\n500000\n" in copy.read_text() and copy.stat().st_mode & 0o777 == 0o600
