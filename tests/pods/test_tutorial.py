"""The tutorial, and then the pipeline that is built on its project, on a cluster whose Pods run."""

from harness import tools
from harness.control_plane import eventually
from harness.reader import Reader

FINISHED = tools.ROOT / "docs/examples/tutorial"


def project_files(folder):
    """Without those that only a reader can make."""
    files = [file for file in folder.rglob("*") if file.suffix in (".yml", ".j2") and file.name != "vault.yml"]
    return {file.relative_to(folder): file.read_text() for file in files}


def test_from_the_first_template_to_an_approved_deploy(k8s, ansible):
    def page():
        return k8s.plane.fetch(f"http://{k8s.get('services', 'web', 'shop')['spec']['clusterIP']}")

    reader = Reader(ansible, k8s.folder)
    reader.follow("docs/tutorial.md", until="## What next")
    assert project_files(reader.folder) == project_files(FINISHED)
    eventually(lambda: page() == "Hello")

    reader.follow("docs/review.md")
    eventually(lambda: page() == "Welcome")
    plans = "".join(file.read_text() for file in (reader.folder / "out").iterdir())
    assert "correct-horse" not in reader.output + plans

    reader.run("kubectl delete namespace shop --wait=false")
