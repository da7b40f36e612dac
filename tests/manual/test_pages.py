"""The manual is current, its links lead somewhere, and its commands do what it says."""

import re
import shutil

import pytest
import yaml

from harness import tools
from harness.reader import BLOCK, Reader
from manual import reference

PAGES = sorted(page for place in ("*.md", "docs/**/*.md", "roles/*/*.md") for page in tools.ROOT.glob(place))


def headings(page):
    return re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)


def test_the_reference_is_current():
    written = {page.name: page.read_text() for page in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "Run `make reference`."


def test_the_reference_has_every_option_of_the_main_module():
    declared = yaml.safe_load(reference.texts_in(tools.ROOT / "plugins/modules/k8s_template.py")["DOCUMENTATION"])
    page = (reference.FOLDER / "k8s_template.md").read_text()
    assert [name for name in declared["options"] if f"\n| `{name}` |" not in page] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            anchors = (
                (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings(target) if anchor)
                if target.is_file()
                else ()
            )
            if not target.exists() or anchor and anchor not in anchors:
                broken.append(f"{page.relative_to(tools.ROOT)}: {path}#{anchor}")
    assert broken == []


def test_troubleshooting_is_in_order_and_quotes_real_messages():
    files = [
        file for place in ("src/**/*.rs", "crates/*/src/**/*.rs", "plugins/**/*.py") for file in tools.ROOT.glob(place)
    ]
    # A long message is broken over lines, in Rust with a backslash, and in Python into several strings.
    sources = re.sub(r'\\\n\s*|"\n\s*f?"', "", "".join(file.read_text() for file in files))
    messages = [heading.strip("`") for heading in headings(tools.ROOT / "docs/troubleshooting.md") if "`" in heading]
    assert len(messages) > 20 and messages == sorted(messages, key=lambda message: re.findall(r"\w+", message.lower()))
    # In check mode, the word "took" gives way to "would take".
    parts = [part.strip() for message in messages for part in message.removeprefix("took").split("…")]
    assert [part for part in parts if part not in sources] == []


@pytest.mark.smoke
def test_the_readme(k8s, ansible):
    assert Reader(ansible, k8s.folder).follow("README.md") == 1
    assert k8s.get("configmaps", "green", "default")["data"] == {"greeting": "Hello"}


def test_checking(offline):
    assert Reader(offline, offline.folder).follow("docs/checking.md") == 1


def test_the_examples(k8s, ansible):
    examples = shutil.copytree(tools.ROOT / "docs/examples", k8s.folder / "examples")
    reader, before = Reader(ansible, examples), sorted(examples.rglob("*"))
    assert reader.follow("docs/examples/README.md") == len(list(examples.glob("*/playbook.yml"))) + 1
    reader.run("ansible-playbook addons/playbook.yml", ["ok: [localhost]"])
    assert sorted(examples.rglob("*")) == before

    def images(name, namespace):
        spec = k8s.get("deployments", name, namespace)["spec"]["template"]["spec"]
        return sorted(container["image"] for container in spec.get("initContainers", []) + spec["containers"])

    assert images("exporter", "addons") == ["registry.k8s.io/kube-state-metrics/kube-state-metrics:v2.13.0"]
    assert k8s.list("configmaps", "addons")[0]["data"] == {"CLUSTER_NAME": "staging"}
    assert images("widget-controller-manager", "widget-system") == [
        "registry.internal/gcr/kubebuilder/kube-rbac-proxy:v0.16.0",
        "registry.internal/hub/library/busybox:1.36",
        "registry.internal/other/example/widget-controller:v1.4.2",
    ]
    controller = k8s.get("deployments", "widget-controller-manager", "widget-system")
    assert controller["spec"]["template"]["spec"]["imagePullSecrets"] == [{"name": "registry-internal"}]
