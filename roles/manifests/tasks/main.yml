---
- name: Refuse applications that would take each other's objects
  vars:
    # One word for each application: a hash of its set's name, namespace and cluster.
    manifests_identities: >-
      {% for options in manifests_outlines %}
      {% set cluster = [options.context | default(''), options.kubeconfig | default(''), options.host | default('')] %}
      {{ ([options.apply_set, options['namespace']] + cluster) | map('string') | join(' ') | hash('sha256') }}
      {% endfor %}
  when: manifests_apps | length > 1 and manifests_identities.split() | unique | length < manifests_apps | length
  ansible.builtin.fail:
    msg: >-
      Two applications in manifests_apps have the same name, or apply_set, in one namespace. Give each its own name.

- name: Refuse a name in manifests_only that no application has
  when: manifests_only_names | difference(manifests_names) | length > 0
  ansible.builtin.fail:
    msg: >-
      manifests_only names {{ manifests_only_names | difference(manifests_names) | to_json }}, and manifests_apps has
      only {{ manifests_names | to_json }}.

- name: Begin a run of the role
  ansible.builtin.set_fact:
    manifests_run: "run-{{ (2**62) | random }}"
    manifests_has_failed: false
    manifests_digests_of_run: {}

- name: Check all approvals before the first write
  when:
    - not ansible_check_mode
    - manifests_approves_all | bool or manifests_outlines | selectattr('approve', 'defined') | list | length > 0
  ansible.builtin.include_tasks: stages.yml
  vars:
    manifests_is_rehearsal: true

- name: Deploy the applications
  when: not manifests_has_failed
  ansible.builtin.include_tasks: stages.yml
  vars:
    manifests_is_rehearsal: false

- name: Look for sets that have left manifests_apps
  when: manifests_prune | bool or manifests_outlines | map(attribute='prune') | map('bool') is any
  vars:
    _k8s_template_application: >-  # noqa: var-naming[no-role-prefix]
      {{ {'run': manifests_run, 'position': 0, 'stage': 'strays', 'is_rehearsal': false, 'is_approved': false,
      'scope': manifests_scope | string, 'sets': manifests_outlines | map(attribute='namespace') | map('string')
      | zip(manifests_outlines | map(attribute='apply_set') | map('string')) | map('list') | list} }}
  module_defaults:
    k8s_template.core.apply_set_info: "{{ manifests_connections[manifests_cluster] }}"
  k8s_template.core.apply_set_info:
  # It only warns, so it must not fail a deploy that has succeeded.
  failed_when: false
  loop: "{{ range(manifests_connections | length) | list }}"
  loop_control:
    loop_var: manifests_cluster
    label: "cluster {{ manifests_cluster + 1 }}"
