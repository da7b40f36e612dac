#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: helm_repository
short_description: Add or remove a Helm repository
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.helm_repository), and gives its results. Needs no Python package.
  - The task's host needs Helm 3 or 4. A login that differs from the stored one replaces it.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Compares with what helm has stored.
    support: full
  diff_mode:
    description: Shows no diff.
    support: none
options:
  repo_name:
    description: The name of the repository.
    type: str
    required: true
    aliases: [name]
  repo_url:
    description: Its URL.
    type: str
    aliases: [url]
  repo_state:
    description: Whether helm should know the repository.
    type: str
    default: present
    choices: [present, absent]
    aliases: [state]
  repo_username:
    description: The user for the repository.
    type: str
    aliases: [username]
  repo_password:
    description: That user's password. It is never among the arguments of a program.
    type: str
    aliases: [password]
  pass_credentials:
    description: Send the login to every host that the repository's index names.
    type: bool
    default: false
  force_update:
    description: Replace a repository of this name that has another URL, and fetch its index again.
    type: bool
    default: false
    aliases: [force]
  insecure_skip_tls_verify:
    description: Do not verify the repository's certificate.
    type: bool
    default: false
    aliases: [skip_tls_certs_check]
  binary_path:
    description: The helm program on the task's host. The default is the one on the PATH.
    type: path
  kubeconfig:
    description: No cluster is contacted. This is accepted so that C(module_defaults) can serve all Helm modules.
    type: raw
    aliases: [kubeconfig_path]
  context:
    description: It is accepted and has no effect, like O(kubeconfig).
    type: str
    aliases: [kube_context]
  host:
    description: It is accepted and has no effect, like O(kubeconfig).
    type: str
  api_key:
    description: It is accepted and has no effect, like O(kubeconfig).
    type: str
  ca_cert:
    description: It is accepted and has no effect, like O(kubeconfig).
    type: path
    aliases: [ssl_ca_cert]
  validate_certs:
    description: It is accepted and has no effect, like O(kubeconfig).
    type: bool
    aliases: [verify_ssl]
"""

EXAMPLES = r"""
- name: Add a repository
  k8s_template.core.helm_repository:
    name: shop
    url: https://charts.example.com
"""

RETURN = r"""
repo_name:
  description: The name of the repository.
  type: str
  returned: success
repo_url:
  description: Its URL.
  type: str
  returned: success
stdout:
  description: What helm has printed.
  type: str
  returned: success
stderr:
  description: What else helm has printed.
  type: str
  returned: success
command:
  description: The command that was run, if any.
  type: str
  returned: success
"""
