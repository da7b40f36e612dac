#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_json_patch
short_description: Apply a JSON patch to an object
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_json_patch), and gives its results. Needs no Python package.
  - A patch whose answer is lost is never sent again, since it might be applied twice.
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
  patch:
    description: The operations, as in RFC 6902.
    type: list
    elements: dict
    required: true
  hidden_fields:
    description: Fields to omit from the result and the diff.
    type: list
    elements: str
    default: []
  show_secrets:
    description: Show the data of Secrets, and values from the Vault, in the result and the diff.
    type: bool
    default: false
  wait:
    description: Wait until the object is ready. If not set, the task waits only if it has O(wait_condition).
    type: bool
  wait_timeout:
    description: Seconds to wait.
    type: int
    default: 120
  wait_sleep:
    description: How many seconds lie between two reads of an object, for a user who may not watch it.
    type: int
    default: 5
  wait_condition:
    description: Wait for this condition in place of readiness.
    type: dict
    suboptions:
      type:
        description: The condition's type.
        type: str
      status:
        description: The condition's status, V(True), V(False) or V(Unknown).
        type: str
        default: "True"
      reason:
        description: The condition's reason.
        type: str
"""

EXAMPLES = r"""
- name: Change an image
  k8s_template.core.k8s_json_patch:
    api_version: apps/v1
    kind: Deployment
    namespace: shop
    name: web
    patch:
      - op: replace
        path: /spec/template/spec/containers/0/image
        value: shop/web:2
"""

RETURN = r"""
result:
  description: The object after the patch, without the data of a Secret.
  type: dict
  returned: success
duration:
  description: The seconds that the wait took.
  type: int
  returned: with O(wait)
diff:
  description: The object before and after, as YAML text.
  type: list
  elements: dict
  returned: in diff mode
causes:
  description: Why the object did not become ready.
  type: list
  elements: dict
  returned: when a wait failed and a cause was found
"""
