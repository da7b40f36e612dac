#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_scale
short_description: Set the number of replicas
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_scale), and gives its results. Needs no Python package.
  - It scales any kind that has the subresource C(scale). For a Job it sets C(parallelism), and does not wait.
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
  replicas:
    description: The number of replicas.
    type: int
    required: true
  api_version:
    description: The API version. One without a group also finds a kind in any other group.
    type: str
    default: v1
    aliases: [api, version]
  kind:
    description: The kind. Plural, singular and short names work.
    type: str
  name:
    description:
      - The name of one object. Without it, all objects of the kind in O(namespace) that match O(label_selectors) are
        scaled.
    type: str
  namespace:
    description: The namespace. With O(name), that of the kubeconfig's context is the default.
    type: str
  label_selectors:
    description: Requirements on labels, all of which must hold.
    type: list
    elements: str
    default: []
  resource_definition:
    description: A manifest, whose kind, API version, name and namespace override the other options.
    type: raw
    aliases: [definition, inline]
  src:
    description: A manifest file on the task's host, whose first document stands in for O(resource_definition).
    type: path
  current_replicas:
    description: Scale only an object that has this many replicas.
    type: int
  resource_version:
    description: Scale only an object that has this C(resourceVersion).
    type: str
  continue_on_error:
    description: After one object has failed, try the others, and then fail the task.
    type: bool
    default: false
  wait:
    description: Wait until each object that was scaled is ready.
    type: bool
    default: true
  wait_timeout:
    description: Seconds to wait for all of them.
    type: int
    default: 20
  wait_sleep:
    description: How many seconds lie between two reads of an object, for a user who may not watch it.
    type: int
    default: 5
"""

EXAMPLES = r"""
- name: Stop the workers
  k8s_template.core.k8s_scale:
    api_version: apps/v1
    kind: Deployment
    namespace: shop
    name: worker
    replicas: 0
"""

RETURN = r"""
result:
  description: The object. It is empty if nothing matched, or if RV(warning) is set.
  type: dict
  returned: unless several objects matched
results:
  description: The result for each object.
  type: list
  elements: dict
  returned: when several objects matched
warning:
  description: Why O(current_replicas) or O(resource_version) has kept the object from being scaled.
  type: str
  returned: in that case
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
