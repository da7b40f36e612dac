#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_status
short_description: Set the status of an object
version_added: 0.3.0
description:
  - Takes the options of C(operator_sdk.util.k8s_status), and gives its results. Needs no Python package.
  - It is meant for the role of an operator. If somebody else changes the object meanwhile, it reads it again.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Asks the server for a dry run.
    support: full
  diff_mode:
    description: Shows the change.
    support: full
options:
  api_version:
    description: The API version. One without a group also finds a kind in any other group.
    type: str
    default: v1
    aliases: [api, version]
  kind:
    description: The kind. Plural, singular and short names work.
    type: str
    required: true
  name:
    description: The name of the object.
    type: str
    required: true
  namespace:
    description: The namespace. The default is that of the kubeconfig's context.
    type: str
  status:
    description: Fields to merge into the status. A null removes its field.
    type: dict
    default: {}
  conditions:
    description:
      - Conditions to merge into the status by their type. One of which only C(lastTransitionTime) differs is not
        written.
    type: list
    elements: dict
    default: []
    suboptions:
      type:
        description: The condition's type.
        type: str
        required: true
      status:
        description: The condition's status, V(True), V(False) or V(Unknown).
        type: raw
        required: true
      reason:
        description: The reason, as one word in CamelCase.
        type: str
      message:
        description: A sentence for people.
        type: str
      lastHeartbeatTime:
        description: When the condition was last checked, as in RFC 3339.
        type: str
      lastTransitionTime:
        description: When the condition last changed, as in RFC 3339.
        type: str
  replace:
    description: Replace the whole status, in place of merging into it.
    type: bool
    default: false
    aliases: [force]
  replace_lists:
    description:
      - Count a list as changed unless it is exactly the same. Otherwise it is enough that the live list has every
        item.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Record the last backup
  k8s_template.core.k8s_status:
    api_version: shop.example.com/v1
    kind: Shop
    namespace: "{{ ansible_operator_meta.namespace }}"
    name: "{{ ansible_operator_meta.name }}"
    conditions:
      - type: BackedUp
        status: "True"
        reason: DumpCopied
"""

RETURN = r"""
result:
  description: The object.
  type: dict
  returned: success
diff:
  description: The object before and after, as YAML text.
  type: list
  elements: dict
  returned: in diff mode
"""
