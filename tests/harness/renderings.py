"""Renders short texts through the module, with no cluster."""

from .playbooks import MODULE, write_files


def rendered(template, **options):
    return {MODULE: {"template": template, "state": "rendered", **options}}


def render_all(ansible, texts, variables=None, *flags, inventory="node1,", **options):
    """The result for each text, as the value of v in a document."""
    write_files(ansible.folder, {f"{number}.j2": f"kind: T\nv: {text}\n" for number, text in enumerate(texts)})
    tasks = [rendered(f"{number}.j2", **options) for number in range(len(texts))]
    return ansible.play(tasks, *flags, play={"vars": variables or {}, "hosts": "node1"}, inventory=inventory).results


def value(result):
    assert not result["failed"], result["msg"]
    return result["documents"][0]["v"]
