# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# The binary embeds this file, and takes names, aliases, types and defaults from it.

from __future__ import annotations

DOCUMENTATION = r"""
name: k8s
short_description: Read Kubernetes objects
version_added: 0.2.0
description:
  - Takes the options of the lookup C(kubernetes.core.k8s), and gives its results. Needs no Python package.
  - It runs on the control node. Secrets come back whole, and nothing that comes back is rendered again.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
options:
  cluster_info:
    description: V(version) gives the server's version, and V(api_groups) the names of its API groups.
    type: str
  kind:
    description: The kind. Plural, singular and short names work. One that the cluster does not serve is an error.
    type: str
  api_version:
    description: The API version. One without a group also finds a kind in any other group.
    type: str
    default: v1
  resource_name:
    description: The name of one object.
    type: str
  namespace:
    description: The namespace. Without it, all namespaces are listed.
    type: str
  label_selector:
    description: Requirements on labels, separated by commas.
    type: list
    elements: str
  field_selector:
    description: Requirements on fields, separated by commas.
    type: list
    elements: str
  resource_definition:
    description: A manifest, whose kind, API version, name and namespace override the other options.
    type: dict
  src:
    description: A manifest file, whose first document stands in for O(resource_definition).
    type: path
  include_uninitialized:
    description: Has no effect.
    type: bool
"""

EXAMPLES = r"""
- name: Show the server's version, and the names of some Pods
  ansible.builtin.debug:
    msg:
      - "{{ lookup('k8s_template.core.k8s', cluster_info='version').kubernetes.gitVersion }}"
      - "{{ query('k8s_template.core.k8s', kind='Pod', namespace='shop') | map(attribute='metadata.name') }}"
"""

RETURN = r"""
_list:
  description: The objects, as the server gives them. It is empty if there are none.
  type: list
  elements: dict
"""

from typing import Any

import yaml
from ansible.errors import AnsibleActionFail, AnsibleLookupError
from ansible.plugins.lookup import LookupBase
from ansible.utils.display import Display

from ..plugin_utils.runner import conversation
from ..plugin_utils.runner.progress import Progress


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **options: Any) -> list[Any]:
        if (src := options.pop("src", None)) and not options.get("resource_definition"):
            options["resource_definition"] = self._first_document(src, variables or {})
        progress = Progress(no_log=True, variables={})
        invocation = {"cache": progress.cache.for_binary()}
        start = {"module": "k8s", "arguments": options, "target": "this_process", "invocation": invocation}
        try:
            conversation.hold(start, progress)
        except AnsibleActionFail as error:
            raise AnsibleLookupError(error.message) from None
        if progress.result.get("failed"):
            raise AnsibleLookupError(progress.result["msg"])
        for warning in progress.result["warnings"]:
            Display().warning(warning)
        return list(progress.result["resources"])

    def _first_document(self, src: str, variables: dict[str, Any]) -> Any:
        path = self.find_file_in_search_path(variables, "files", src, ignore_missing=True) or src
        try:
            with open(path, "rb") as file:
                return next(filter(None, yaml.safe_load_all(file)), None)
        except OSError as error:
            raise AnsibleLookupError(f"src {src} cannot be read: {error.strerror}.") from None
        except yaml.YAMLError:
            # The parser's message quotes the file, which may be a Secret.
            raise AnsibleLookupError(f"src {src} is not valid YAML.") from None
