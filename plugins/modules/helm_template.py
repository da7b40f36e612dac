#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_template
short_description: Render a chart without a cluster
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.helm_template), and gives its results. Needs no Python package.
  - The task's host needs Helm 3 or 4. What is rendered is not masked.
author:
  - The k8s_template contributors (@k8s-template)
attributes:
  check_mode:
    description: Renders, and writes no file.
    support: full
  diff_mode:
    description: Shows no diff.
    support: none
  action:
    description: Runs on the task's host, which needs no Python.
    support: full
  async:
    description: Runs in the background.
    support: full
options:
  chart_ref:
    description: A folder or archive on the task's host, an OCI reference, a URL, or a name in a repository.
    type: path
    required: true
  release_name:
    description: The name of the release.
    type: str
    aliases: [name]
  release_namespace:
    description: The namespace of the release.
    type: str
  chart_repo_url:
    description: The repository in which O(chart_ref) is a name.
    type: str
  chart_version:
    description: The version to fetch. The newest, if not set.
    type: str
  release_values:
    description: Values, which beat those of O(values_files).
    type: dict
    default: {}
    aliases: [values]
  values_files:
    description: Files of values on the task's host, or URLs. Later ones win.
    type: list
    elements: str
    default: []
  set_values:
    description: Values in the syntax of helm's flag C(--set), which beat all others.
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
    description: Speak HTTP to the OCI registry.
    type: bool
    default: false
  show_only:
    description: Render only these templates.
    type: list
    elements: str
    default: []
  output_dir:
    description: Write the files into this folder. The task is changed only if one of them is.
    type: path
  dependency_update:
    description: Fetch missing dependencies into the chart's folder first, except in check mode.
    type: bool
    default: false
    aliases: [dep_up]
  include_crds:
    description: Include the chart's C(crds/).
    type: bool
    default: false
  disable_hook:
    description: Leave out hooks.
    type: bool
    default: false
  insecure_registry:
    description: Do not verify the certificate of the repository or registry.
    type: bool
    default: false
  binary_path:
    description: The helm program on the task's host. If not set, the one on the PATH.
    type: path
"""

EXAMPLES = r"""
- name: Render a chart
  k8s_template.core.helm_template:
    chart_ref: ./charts/redis
    release_name: cache
  register: rendered
"""

RETURN = r"""
stdout:
  description: The manifests, or with O(output_dir) the names of the files.
  type: str
  returned: success
stdout_lines:
  description: The lines of RV(stdout).
  type: list
  elements: str
  returned: success
stderr:
  description: What else helm has printed.
  type: str
  returned: success
command:
  description: The command, without the chart, its repository and its values.
  type: str
  returned: success
rc:
  description: Always 0.
  type: int
  returned: success
"""
