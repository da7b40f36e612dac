#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_drain
short_description: Drain, cordon or uncordon a node
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_drain), and gives its results. Needs no Python package.
  - It evicts all Pods side by side, and names a disruption budget that forbids an eviction. If a Pod needs one of
    O(delete_options) that is not set, nothing is changed.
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
    description: Shows whether the node takes Pods, and the Pods that go.
    support: full
options:
  name:
    description: The node's name.
    type: str
    required: true
  state:
    description:
      - V(cordon) keeps new Pods off the node, V(drain) also evicts those on it, and V(uncordon) lets it take Pods
        again.
    type: str
    default: drain
    choices: [cordon, drain, uncordon]
  pod_selectors:
    description: Evict only Pods whose labels meet these requirements.
    type: list
    elements: str
    default: []
    aliases: [label_selectors]
  delete_options:
    description: How Pods are removed.
    type: dict
    default: {}
    suboptions:
      force:
        description: Also remove Pods that no controller will bring back.
        type: bool
        default: false
      ignore_daemonsets:
        description: Go on although Pods of a DaemonSet stay.
        type: bool
        default: false
      delete_emptydir_data:
        description: Also remove Pods with an C(emptyDir) volume, whose data is lost.
        type: bool
        default: false
      disable_eviction:
        description: Delete the Pods, whatever their disruption budgets say.
        type: bool
        default: false
      terminate_grace_period:
        description: The seconds that a Pod gets to end. By default, and with 0, the Pod's own setting counts.
        type: int
      wait_timeout:
        description:
          - Seconds to wait for disruption budgets and for the Pods to be gone, after which the task fails. V(0) waits
            for ever. If not set, each eviction is asked for once, and nothing is waited for.
        type: int
      wait_sleep:
        description: Seconds between attempts at an eviction.
        type: int
        default: 5
"""

EXAMPLES = r"""
- name: Drain a node before its reboot
  k8s_template.core.k8s_drain:
    name: "{{ inventory_hostname }}"
    delete_options:
      ignore_daemonsets: true
      wait_timeout: 600
  delegate_to: localhost
"""

RETURN = r"""
result:
  description: Sentences that say what was done.
  type: str
  returned: success
diff:
  description: The change, as text.
  type: list
  elements: dict
  returned: in diff mode
"""
