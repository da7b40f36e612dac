"""Data flows one way: docs/architecture.md."""

import re

from harness import tools

# A module may import only those that come before it.
ORDER = """
    limits backoff coerce suggest json random shutdown atomic_file text yaml environment net object secrets cluster
    failure state manifest render host chart source plan ledger wait execute report dest modules ansible migrate cli
""".split()


def code_of(module):
    files = [tools.ROOT / f"src/{module}.rs", *(tools.ROOT / "src" / module).rglob("*.rs")]
    return "".join(
        file.read_text().split("#[cfg(test)]")[0] for file in files if file.exists() and file.stem != "tests"
    )


def imports(module):
    named = re.findall(r"crate::(?:(\w+)|\{([^}]*)\})", code_of(module))
    return {name for one, several in named for name in [one, *re.findall(r"\w+", several)] if name in ORDER} - {module}


def test_modules_import_only_those_before_them():
    modules = {path.stem for path in (tools.ROOT / "src").iterdir()} - {"lib", "main", "testing"}
    assert modules == set(ORDER)
    for place, module in enumerate(ORDER):
        assert imports(module) <= set(ORDER[:place]), module
    assert imports("object") <= {"json", "yaml"}


def test_only_the_executor_holds_the_writer_and_it_deletes_in_one_place():
    assert [module for module in ORDER if re.search(r"\bWriter\b", code_of(module))] == [
        "cluster",
        "execute",
        "modules",
    ]
    assert len(re.findall(r"writer\s*\.delete\(", code_of("execute"))) == 1
