#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_cp
short_description: Copy files to or from a container
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_cp), and gives its results. Needs no Python package.
  - It copies only what differs, in constant memory, and replaces a file only after its copy has been verified.
  - As with C(cp), a copy to a folder that exists goes inside of it. End the source with a slash to copy only what it
    holds, which gives the same result on every run.
  - The container needs C(stat) and C(md5sum). A copy to it also needs C(tar), C(mkdir), C(mv) and C(rm), and a copy
    from it needs C(cat) for a file or C(tar) for a folder.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Compares both sides, with commands that only read.
    support: full
  diff_mode:
    description: Shows no diff.
    support: none
options:
  namespace:
    description: The Pod's namespace.
    type: str
    required: true
  pod:
    description: The Pod's name.
    type: str
    required: true
  container:
    description: The container. It must be set if the Pod has several.
    type: str
  remote_path:
    description: The file or folder in the container. Nothing in it is expanded.
    type: str
    required: true
  local_path:
    description: The file or folder on the task's host. On a local connection, a source is searched as C(files/) are.
    type: path
  content:
    description:
      - Text to write to O(remote_path), in place of O(local_path). A new file gets the mode 0600, and one that exists
        keeps its mode and owner.
    type: str
  state:
    description: The direction of the copy.
    type: str
    default: to_pod
    choices: [to_pod, from_pod]
  no_preserve:
    description: Do not give what is copied to the container the owner and the exact mode that it has here.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Fetch a dump
  k8s_template.core.k8s_cp:
    namespace: shop
    pod: db-0
    remote_path: /tmp/shop.sql
    local_path: backups/shop.sql
    state: from_pod
"""

RETURN = r"""
result:
  description: A sentence that says what was copied.
  type: str
  returned: success
"""
