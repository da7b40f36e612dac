"""Compares task times with kubernetes.core.k8s and kubectl. docs/performance.md has the method and the figures.

Usage: run.py [compare] [scale] [growth] [variables] [hosts] [waits] [tasks] [role] [chart] [pods] [check]
"""

import itertools
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pods
import yaml

from harness import charts, kubelet, manifests, operator, tools
from harness.control_plane import ControlPlane, free_port
from harness.playbooks import INFO, LOOKUP, MODULE, Ansible, write_files

BINARY = tools.ROOT / f"dist/bin/linux-{platform.machine()}/k8s-template"
TEMPLATE = Path(__file__).with_name("app.yaml.j2").resolve()
RUNS = 3
ROUND_TRIP = 0.02
# Work, applications, through the relay, what changes, the round trips that cannot be avoided, our options.
# Those are one read, and then the writes.
ROWS = [
    ("3 unchanged, loopback", 1, False, None, 0, {}),
    ("300 unchanged, loopback", 100, False, None, 0, {}),
    ("300 unchanged, 20 ms", 100, True, None, 1, {}),
    ("300 with one change, 20 ms", 100, True, "one", 2, {}),
    ("300 created in order, 20 ms", 100, True, "all", 301, {}),
    ("300 created, concurrency: 16, 20 ms", 100, True, "all", 20, {"concurrency": 16}),
]
# Templates over 2,000 hosts, a list of 20,000 mappings, or Pods of 100 values each.
SHAPES = {
    "`hostvars[h].x` in a loop": "{% for h in groups.all %}{{ hostvars[h].x }}{% endfor %}",
    "`map('extract', hostvars, 'x')`": "{{ groups.all | map('extract', hostvars, 'x') | join }}",
    "`hostvars.items()`, with `get`": "{% for h, own in hostvars.items() %}{{ own.get('y', h) }}{% endfor %}",
    "A templated variable of each host": "{% for h in groups.all %}{{ hostvars[h].label }}{% endfor %}",
    "Such a variable with a lookup": "{% for h in groups.all %}{{ hostvars[h].home }}{% endfor %}",
    "`groupby`": "{% for team, members in rows | groupby('team') %}{{ team }}{{ members | length }}{% endfor %}",
    "A loop over the list": "{% for row in rows %}{{ row.name }}{% endfor %}",
    "`selectattr` and `map`": "{{ rows | selectattr('team', 'eq', 't1') | map(attribute='name') | join }}",
    "One item of it": "{{ rows[3].name }}",
    "One field of each of 1,000 Pods": "{{ found.pods | map(attribute='metadata.name') | join }}",
    "A filter that Ansible answers": "{{ rows | rekey_on_member('name') | length }}",
    "Such a filter in a loop of 1,000": "{% for row in rows[:1000] %}{{ row.name | wordcount }}{% endfor %}",
}


