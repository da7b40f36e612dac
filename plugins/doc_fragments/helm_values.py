# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it.

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  release_values:
    description: Values, which override those of O(values_files).
    type: dict
    default: {}
    aliases: [values]
  values_files:
    description: Files of values on the task's host, or URLs. Later files override earlier ones.
    type: list
    elements: str
    default: []
  set_values:
    description: Values in the syntax of helm's flag C(--set), which override all others.
    type: list
    elements: dict
    default: []
    suboptions:
      value:
        description: Assignments such as C(image.tag=2,replicas=3). Quotes in a V(raw) one are read as by a shell.
        type: str
        required: true
      value_type:
        description: Whether the values are read as by C(--set), C(--set-string), C(--set-json) or C(--set-file).
        type: str
        default: raw
        choices: [raw, string, json, file]
  update_repo_cache:
    description: Run C(helm repo update) first, except in check mode.
    type: bool
    default: false
  plain_http:
    description: Use HTTP and not HTTPS for the OCI registry.
    type: bool
    default: false
"""
