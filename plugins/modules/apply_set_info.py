#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: apply_set_info
short_description: See which sets are deployed, by whom, and their history
version_added: 0.3.0
description:
  - Reports the sets of M(k8s_template.core.k8s_template), each with its latest revision.
  - A listing reads none of their documents. No result holds a Secret's value.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Reads as in a real run.
    support: full
  diff_mode:
    description: Changes nothing.
    support: none
options:
  name:
    description: The name of one set, which then comes with its history and members. By default all sets are listed.
    type: str
  namespace:
    description: The namespace in which the sets are recorded. By default all namespaces are searched.
    type: str
"""

EXAMPLES = r"""
- name: Read the history of one set
  k8s_template.core.apply_set_info:
    name: shop
    namespace: shop
  register: found

- name: List the sets of all namespaces
  k8s_template.core.apply_set_info:
  register: found
"""

RETURN = r"""
sets:
  description: The sets, by namespace and name. For a set without a revision, all other keys are null.
  returned: success
  type: list
  elements: dict
  contains:
    name:
      description: The set's name.
      type: str
    namespace:
      description: The namespace in which it is recorded.
      type: str
    revision:
      description: The number of its latest revision.
      type: int
    status:
      description: V(deployed), V(failed), V(running) or V(interrupted). In C(history) also V(superseded).
      type: str
    time:
      description: When the run began, in UTC.
      type: str
      sample: "2026-03-14T09:26:53Z"
    user:
      description: Who ran it, as the API server knows them.
      type: str
    host:
      description: The inventory host. It is null for the command line.
      type: str
    commit:
      description: The git commit of the playbook, or null.
      type: str
    note:
      description: The task's note, or null.
      type: str
    chart:
      description: The chart's C(name), C(version) and C(app_version), or null.
      type: dict
    history:
      description: Each revision that is kept, with the keys above. The newest comes first.
      returned: with O(name)
      type: list
      elements: dict
    members:
      description:
        - The C(id) of each member, and whether it C(exists) and is C(ready). Both are null if you may not read it.
      returned: with O(name)
      type: list
      elements: dict
msg:
  description: What failed.
  returned: failure
  type: str
"""
