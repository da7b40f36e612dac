"""Seeded random values, expressions and statements for the differential test."""

import random

# fmt: off
WORDS = [
    "", " ", "a", "Ab", "web-1", "it's", 'say "hi"', "a: b", "a #b", "- x", "yes", "y", "null", "~", "0644", "1e3",
    "22:22", "1_0", " 42 ", "3.9", "-0", "2030-01-02", "é☃", "😀 x", "ß İ", "tab\there", "one\ntwo\n", "x \ny",
    "a\r\nb", "\x01\x7f", "\xa0\x85", "back\\slash", "a,b,,c", "/etc/app/", "v1.10.2", "1.2-rc1", "%s", "<&>", "@a",
    "word " * 25, "x" * 130, "aGk=", '{"a": [1, 2.0]}', "k: [on, 010]", "!", "=", "---", "a\n\n b", "?", "[a]",
]
NUMBERS = [0, 1, -1, 2, 3, 7, -7, 80, 2**62, 0.0, 0.5, 2.5, -2.675, 1e16, 1.5e-7, 123456.789]
PATTERNS = [
    r"\d+", r"(\w+)-(\d)", r"^a", r"b$", r"[a-c]*", r"(.)(.)?", r"\s+", r"x*", r"(?i)AB", r"a|", r"(?P<n>o)",
    r"[^\w.]", r"\.", r"^(.*)$", r"(?<=a).", r"w{1,2}", r"[\w-]+?", r"\bw", r"[[:a]", r"(a)|(b)", r".*?", r"{a}",
]
FILTERS = [
    *"string upper lower capitalize title trim quote basename dirname int float bool abs round length list first last".split(),
    *"reverse join sort unique min max sum flatten dict2items dictsort items to_json to_nice_json tojson b64encode".split(),
    *"b64decode sha1 md5 from_json from_yaml from_yaml_all regex_escape split indent select reject type_debug".split(),
    *["to_yaml", "to_nice_yaml"] * 5,
    "to_nice_yaml(indent=2, width=30)", "to_yaml(default_flow_style=true)", "to_nice_yaml(sort_keys=false)",
    "to_json(indent=2, ensure_ascii=false)", "to_json(sort_keys=true)", "indent(2, true)", "indent(3, blank=true)",
    "truncate(9)", "truncate(9, true, '', 0)", "round(1)", "round(0, 'ceil')", "round(2, 'floor')", "hash('sha256')",
    "default(X)", "default(X, true)", "ternary(X, X)", "replace(X, X)", "join(X)", "combine(X)", "zip(X)", "product(X)",
    "combine(X, recursive=true, list_merge='append_rp')", "sort(reverse=true)", "sort(attribute='a')", "trim('a ')",
    "map('string')", "map(attribute='a')", "map(attribute='a', default=1)", "select('string')", "reject('eq', X)",
    "selectattr('a', 'defined')", "split(',', 1)", "format(X)", "dict2items | items2dict", "flatten(1)", "int(5)",
    *["regex_replace(P, '<\\\\g<0>>')", "regex_replace(P, '\\\\1')", "regex_search(P)", "regex_findall(P)"] * 2,
    "regex_replace(P, '-', multiline=true)", "extract(X)", "mandatory", "safe",
    "batch(2)", "batch(3, X)", "batch(X)", "slice(2)", "slice(3, fill_with=X)", "slice(0)",
]
TESTS = [
    *"defined undefined none string number integer float boolean mapping sequence iterable true even truthy any all".split(),
    "in X", "eq X", "gt(X)", "contains(X)", "match(P)", "search(P)", "version(X, '<')", "divisibleby 2", "sameas false",
]
METHODS = [
    "split()", "rsplit('-', 1)", "strip()", "splitlines()", "startswith(X)", "find('a')", "count('')", "zfill(5)",
    "partition(':')", "isdigit()", "join(X)", "format(X, X)", "items()", "keys()", "values()", "get('a')", "index(X)",
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
SHAPES = [
    "X[0]", "X[-1]", "X.a", "X['b']", "X[1:]", "X[::-2]", "X[:-1]", "[X, X]", "(X, X)", "{'k': X}", "not X", "-X",
    "X if X else X", "X if X", "'%s|%5s' % (X, X)", "'%03d %.2f' % (X, X)", "'{}-{:03d}'.format(X, X)", "X < X < X",
    "-X | abs", "-2 ** 2 + X", "not X is defined", "not X in X", "X is not none and X", "X ~ X * 2", "X ~ 1 + 2", "X.0",
]
STATEMENTS = [
    "{{ X }}",
    " text ",
    "\n",
    "  \n  ",
    "{# note #}",
    "{{ v }}{{ w | default('-') }}",
    "{% set v = X %}",
    "{% set w = v %}",
    "{% if X %}B{% elif v %}B{% else %}B{% endif %}",
    "{% for v in [1, 2] %}B{{ loop.index }}{% endfor %}",
    "{% for w in [0, 1, 2] if w %}B{% else %}B{% endfor %}",
    "{% with v = X, w = v %}B{% endwith %}",
    "{% set w %}B{% endset %}",
    "{% filter string | upper %}B{% endfilter %}",
    "{% macro m(w=v) %}B{% endmacro %}{{ m() }}{{ m(X) }}",
    "{% macro c() %}({{ caller() }}){% endmacro %}{% call c() %}B{% endcall %}",
    "{% raw %}\n {{ x }} \n  {% endraw %}",
    "{% include 'part.j2' %}",
]
# fmt: on
PART = "{{ v }}{% set v = 'inner' %}\n"


class Generator(random.Random):
    def value(self, depth=2):
        kind = self.randrange(8 if depth else 5)
        if kind < 5:
            return self.choice([WORDS, WORDS, WORDS, NUMBERS, [True, False, None]][kind])
        items = [self.value(depth - 1) for _ in range(self.randrange(4))]
        if kind == 5:
            return items or self.sample(WORDS, 3)
        return {self.choice(["a", "b", self.choice(WORDS)]): item for item in items}

    def variables(self):
        return {"v": "outer", **{f"x{number}": self.value() for number in range(150)}}

    def expression(self, depth=2):
        if not depth or self.random() < 0.15:
            return self.choice([f"x{self.randrange(150)}"] * 12 + ["gone", "2", "'a'", "[3, 1]", "range(3)"])
        shape = self.choice(
            [f"X | {self.choice(FILTERS)}"] * 6
            + [f"X {self.choice(OPERATORS)} X", f"X {self.choice(OPERATORS[:2])} X {self.choice(OPERATORS[5:])} X"]
            + [f"X is {self.choice(TESTS)}", f"X.{self.choice(METHODS)}", self.choice(SHAPES)]
        )
        # Without parentheses, the two parsers must agree on precedence.
        form = self.choice(["({})", "({})", "{}"])
        parts = {
            "X": lambda: form.format(self.expression(self.randrange(depth))),
            "P": lambda: repr(self.choice(PATTERNS)),
        }
        return "".join(parts[c]() if c in parts else c for c in shape)

    def body(self, depth=2):
        choices = STATEMENTS if depth else [statement for statement in STATEMENTS if "B" not in statement]
        text = "".join(self.choice(choices) for _ in range(self.randint(1, 4)))
        text = "".join(piece + self.choice(["%}", "%}", "%}\n", "-%}"]) for piece in text.split("%}"))
        text = text[: text.rindex("%}")].removesuffix("-")
        text = "".join(piece + self.choice(["{%", "{%", "  {%", "{%-"]) for piece in text.split("{%"))
        text = text[: text.rindex("{%")]
        parts = {"X": lambda: self.choice(["1", "0", "'s'", "v", "none", "[v]"]), "B": lambda: self.body(depth - 1)}
        return "".join(parts[c]() if c in parts else c for c in text)
