---
- name: Manage one application
  vars:
    # The module need not keep the applications apart: field_scope and the check in main.yml do.
    _k8s_template_distinct_loop: manifests_position  # noqa: var-naming[no-role-prefix]
    # src/engine/frontend/application.rs explains these.
    _k8s_template_application: >-  # noqa: var-naming[no-role-prefix]
      {{ {'run': manifests_run, 'position': manifests_position | int, 'stage': manifests_stage,
      'is_rehearsal': manifests_is_rehearsal | bool, 'is_approved': manifests_is_approved | bool,
      'scope': manifests_scope | string} }}
    manifests_app: "{{ manifests_apps[manifests_position] }}"
    manifests_role_options:
      state: "{{ manifests_state }}"
      create_namespace: "{{ manifests_create_namespace }}"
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
    manifests_is_approved: "{{ manifests_approves_all | bool or 'approve' in manifests_app_options }}"
    manifests_stage: "{{ 'look' if manifests_is_rehearsal and not manifests_is_approved | bool else manifests_wanted_stage }}"
    manifests_is_silent: "{{ manifests_is_rehearsal or manifests_stage == 'look' }}"
    # Only a dry run compares the digests. The real run is held to what that dry run has seen.
    manifests_unused_options: >-
      {{ (['approve'] if manifests_stage == 'look' or not (manifests_is_rehearsal or ansible_check_mode) else [])
      + ([] if 'namespace' in manifests_app_options else ['create_namespace']) }}
  block:
    - name: Without writing, look at {{ manifests_app.name }}
      when: manifests_is_silent | bool
      check_mode: true
      diff: false
      changed_when: false
      module_defaults: &manifests_defaults
        k8s_template.core.k8s_template: >-
          {{ ({'apply_set': manifests_app.name} if manifests_app_options.prune | bool else {})
          | combine(manifests_app_options | dict2items | rejectattr('key', 'in', manifests_unused_options) | items2dict) }}
      k8s_template.core.k8s_template: &manifests_sources
        template: "{{ manifests_app.templates | default(omit) }}"
        template_vars: "{{ manifests_app_options.template_vars | default({}) | combine(manifests_app.vars | default({})) }}"
      register: manifests_dry_run
      # An application without an approval may need what only the real run of an earlier one brings.
      failed_when: manifests_dry_run is failed and manifests_stage == manifests_wanted_stage

    - name: Manage {{ manifests_app.name }}
      when: not manifests_is_silent | bool
      module_defaults: *manifests_defaults
      k8s_template.core.k8s_template: *manifests_sources
      register: manifests_result

    - name: Note the outcome of {{ manifests_app.name }}
      vars:
        manifests_outcome: "{{ manifests_dry_run if manifests_is_silent | bool else manifests_result }}"
      when: manifests_outcome is failed or 'prunes_later' in manifests_outcome
      ansible.builtin.set_fact:
        manifests_has_failed: "{{ manifests_has_failed or manifests_outcome is failed }}"
        manifests_to_prune: "{{ manifests_to_prune + [manifests_position] }}"

    - name: Note the digest of {{ manifests_app.name }}
      vars:
        # An application that prunes has two digests.
        manifests_all: >-
          {{ manifests_digests_of_run | combine({manifests_app.name:
          [manifests_digests_of_run.get(manifests_app.name), manifests_result.plan.digest] | select | join('+')}) }}
      when: ansible_check_mode and 'plan' in manifests_result
      ansible.builtin.set_fact:
        manifests_digests_of_run: "{{ manifests_all }}"
        manifests_digests: "{{ manifests_digests | default({}) | combine(manifests_all) }}"
