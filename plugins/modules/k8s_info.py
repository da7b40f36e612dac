#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_info
short_description: Read Kubernetes objects, and wait for them
version_added: 0.2.0
description:
  - Takes the options of C(kubernetes.core.k8s_info), and gives its results. Needs no Python package.
  - Secrets come back whole. Use C(no_log) or O(hidden_fields) to keep them out of logs.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Reads and waits as in a real run.
    support: full
  diff_mode:
    description: Changes nothing.
    support: none
options:
  kind:
    description: The kind. Plural, singular and short names work.
    type: str
    required: true
  api_version:
    description: The API version. One without a group also finds a kind in any other group.
    type: str
    default: v1
    aliases: [api, version]
  name:
    description: The name of one object. With it, selectors do not count, and a namespaced kind needs O(namespace).
    type: str
  namespace:
    description: The namespace. Without it, all namespaces are listed.
    type: str
  label_selectors:
    description: Requirements on labels, all of which must hold.
    type: list
    elements: str
    default: []
  field_selectors:
    description: Requirements on fields, such as V(status.phase=Running), all of which must hold.
    type: list
    elements: str
    default: []
  hidden_fields:
    description: Fields to omit from RV(resources), such as V(metadata.managedFields).
    type: list
    elements: str
  metadata_only:
    description: Return only the metadata of each object, as a C(PartialObjectMetadata).
    type: bool
    default: false
    version_added: 0.3.0
  wait:
    description:
      - Wait until something matches. If nothing does, the task succeeds with no resources and a warning.
      - Then wait until each Deployment, DaemonSet, StatefulSet, Pod or ClusterOperator is ready. Other kinds need
        only exist.
      - If not set, the task waits only if it has O(fail_fast), O(wait_condition), O(wait_until) or O(wait_fail_if).
    type: bool
  wait_timeout:
    description: Seconds to wait for a match, and then for each of them.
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
  wait_until:
    description:
      - Wait until this Jinja expression is true of each match. It implies O(wait), and fails if nothing matches.
      - Write it without braces, as in C(status.readyReplicas >= 2). It sees only the object.
    type: str
  wait_fail_if:
    description: Fail once this expression is true. Without O(wait_until), it waits for the kind's readiness.
    type: str
  fail_fast:
    description: Wait, and fail once a Pod is stuck, as it keeps crashing or misses its image or config.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: List the running Pods of an application
  k8s_template.core.k8s_info:
    kind: Pod
    namespace: shop
    label_selectors: [app=web]
    field_selectors: [status.phase=Running]
  register: pods

- name: Wait for a Service's address, in place of an until loop
  k8s_template.core.k8s_info:
    kind: Service
    namespace: shop
    name: web
    wait_until: status.loadBalancer.ingress | length > 0
  register: service
"""

RETURN = r"""
resources:
  description: The objects, as the server gives them. After a failed wait, those up to the one that is not ready.
  returned: success, or a failed wait for an object
  type: list
  elements: dict
api_found:
  description: Whether the cluster serves the kind.
  returned: with RV(resources)
  type: bool
msg:
  description: What failed, or which kind is not served.
  returned: failure, or when RV(api_found) is false
  type: str
status:
  description: The HTTP status of a refusal.
  returned: when the server refused
  type: int
reason:
  description: The server's reason for a refusal.
  returned: when the server refused
  type: str
causes:
  description: Why an object did not become ready. Each has C(pod), C(container), C(reason), C(message) and C(log).
  returned: when a wait failed and a cause was found
  type: list
  elements: dict
"""
