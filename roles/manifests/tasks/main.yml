---
- name: Refuse applications that would take each other's resources
  vars:
    manifests_identities: >-
      {{ manifests_apps | map(attribute='name') | zip(
        manifests_apps | map(attribute='namespace', default=''),
        manifests_apps | map(attribute='options.namespace', default=''),
        manifests_apps | map(attribute='options.context', default=''),
        manifests_apps | map(attribute='options.kubeconfig', default='')) | map('string') | list }}
  when: manifests_identities | unique | length < manifests_apps | length
  ansible.builtin.fail:
    msg: Two applications in manifests_apps have the same name and namespace. Give each its own name.

# The loop is over positions, so that no application's variables are printed as a loop item.
- name: Take the applications in order
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_positions: "{{ range(manifests_apps | length) | list }}"
  loop: "{{ manifests_positions | reverse | list if manifests_state == 'absent' else manifests_positions }}"
  loop_control:
    loop_var: manifests_position
    label: "{{ manifests_apps[manifests_position].name }}"
