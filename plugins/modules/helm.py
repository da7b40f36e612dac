#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: helm
short_description: Install, upgrade or remove a Helm release
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.helm), and gives its results. Needs no Python package.
  - It does what M(k8s_template.core.k8s_template) does with a chart, but as Helm would. It continues any release of
    that name, and deletes what the chart no longer has. The task's host needs Helm 3 or 4.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
  - k8s_template.core.helm_values
attributes:
  check_mode:
    description: Predicts every change.
    support: full
  diff_mode:
    description: Shows the change of each object.
    support: full
options:
  release_name:
    description: The name of the release.
    type: str
    required: true
    aliases: [name]
  release_namespace:
    description: The namespace of the release.
    type: str
    required: true
    aliases: [namespace]
  release_state:
    description: Whether the release should exist.
    type: str
    default: present
    choices: [present, absent]
    aliases: [state]
  chart_ref:
    description: A folder or archive on the task's host, an OCI reference, a URL, or a name in a repository.
    type: path
  chart_repo_url:
    description: The repository in which O(chart_ref) is a name.
    type: str
  chart_version:
    description: The version to fetch. The default is the newest.
    type: str
  reset_values:
    description: Use only the task's values. While this is true, no values are reused.
    type: bool
    default: true
  reuse_values:
    description:
      - With O(reset_values=false), lay the task's values over those of the release. The defaults are those of the new
        chart.
    type: bool
    default: false
  reset_then_reuse_values:
    description: The same as O(reuse_values).
    type: bool
    default: false
  dependency_update:
    description: Fetch the dependencies of a folder first, into a private copy.
    type: bool
    default: false
    aliases: [dep_up]
  create_namespace:
    description: Create the namespace if it is missing.
    type: bool
    default: false
  wait:
    description: Wait until every object is ready, or is gone.
    type: bool
    default: false
  timeout:
    description: How long to wait, also for each hook, such as V(90s) or V(10m). The default is five minutes.
    type: str
  wait_timeout:
    description: An older name for O(timeout).
    type: str
  atomic:
    description: Wait, and undo the task's changes if it fails.
    type: bool
    default: false
  disable_hook:
    description: Run no hooks.
    type: bool
    default: false
  skip_crds:
    description: Omit the chart's C(crds/).
    type: bool
    default: false
  skip_schema_validation:
    description: Do not check the values against the chart's schema.
    type: bool
    default: false
  take_ownership:
    description: Take objects that belong to somebody else.
    type: bool
    default: false
  history_max:
    description: How many revisions to keep, from 1 to 100.
    type: int
    default: 10
  insecure_skip_tls_verify:
    description: Do not verify the certificate of the repository or registry.
    type: bool
    default: false
    aliases: [skip_tls_certs_check]
  replace:
    description: The name of a release that was uninstalled is always free, whatever this says.
    type: bool
    default: false
  force:
    description: Only V(false) is supported.
    type: bool
    default: false
  purge:
    description: Only V(true) is supported.
    type: bool
    default: true
  post_renderer:
    description:
      - This is not supported. The option C(patches) of M(k8s_template.core.k8s_template) changes a chart's objects.
    type: str
  show_secrets:
    description: Show the data of Secrets, and values from the Vault, in the result and the diff.
    type: bool
    default: false
  binary_path:
    description: The helm program on the task's host. The default is the one on the PATH.
    type: path
  kubeconfig:
    description: A kubeconfig as a path or a mapping.
    type: raw
    aliases: [kubeconfig_path]
  context:
    description: The kubeconfig's context to use.
    type: str
    aliases: [kube_context]
"""

EXAMPLES = r"""
- name: Install a chart
  k8s_template.core.helm:
    name: cache
    namespace: shop
    chart_ref: ./charts/redis
    values:
      replicas: 2
    wait: true
"""

RETURN = r"""
status:
  description:
    - The C(name), C(namespace), C(revision), C(status), C(updated), C(chart), C(app_version) and C(values) of the
      release. Values that went into a Secret, or came from the Vault, are masked. It is null after a removal.
  type: dict
  returned: success
stdout:
  description: The release's name, revision and notes.
  type: str
  returned: success
stderr:
  description: Always empty.
  type: str
  returned: success
command:
  description: Always empty, since helm only renders.
  type: str
  returned: success
resources:
  description: What happened to each object, as in M(k8s_template.core.k8s_template).
  type: list
  elements: dict
  returned: always
"""
