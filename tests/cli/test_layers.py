"""Imports go one way: docs/architecture.md. Between the crates, cargo sees to that."""

import re

import pytest

from harness import tools

# A module may import only those that come before it.
ORDER = """
    engine/digest engine/failure engine/state engine/storage engine/frontend engine/manifest engine/release engine/history
    engine/schema engine/review engine/chart engine/source engine/plan engine/ledger engine/wait engine/execute engine/report modules
    frontend/ansible frontend/migrate frontend/cli
""".split()
SOURCE = tools.ROOT / "src"


def code_of(path):
    """Without the tests, which are the files of a module called tests, and such a module at the end of a file."""
    files = [file for file in [path.with_suffix(".rs"), *path.rglob("*.rs")] if file.exists()]
    files = [file for file in files if "tests" not in (file.stem, file.parent.name)]
    return "".join(file.read_text().split("#[cfg(test)]\nmod tests {")[0] for file in files)


def imports(module):
    """Names in an import with braces count as well as those in a plain path."""
    found = set()
    for group, one, several in re.findall(
        r"(crate(?:::engine|::frontend)?|super)::(?:(\w+)|\{([^}]*)\})", code_of(SOURCE / module)
    ):
        for name in [one, *re.findall(r"\w+", several)]:
            is_beside = group == "super" and not any((SOURCE / module).glob(f"**/{name}*"))
            folder = module.rpartition("/")[0] if is_beside else group.partition("::")[2]
            found.add(f"{folder}/{name}".lstrip("/"))
    return found & set(ORDER) - {module}


def test_every_module_has_its_place():
    assert {path.name for path in SOURCE.iterdir()} == {"main.rs", "engine", "frontend", "modules", "testing"}
    modules = {f"{top}/{path.stem}" for top in ("engine", "frontend") for path in (SOURCE / top).iterdir()}
    assert modules - {"engine/mod", "frontend/mod"} == set(ORDER) - {"modules"}


@pytest.mark.parametrize("module", ORDER)
def test_a_module_imports_only_those_before_it(module):
    assert imports(module) <= set(ORDER[: ORDER.index(module)])


def test_the_imports_are_found():
    assert {"engine/plan", "engine/wait", "engine/failure"} <= imports("engine/execute")
    assert {"modules", "frontend/ansible", "frontend/migrate"} <= imports("frontend/cli")


def test_what_is_known_of_objects_needs_no_client():
    assert set(re.findall(r"crate::(\w+|\{)", code_of(tools.ROOT / "crates/cluster/src/object"))) == {"object"}


def test_in_the_engine_only_execution_holds_the_writer_and_it_deletes_in_one_place():
    holders = [module for module in ORDER if re.search(r"\bWriter\b", code_of(SOURCE / module))]
    assert holders == ["engine/execute", "modules"]
    assert len(re.findall(r"writer\s*\.delete\(", code_of(SOURCE / "engine"))) == 1


def test_the_shared_python_imports_no_templating_and_patches_nothing():
    for file in (tools.ROOT / "plugins/plugin_utils/runner").glob("*.py"):
        assert not re.search(r"import.*templating|templating.*import|setattr", file.read_text()), file
