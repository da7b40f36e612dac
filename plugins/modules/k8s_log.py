#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_log
short_description: Read a container's log
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_log), and gives its results. Needs no Python package.
  - Of a workload's Pods, it reads the first that runs or has succeeded, or else the last that has failed. For a
    CronJob, that is a Pod of its newest Job.
  - The log is not masked. Use C(no_log) to keep it out of logs.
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
    description: Shows no diff.
    support: none
options:
  api_version:
    description: The API version. One without a group also finds a kind in any other group.
    type: str
    default: v1
    aliases: [api, version]
  kind:
    description: The kind. Plural, singular and short names work.
    type: str
    default: Pod
  name:
    description: The name of the Pod or workload.
    type: str
  namespace:
    description: The namespace. The default is that of the kubeconfig's context.
    type: str
  label_selectors:
    description: Requirements on the labels of a Pod, in place of O(name).
    type: list
    elements: str
    default: []
  container:
    description: The container. It must be set if the Pod has several, unless O(all_containers) is.
    type: str
  all_containers:
    description: Join the logs of all containers, in the order of their names. Init containers are omitted.
    type: bool
    default: false
  since_seconds:
    description: Read only what is newer than this many seconds.
    type: int
  tail_lines:
    description: Read only this many lines from the end.
    type: int
  previous:
    description: Read the log of the container's previous run.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read what a migration has printed
  k8s_template.core.k8s_log:
    api_version: batch/v1
    kind: Job
    namespace: shop
    name: migrate
  register: migration
"""

RETURN = r"""
log:
  description: The log.
  type: str
  returned: success
log_lines:
  description: The log, split at each line break. It ends in an empty string if the log ends in one.
  type: list
  elements: str
  returned: success
"""
