---
- name: Manage one application
  vars:
    # The module need not keep the applications apart: field_scope and the check in main.yml do.
    _k8s_template_distinct_loop: manifests_position  # noqa: var-naming[no-role-prefix]
    # An application may have a Secret of its own name, and its removal obeys keep marks with or without a set.
    _k8s_template_is_application: true  # noqa: var-naming[no-role-prefix]
    manifests_app: "{{ manifests_apps[manifests_position] }}"
    manifests_role_options:
      state: "{{ manifests_state }}"
      append_hash: "{{ manifests_append_hash }}"
      restart_on_config: "{{ manifests_restart_on_config }}"
      rules: "{{ manifests_rules }}"
      wait: "{{ manifests_wait }}"
      wait_timeout: "{{ manifests_wait_timeout }}"
      fail_fast: "{{ manifests_fail_fast }}"
      prune: "{{ manifests_prune }}"
      allow_delete: "{{ manifests_allow_delete }}"
      drift: "{{ manifests_drift }}"
      note: "{{ manifests_note }}"
      field_scope: "manifests/{{ manifests_app.name }}"
    manifests_own_options: >-
      {{ manifests_app | dict2items
      | selectattr('key', 'in', ['namespace', 'chart', 'approve', 'wait_until', 'wait_fail_if'] + manifests_role_options | list) | items2dict }}
    manifests_approval: "{{ {} if manifests_approve is none else {'approve': manifests_approve.get(manifests_app.name, '')} }}"
    manifests_app_options: >-
      {{ manifests_role_options | combine(manifests_options, manifests_approval, manifests_own_options,
      manifests_app.options | default({})) }}
    manifests_namespace: "{{ manifests_app_options['namespace'] }}"
    manifests_creates_namespace: >-
      {{ manifests_app.create_namespace | default(manifests_create_namespace) | bool
      and manifests_app_options.state == 'present' and 'namespace' in manifests_app_options }}
  block:
    - name: Before its namespace is made, check the approval of {{ manifests_app.name }}
      when: manifests_creates_namespace | bool and 'approve' in manifests_app_options and not ansible_check_mode
      check_mode: true
      diff: false
      changed_when: false
      module_defaults: &manifests_defaults
        k8s_template.core.k8s_template: >-
          {{ ({'apply_set': manifests_app.name} if manifests_app_options.prune | bool else {}) | combine(manifests_app_options) }}
      k8s_template.core.k8s_template: &manifests_sources
        template: "{{ manifests_app.templates | default(omit) }}"
        template_vars: "{{ manifests_app_options.template_vars | default({}) | combine(manifests_app.vars | default({})) }}"

    - name: Create the namespace of {{ manifests_app.name }}
      when: manifests_creates_namespace | bool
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
      module_defaults: *manifests_defaults
      k8s_template.core.k8s_template: *manifests_sources
      register: manifests_result

    - name: Note the plan of {{ manifests_app.name }}
      when: ansible_check_mode and 'plan' in manifests_result
      ansible.builtin.set_fact:
        manifests_digests: "{{ manifests_digests | default({}) | combine({manifests_app.name: manifests_result.plan.digest}) }}"
