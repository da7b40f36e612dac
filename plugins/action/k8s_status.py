# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Ansible needs an action plugin of each module's name."""

from __future__ import annotations

from ..plugin_utils.runner.action import ModuleAction
from ..plugin_utils.templating.answers import TemplateAnswers


class ActionModule(ModuleAction):
    MODULE = "k8s_status"
    # It knows which values came from the Vault.
    ANSWERS = TemplateAnswers
