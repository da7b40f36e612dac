---
# What the tasks derive from the user's variables. Applications are named by their positions in manifests_apps, so that
# no application's variables are printed as a loop item.
manifests_positions: "{{ range(manifests_apps | length) | list }}"
manifests_names: "{{ manifests_apps | map(attribute='name') | map('string') | list }}"
manifests_only_names: >-
  {{ (manifests_only.split(',') if manifests_only is string else manifests_only) | map('string') | map('trim') | list }}
manifests_picked: >-
  {{ manifests_positions | zip(manifests_names) | selectattr(1, 'in', manifests_only_names or manifests_names)
  | map('first') | list }}

# For each application, the options that say which set it is, where, and whether it is to be removed or approved.
manifests_outlines: >-
  {%- set outlines = [] -%}
  {%- for app in manifests_apps -%}
  {%- set own = app | dict2items | selectattr('key', 'in', ['namespace', 'state', 'prune', 'approve']) | items2dict -%}
  {%- set usual = {'apply_set': app.name, 'namespace': '', 'state': manifests_state, 'prune': manifests_prune} -%}
  {%- set _ = outlines.append(usual | combine(manifests_options, own, app.options | default({}))) -%}
  {%- endfor -%}
  {{ outlines }}
manifests_removed: >-
  {{ manifests_positions | zip(manifests_outlines) | selectattr('1.state', 'eq', 'absent') | map('first') | list }}
manifests_approves_all: "{{ manifests_approve is not none or lookup('env', 'K8S_TEMPLATE_APPROVED_PLAN') != '' }}"

# The options that say which cluster is meant, and as whom.
manifests_connection_options: >-
  kube|context|host|api_key|username|password|.*(cert|key_file|client_key|ssl|proxy)|persist|impersonate|request
manifests_connections: >-
  {{ (manifests_picked | map('extract', manifests_outlines) | list or [manifests_options]) | map('dict2items')
  | map('selectattr', 'key', 'match', manifests_connection_options) | map('list') | map('items2dict') | unique | list }}
