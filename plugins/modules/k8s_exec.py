#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it. The work is done by the action
# plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_exec
short_description: Run a command in a container
version_added: 0.3.0
description:
  - Takes the options of C(kubernetes.core.k8s_exec), and gives its results. Needs no Python package.
  - The task fails if the exit code is not 0, or if the connection ends before the command does.
  - The output is not masked. Use C(no_log) to keep it out of logs.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
  - k8s_template.core.on_the_host
attributes:
  check_mode:
    description: Skips the task. Set the keyword C(check_mode) to false for a command that only reads.
    support: none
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
    description: The container. The default is the Pod's first one.
    type: str
  command:
    description:
      - The command. It is split into words at spaces, with quotes and backslashes as in a shell, but no shell runs
        it.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Dump a database
  k8s_template.core.k8s_exec:
    namespace: shop
    pod: db-0
    command: sh -c 'pg_dump shop > /tmp/shop.sql'
"""

RETURN = r"""
rc:
  description: The exit code.
  type: int
  returned: when the command has ended
return_code:
  description: The same as RV(rc).
  type: int
  returned: when the command has ended
stdout:
  description: The standard output, up to 256 MiB. More than that fails the task.
  type: str
  returned: always
stdout_lines:
  description: The lines of RV(stdout).
  type: list
  elements: str
  returned: always
stderr:
  description: The standard error.
  type: str
  returned: always
stderr_lines:
  description: The lines of RV(stderr).
  type: list
  elements: str
  returned: always
"""
