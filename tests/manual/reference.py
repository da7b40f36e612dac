"""Writes docs/reference from the documentation in the plugins and the role. `make reference` runs it."""

import ast
import re

import yaml

from harness import tools

FOLDER = tools.ROOT / "docs/reference"
NOTICE = "<!-- `make reference` writes this page from {}. -->"
CONNECTION = "k8s_template.core.connection"
SORTS = {"modules": "Modules", "lookup": "Lookups", "callback": "Callbacks"}
TYPES = {"str": "string", "int": "integer", "bool": "boolean", "dict": "mapping", "raw": "any"}


def texts_in(path):
    """The strings that a plugin assigns to DOCUMENTATION, EXAMPLES and RETURN."""
    assignments = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Assign)]
    constants = [node for node in assignments if isinstance(node.value, ast.Constant)]
    return {ast.unparse(node.targets[0]): node.value.value for node in constants}


def fragment(name):
    path = tools.ROOT / f"plugins/doc_fragments/{name.rpartition('.')[2]}.py"
    return yaml.safe_load(texts_in(path)["DOCUMENTATION"])


def prose(description):
    """Ansible's markup as Markdown."""

    def code(found):
        letters, text = found.groups()
        return f"`{text.partition('#')[0] if letters == 'P' else text.replace('=', ': ') if letters == 'O' else text}`"

    paragraphs = [description] if isinstance(description, str) else description
    return [re.sub(r"\b(C|O|V|RV|E|M|P)\(([^)]*)\)", code, paragraph) for paragraph in paragraphs]


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [heads, *rows]]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def type_of(entry):
    name = TYPES.get(entry.get("type", "str"), entry.get("type"))
    return f"list of {TYPES.get(entry['elements'], entry['elements'])}s" if "elements" in entry else name


def literal(value):
    return f"`{yaml.safe_dump(value).removesuffix('...' + chr(10)).strip()}`"


def keys_of(option):
    return option.get("suboptions") or option.get("options")


def option_row(name, option):
    sentences = prose(option["description"])
    choices = option.get("choices", [])
    if isinstance(choices, dict):
        sentences += [f"<br>`{choice}`: {' '.join(prose(meaning))}" for choice, meaning in choices.items()]
    elif choices:
        sentences.append(f"The choices are {', '.join(map(literal, choices))}.")
    if "aliases" in option:
        sentences.append(f"It is also called {' or '.join(map(literal, option['aliases']))}.")
    sentences += [f"The variable `{variable['name']}` sets it." for variable in option.get("env", [])]
    sentences += [
        f"So does `{it['key']}` in the section `{it['section']}` of ansible.cfg." for it in option.get("ini", [])
    ]
    has_default = option.get("default") not in (None, "", [], {})
    default = "required" if option.get("required") else literal(option["default"]) if has_default else ""
    return [f"`{name}`", type_of(option), default, " ".join(sentences)]


def options(entries, parent=""):
    """A table of the options, and then one for each option that has keys of its own."""
    parts = [
        table(
            ["Key" if parent else "Option", "Type", "Default", "Meaning"], [option_row(*it) for it in entries.items()]
        )
    ]
    for name, option in entries.items():
        if keys_of(option):
            parts += [f"### {parent}{name}", *options(keys_of(option), f"{parent}{name}.")]
    return parts


def groups(documentation, entries):
    """The options under the comments `# Group: TITLE` that come before them."""
    grouped, title = {}, "Options"
    for group, name in re.findall(
        r"^  (?:# Group: (.*)|(\w+):$)", documentation.partition("\noptions:")[2], re.MULTILINE
    ):
        title = group or title
        if name in entries:
            grouped.setdefault(title, {})[name] = entries[name]
    return grouped


def result_rows(entries, parent=""):
    for name, entry in entries.items():
        yield [
            f"`{parent}{name}`",
            type_of(entry),
            " ".join(prose(entry.get("returned", ""))),
            " ".join(prose(entry["description"])),
        ]
        yield from result_rows(entry.get("contains", {}), f"{parent}{name}{'[]' if entry['type'] == 'list' else ''}.")


def plugin_page(path):
    texts = texts_in(path)
    about = yaml.safe_load(texts["DOCUMENTATION"])
    grouped, attributes = groups(texts["DOCUMENTATION"], about["options"]), about.get("attributes", {})
    fragments = about.get("extends_documentation_fragment", [])
    for shared in (fragment(name) for name in fragments if name != CONNECTION):
        if shared["options"]:
            grouped["Options"] |= shared["options"]
        attributes |= shared.get("attributes", {})

    parts = [
        f"# k8s_template.core.{path.stem}",
        NOTICE.format(path.relative_to(tools.ROOT)),
        f"{about['short_description']}.",
    ]
    parts += prose(about["description"]) + prose(about.get("notes", [])) + prose(about.get("requirements", []))
    if CONNECTION in fragments:
        parts.append("It also takes [the options for connecting](connection.md).")
    for title, entries in grouped.items():
        parts += [f"## {title}", *options(entries)]
    if attributes:
        rows = [[f"`{name}`", it["support"], " ".join(prose(it["description"]))] for name, it in attributes.items()]
        parts += ["## Attributes", table(["Attribute", "Support", "Meaning"], rows)]
    if results := yaml.safe_load(texts.get("RETURN", "")):
        parts += ["## Results", table(["Key", "Type", "Returned", "Meaning"], result_rows(results))]
    if "EXAMPLES" in texts:
        parts += ["## Examples", f"```yaml{texts['EXAMPLES']}```"]
    return about["short_description"], parts


def role_page(path):
    about = yaml.safe_load(path.read_text())["argument_specs"]["main"]
    name = path.parents[1].name
    parts = [
        f"# The role k8s_template.core.{name}",
        NOTICE.format(path.relative_to(tools.ROOT)),
        *prose(about["description"]),
    ]
    parts += [f"[Its README](../../roles/{name}/README.md) has an example.", "## Variables", *options(about["options"])]
    return about["short_description"], parts


def connection_page():
    about = fragment(CONNECTION)
    parts = ["# The options for connecting", NOTICE.format("plugins/doc_fragments/connection.py")]
    parts += ["Every module that connects to a cluster takes these. [Connecting](../connecting.md) is the guide."]
    return [*parts, *prose(about["notes"]), "## Options", *options(about["options"])]


def pages():
    """The text of each file."""
    made = {"connection.md": connection_page()}
    index = ["# Reference", NOTICE.format("the plugins and roles")]
    index.append("`ansible-doc` shows the same texts. The modules share [the options for connecting](connection.md).")
    for sort, title in SORTS.items():
        rows = []
        for path in sorted(
            (tools.ROOT / "plugins" / sort).glob("*.py"), key=lambda it: (it.stem != "k8s_template", it)
        ):
            file = f"{path.stem}.md" if sort == "modules" else f"{sort}_{path.stem}.md"
            summary, made[file] = plugin_page(path)
            rows.append([f"[{path.stem}]({file})", summary])
        index += [f"## {title}", table(["Name", "Purpose"], rows)]
    rows = []
    for path in sorted(tools.ROOT.glob("roles/*/meta/argument_specs.yml")):
        file = f"role_{path.parents[1].name}.md"
        summary, made[file] = role_page(path)
        rows.append([f"[{path.parents[1].name}]({file})", summary])
    made["README.md"] = [*index, "## Roles", table(["Name", "Purpose"], rows)]
    return {file: "\n\n".join(parts) + "\n" for file, parts in made.items()}


if __name__ == "__main__":
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file, text in pages().items():
        (FOLDER / file).write_text(text)
