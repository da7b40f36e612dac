# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which templated variables may be rendered before anyone has asked for them.

Those give the same value each time, and run no lookup, show no warning and decrypt nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2 import nodes

from . import values

FILTERS = frozenset("d default first int join last length lower replace split string trim upper".split())
SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.Const, nodes.List, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.Concat, nodes.Add, nodes.Sub, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.Filter),
)
LONGEST_CHAIN = 4


def is_harmless(name: str, variables: Mapping[str, Any], depth: int = 0) -> bool:
    """variables are as they were written."""
    written = variables.get(name)
    if values.is_literal(written):
        return True
    names = _names_in(written) if isinstance(written, str) and depth < LONGEST_CHAIN else None
    return names is not None and all(is_harmless(other, variables, depth + 1) for other in names)


@functools.cache
def _names_in(template: str) -> frozenset[str] | None:
    """None if it does more than read and combine variables."""
    try:
        parts = list(jinja2.Environment().parse(template).find_all(nodes.Node))
    except jinja2.TemplateError:
        return None
    has_plain_filters = all(part.name in FILTERS for part in parts if isinstance(part, nodes.Filter))
    if "#jinja2:" in template or not has_plain_filters or not all(isinstance(part, SYNTAX) for part in parts):
        return None
    return frozenset(part.name for part in parts if isinstance(part, nodes.Name))