class Bench:
    def __init__(self, plane, relay_port):
        self.plane, self.folder = plane, plane.folder
        self.ansible = Ansible(self.folder, plane.kubeconfig, BINARY)
        self.ansible.environment["TMPDIR"] = str(self.folder)
        self.ansible.environment["ANSIBLE_ACTION_PLUGINS"] = str(Path(__file__).with_name("action_plugins"))
        self.numbers = itertools.count()
        write_files(self.folder, {"far": yaml.safe_dump(plane.config(server=f"https://127.0.0.1:{relay_port}"))})

    def namespace(self):
        name = f"n{next(self.numbers)}"
        self.plane.request("POST", "/api/v1/namespaces", manifests.namespace(name))
        return name

    def task(self, tool, namespace, apps, is_far=False, revision=0, **options):
        kubeconfig = str(self.folder / "far" if is_far else self.plane.kubeconfig)
        if tool == "kubectl":
            # It gets its file rendered beforehand, for free.
            file = self.folder / f"{apps}-{revision}.yaml"
            file.write_bytes(
                subprocess.check_output([BINARY, "render", TEMPLATE, f"-eapps={apps} revision={revision}"])
            )
            return {"command": f"kubectl apply --server-side --kubeconfig {kubeconfig} -n {namespace} -f {file}"}
        arguments = {"template": str(TEMPLATE), "namespace": namespace, "kubeconfig": kubeconfig, **options}
        return {tool: arguments, "vars": {"apps": apps, "revision": revision}}

    def play(self, tasks, *flags, **options):
        """Every task registers its result, as real tasks do."""
        return self.ansible.play([{**task, "register": "result"} for task in tasks], *flags, **options).results

    def median(self, tasks, **play):
        """The first task only prepares."""
        results = self.play(tasks, **play)
        assert not any(result["failed"] for result in results), results
        return statistics.median(result["seconds"] for result in results[1:])

    def compare(self, work, apps, is_far, change, round_trips, options):
        """The tools take turns, since a machine's speed can halve from one minute to the next."""
        rivals = [MODULE, "kubernetes.core.k8s", "kubectl"]
        homes = {tool: self.namespace() for tool in rivals}
        # For a creation, these only warm the tools' caches.
        first = [
            self.task(tool, homes[tool], 1 if change == "all" else apps, is_far and change == "all") for tool in rivals
        ]
        one_round = [*[MODULE] * (1 if change == "all" else RUNS), *rivals[1:]]
        turns = one_round * (RUNS if is_far else 3 * RUNS)
        tasks = []
        for number, tool in enumerate(turns, 1):
            where = self.namespace() if change == "all" else homes[tool]
            revision = number if change == "one" else 0
            tasks.append(self.task(tool, where, apps, is_far, revision, **(options if tool == MODULE else {})))
        results = self.play(first + tasks)[len(first) :]
        assert not any(result["failed"] for result in results), results
        ours, *peers = (
            statistics.median(result["seconds"] for turn, result in zip(turns, results, strict=True) if turn == tool)
            for tool in rivals
        )
        floor = self.median([{"debug": {}}] * (3 * RUNS + 1)) + round_trips * ROUND_TRIP
        cells = "".join(f" {seconds:.2f} s | {seconds / ours:.3g} |" for seconds in peers)
        print(f"| {work} | {floor:.2f} s | {ours:.3f} s |{cells}", flush=True)

    def growth(self):
        print("| Work | 600 | 6,000 | Times |\n|---|---|---|---|")
        loop = "{% for n in range(count) %}\n---\nDOCUMENT{% endfor %}"
        config = manifests.config_map("c{{ n }}", {"a": "{{ n }}-{{ revision }}"})
        secret = manifests.secret("s{{ n }}", stringData={"a": "password-{{ n }}", "b": None})
        for name, document in (("config", config), ("secret", secret)):
            write_files(self.folder, {f"{name}.j2": loop.replace("DOCUMENT", yaml.safe_dump(document))})
        dest = {"template": "config.j2", "state": "rendered", "dest": str(self.folder / "dest.yaml")}
        warned = {"template": "secret.j2", "namespace": "default", "label_selectors": ["none"]}
        for work, options in [("The diff for `dest`, all changed", dest), ("Secrets, each with a warning", warned)]:
            times = []
            for count in (600, 6000):
                tasks = [{MODULE: options, "vars": {"count": count, "revision": run}} for run in range(RUNS + 1)]
                # Ansible prints a diff after the task's end, so the whole play is timed.
                start = time.perf_counter()
                self.median([{**task, "diff": True} for task in tasks])
                times.append((time.perf_counter() - start) / len(tasks))
            print(f"| {work} | {times[0]:.2f} s | {times[1]:.2f} s | {times[1] / times[0]:.2g} |", flush=True)

    def check(self):
        print("| 3,000 objects | Rendered | Rendered and checked | Times |\n|---|---|---|---|")
        pair = [self.task(MODULE, "default", 1000, state="rendered", **more) for more in ({}, {"validate": {}})]
        results = self.play(pair * (3 * RUNS + 1))[2:]
        assert not any(result["failed"] for result in results), results
        rows = {"A task": [result["seconds"] for result in results], "The command line": []}
        for command in ["images", "check"] * (3 * RUNS):
            start = time.perf_counter()
            subprocess.run([BINARY, command, TEMPLATE, "-eapps=1000 revision=0"], check=True, capture_output=True)
            rows["The command line"].append(time.perf_counter() - start)
        for name, times in rows.items():
            plain, checked = (statistics.median(times[start::2]) for start in (0, 1))
            print(f"| {name} | {plain:.2f} s | {checked:.2f} s | {checked / plain:.2g} |", flush=True)

    def variables(self):
        print("| Template | Native | `renderer: ansible` | Ansible's `template` lookup |\n|---|---|---|---|")
        rows = [{"name": f"n{number}", "team": f"t{number % 50}", "port": number} for number in range(20_000)]
        container = {"name": "app", "env": [{"name": f"E{number}", "value": "x"} for number in range(30)]}
        pods = [{"metadata": {"name": f"p{number}"}, "spec": {"containers": [container]}} for number in range(1000)]
        hosts = """h[1:2000] x=1 label='a{{x}}' home="{{ lookup('env', 'HOME') }}" """
        write_files(self.folder, {"hosts": hosts, "rows.json": json.dumps({"rows": rows, "found": {"pods": pods}})})
        tasks = []
        for number, text in enumerate(SHAPES.values()):
            write_files(self.folder, {f"{number}.j2": f"kind: T\nv: x{text}\n"})
            options = {"template": f"{number}.j2", "state": "rendered"}
            # In turns, so that the machine's moods reach both alike.
            tasks += [{MODULE: {**options, "renderer": name}} for name in ("native", "ansible")] * (3 * RUNS)
            tasks += [{"debug": {"msg": f"{{{{ lookup('template', '{number}.j2') | length }}}}"}}] * RUNS
        results = self.play(tasks, "-e@rows.json", inventory="hosts", play={"hosts": "h1"})
        assert not any(result["failed"] for result in results), results
        seconds = iter(result["seconds"] for result in results)
        for shape in SHAPES:
            ours, lookup = (list(itertools.islice(seconds, count)) for count in (6 * RUNS, RUNS))
            cells = "".join(f" {statistics.median(times):.2f} s |" for times in (ours[::2], ours[1::2], lookup))
            print(f"| {shape} |{cells}", flush=True)

    def scale(self):
        print("| Objects | Created | Of that, the binary's CPU | Unchanged | In check mode | Peak memory | Requests |")
        print("|---|---|---|---|---|---|---|")
        for apps in (100, 3334):
            namespace = self.namespace()
            task = self.task(MODULE, namespace, apps)
            created = self.play([task])[0]["seconds"]
            unchanged, checked = (self.median([{**task, "check_mode": mode}] * (RUNS + 1)) for mode in (False, True))
            peaks, processor_times = zip(
                *(self.footprint(apps, where) for where in (self.namespace(), namespace)), strict=True
            )
            times = " | ".join(f"{seconds:.2f} s" for seconds in (created, processor_times[0], unchanged, checked))
            log = self.folder / f"{namespace}.log"
            self.play([{**task, "environment": {"K8S_TEMPLATE_LOG": str(log)}}])
            print(f"| {3 * apps} | {times} | {max(peaks):.0f} MB | {len(log.read_text().splitlines())} |", flush=True)

    def footprint(self, apps, namespace):
        """The binary's peak memory in MB, and its processor time."""
        command = [BINARY, "apply", TEMPLATE, f"-eapps={apps} revision=0", "-n", namespace, "-ojson"]
        process = subprocess.Popen(command, env=self.ansible.environment, stdout=subprocess.PIPE)
        # It now waits for us to read its result. The peak in wait4's figures would include this Python's.
        process.stdout.read(1)
        peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
        return peak * 1024 / 1e6, usage.ru_utime + usage.ru_stime

    def hosts(self):
        print("| Hosts in the inventory | k8s_template | An empty debug task |\n|---|---|---|")
        task = self.task(MODULE, self.namespace(), "{{ hostvars.h1.count }}")
        for count in (1, 5000):
            write_files(self.folder, {"hosts": f"h[1:{count}] count=1"})
            play = {"inventory": "hosts", "play": {"hosts": "h1"}}
            ours, floor = (self.median([timed] * (RUNS + 1), **play) for timed in (task, {"debug": {}}))
            print(f"| {count} | {ours:.3f} s | {floor:.3f} s |", flush=True)

    def waits(self):
        print("| Work | In order | concurrency: 16 | Share |\n|---|---|---|---|")
        self.plane.start_controllers()
        names = [f"app{number}" for number in range(20)]
        apps = [
            (manifests.config_map(name), manifests.deployment(name, {"minReadySeconds": 5}), manifests.service(name))
            for name in names
        ]
        times = []
        for concurrency in (1, 16):
            namespace = self.namespace()
            options = {"definition": list(itertools.chain(*apps)), "namespace": namespace, "wait": True}
            with kubelet.running(self.plane, namespace):
                (result,) = self.play([{MODULE: {**options, "concurrency": concurrency}}])
            assert not result["failed"], result
            times.append(result["seconds"])
        print(
            f"| 20 applications, each ready after 5 s | {times[0]:.1f} s | {times[1]:.1f} s | {times[1] / times[0]:.0%} |"
        )

    def tasks(self):
        print(
            "| Task | k8s_template | Times an empty debug task | kubernetes.core | times faster |\n|---|---|---|---|---|"
        )
        namespace = self.namespace()
        named = {"kind": "ConfigMap", "namespace": namespace}
        definition, of_item = (
            {"definition": manifests.config_map(name), "namespace": namespace}
            for name in ("config", "config{{ item }}")
        )
        rows = [
            ("One unchanged `definition`", MODULE, "k8s", definition, {}),
            ("One read by `k8s_info`", INFO, "k8s_info", {**named, "name": "config"}, {}),
            ("A loop of 100 unchanged definitions", MODULE, "k8s", of_item, {"loop": list(range(100))}),
        ]
        for work, module, peer, options, keywords in rows:
            # In turns, so that the machine's moods reach both alike.
            pair = [{module: options, **keywords}, {"debug": {}, **keywords}]
            results = self.play(pair * (RUNS + 1 if keywords else 21))[2:]
            assert not any(result["failed"] for result in results), results
            ours, floor = (statistics.median(result["seconds"] for result in results[start::2]) for start in (0, 1))
            theirs = self.median([{f"kubernetes.core.{peer}": options, **keywords}] * (2 if keywords else RUNS + 1))
            print(f"| {work} | {ours:.3f} s | {ours / floor:.2g} | {theirs:.2f} s | {theirs / ours:.3g} |", flush=True)

    def role(self):
        print("| A rerun of the role | Whole play | Times faster | Ansible's own share |\n|---|---|---|---|")
        operator.install_role(self.folder, BINARY)
        bare = shutil.copytree(self.folder / "roles/ours", self.folder / "roles/bare")
        shutil.copytree(Path(__file__).with_name("lookup_plugins"), bare / "lookup_plugins")
        for file in bare.glob("tasks/*"):
            file.write_text(re.sub(f"{MODULE}|{INFO}|{LOOKUP}", "no_call", file.read_text()))
        namespace, times = self.namespace(), {"theirs": [], "ours": [], "bare": []}
        # The two quick ones differ by little more than one run does from the next, so they get more turns.
        for role in ["theirs"] * (RUNS + 1) + ["ours", "bare"] * (3 * RUNS + 1):
            start = time.perf_counter()
            operator.reconcile(self.ansible, role, namespace)
            times[role].append(time.perf_counter() - start)
        theirs, ours, floor = (statistics.median(seconds[1:]) for seconds in times.values())
        for name, seconds in [("kubernetes.core", theirs), ("k8s_template", ours), ("No call to Kubernetes", floor)]:
            print(f"| {name} | {seconds:.2f} s | {theirs / seconds:.3g} | {floor / seconds:.0%} |")

    def chart(self):
        print("| A chart of 100 objects, 20 ms | k8s_template | kubernetes.core.helm | times | `helm` | times |")
        print("|---|---|---|---|---|---|")
        kinds = itertools.cycle([manifests.config_map, manifests.deployment, manifests.service])
        templates = {f"{number}.yaml": next(kinds)(f"app{number}") for number in range(100)}
        write_files(self.folder, charts.files("shop", templates))
        chart, far = str(self.folder / "shop"), str(self.folder / "far")

        def rivals(ours, theirs, plain):
            return [
                {MODULE: {"chart": {"ref": chart}, "namespace": ours, "kubeconfig": far}},
                {"kubernetes.core.helm": {"name": "shop", "chart_ref": chart, "namespace": theirs, "kubeconfig": far}},
                {"command": f"helm upgrade --install shop {chart} -n {plain} --kubeconfig {far}"},
            ]

        for major in (3, 4):
            path = {"PATH": f"{tools.helm(major).parent}{os.pathsep}{self.ansible.environment['PATH']}"}
            tasks = [task for _ in range(RUNS) for task in rivals(*(self.namespace() for _ in range(3)))]
            # kubernetes.core refuses Helm 4.
            tasks = [{"debug": {}} if major == 4 and "kubernetes.core.helm" in task else task for task in tasks]
            results = self.play(tasks * 2, env=path)
            assert not any(result["failed"] for result in results), results
            for work, part in [("First install", results[: len(tasks)]), ("Rerun", results[len(tasks) :])]:
                ours, *peers = (statistics.median(result["seconds"] for result in part[start::3]) for start in range(3))
                theirs, plain = (f"{seconds:.2f} s | {seconds / ours:.3g}" for seconds in peers)
                print(
                    f"| {work}, Helm {major} | {ours:.2f} s | {theirs if major == 3 else '|'} | {plain} |", flush=True
                )


def run(part, *arguments):
    """On a cluster of its own: the API server and the controllers slow down with all that earlier work has left."""
    with tempfile.TemporaryDirectory() as name, ControlPlane(Path(name)) as plane:
        # On a small machine the controllers would take their time from whatever is being measured.
        plane.stop("kube-controller-manager")
        port = free_port()
        relay = subprocess.Popen([sys.executable, Path(__file__).with_name("relay.py"), str(port), str(plane.port)])
        try:
            getattr(Bench(plane, port), part)(*arguments)
        finally:
            relay.terminate()


for part in sys.argv[1:] or (
    "compare",
    "tasks",
    "role",
    "chart",
    "pods",
    "variables",
    "check",
    "growth",
    "scale",
    "hosts",
    "waits",
):
    if part == "compare":
        print("| Work | Floor | k8s_template | kubernetes.core | times | kubectl | times |")
        print("|---|---|---|---|---|---|---|")
        for row in ROWS:
            run(part, *row)
    elif part == "pods":
        pods.run(BINARY, RUNS)
    else:
        run(part)
    print()
