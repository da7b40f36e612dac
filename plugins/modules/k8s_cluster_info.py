#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_cluster_info
short_description: Read a cluster's version and APIs
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_cluster_info), and gives its results. Needs no Python package.
  - It returns no credential.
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
  invalidate_cache:
    description: The APIs are always read anew, whatever this says.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: See whether the cluster has Routes
  k8s_template.core.k8s_cluster_info:
  register: cluster
"""

RETURN = r"""
apis:
  description:
    - For each API version and kind, its C(name), C(singular_name), C(short_names) and C(categories), and whether it
      is C(namespaced) and C(preferred).
  type: dict
  returned: success
version:
  description: C(server.kubernetes) is the server's version, and C(client) that of this collection.
  type: dict
  returned: success
connection:
  description:
    - The C(host), C(proxy), C(verify_ssl), C(ssl_ca_cert), C(cert_file) and C(username). C(password) is always null.
  type: dict
  returned: success
"""
