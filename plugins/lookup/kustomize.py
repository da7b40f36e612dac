# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: kustomize
short_description: Build a kustomization
version_added: 0.3.0
description:
  - Takes the options of the lookup C(kubernetes.core.kustomize), and gives its result.
  - It runs C(kustomize), or else C(kubectl), on the control node. What comes back is never rendered again.
author:
  - The k8s_template contributors (@k8s-template)
options:
  dir:
    description: The folder or the git URL of the kustomization. It may also be given without its name.
    type: str
    default: .
  binary_path:
    description: The kustomize or kubectl program.
    type: str
  opt_dirs:
    description: Folders to search for the program, besides the PATH.
    type: list
    elements: str
    default: []
  enable_helm:
    description: Let the kustomization render Helm charts.
    type: bool
    default: false
  environment:
    description: More variables for the program, as a mapping or as C(NAME=value) words.
    type: raw
    default: {}
"""

EXAMPLES = r"""
- name: Apply an overlay
  k8s_template.core.k8s_template:
    definition: "{{ lookup('k8s_template.core.kustomize', dir='overlays/production') }}"
"""

RETURN = r"""
_list:
  description: The manifests, as one YAML text.
  type: list
  elements: str
"""

import os
import shutil
import subprocess
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.module_utils.common.validation import check_type_dict
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **options: Any) -> list[str]:
        self.set_options(direct=options)
        return [self._build(str(folder)) for folder in terms or [self.get_option("dir")]]

    def _build(self, folder: str) -> str:
        program = self._program()
        verb = "build" if "kustomize" in os.path.basename(program) else "kustomize"
        flags = ["--enable-helm"] if self.get_option("enable_helm") else []
        try:
            given = check_type_dict(self.get_option("environment") or {})
        except TypeError:
            raise AnsibleLookupError("The option 'environment' must be a mapping, or NAME=value words.") from None
        environment = {**os.environ, **{name: str(value) for name, value in given.items()}}
        try:
            done = subprocess.run(
                [program, verb, *flags, "--", folder], env=environment, capture_output=True, check=False
            )
        except OSError as error:
            raise AnsibleLookupError(f"{program} cannot be run: {error.strerror}.") from None
        if done.returncode:
            raise AnsibleLookupError(f"kustomize failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode()

    def _program(self) -> str:
        path = os.pathsep.join([*self.get_option("opt_dirs"), *os.get_exec_path()])
        found = (
            self.get_option("binary_path") or shutil.which("kustomize", path=path) or shutil.which("kubectl", path=path)
        )
        if not found:
            raise AnsibleLookupError("Neither kustomize nor kubectl is on the PATH. Install one, or set binary_path.")
        return str(found)
