---
- name: Manage one application
  vars:
    manifests_app: "{{ manifests_apps[manifests_position] }}"
    manifests_app_state: "{{ manifests_app.state | default(manifests_state) }}"
    manifests_app_prunes: "{{ manifests_app.prune | default(manifests_prune) | bool }}"
    manifests_app_options: "{{ manifests_options | combine(manifests_app.options | default({})) }}"
    manifests_namespace: "{{ manifests_app['namespace'] }}"
  block:
    - name: Create the namespace of {{ manifests_app.name }}
      when:
        - manifests_app.create_namespace | default(manifests_create_namespace) | bool
        - manifests_app_state == 'present'
      vars:
        # The options that say which cluster is meant, and as whom.
        manifests_connection: "kube|context|host|api_key|username|password|.*(cert|key_file|client_key|ssl|proxy)|persist|impersonate|request"
      module_defaults:
        k8s_template.core.k8s_template: >-
          {{ manifests_app_options | dict2items | selectattr('key', 'match', manifests_connection) | items2dict }}
      k8s_template.core.k8s_template:
        kind: Namespace
        name: "{{ manifests_namespace }}"

    - name: Manage {{ manifests_app.name }}
      module_defaults:
        k8s_template.core.k8s_template: "{{ manifests_app_options }}"
      k8s_template.core.k8s_template:
        template: "{{ manifests_app.templates }}"
        template_vars: "{{ manifests_app.vars | default({}) }}"
        namespace: "{{ manifests_namespace | default(omit) }}"
        state: "{{ manifests_app_state }}"
        append_hash: "{{ manifests_app.append_hash | default(manifests_append_hash) }}"
        wait: "{{ manifests_app.wait | default(manifests_wait) }}"
        wait_timeout: "{{ manifests_app.wait_timeout | default(manifests_wait_timeout) }}"
        apply_set: "{{ manifests_app.name if manifests_app_prunes else omit }}"
        prune: "{{ manifests_app_prunes }}"
