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
extends_documentation_fragment:
  - k8s_template.core.on_the_host
  - k8s_template.core.helm_values
attributes:
  check_mode:
    description: Renders, and writes no file.
    support: full
  diff_mode:
    description: Shows no diff.
    support: none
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
    description: The version to fetch. The default is the newest.
    type: str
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
    description: Omit the hooks.
    type: bool
    default: false
  insecure_registry:
    description: Do not verify the certificate of the repository or registry.
    type: bool
    default: false
  binary_path:
    description: The helm program on the task's host. The default is the one on the PATH.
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
