---
# The loop is over positions, so that no application's variables are printed as a loop item.
- name: Take the applications in order
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_positions: "{{ range(manifests_apps | length) | list }}"
  loop: "{{ manifests_positions | reverse | list if manifests_state == 'absent' else manifests_positions }}"
  loop_control:
    loop_var: manifests_position
    label: "{{ manifests_apps[manifests_position].name }}"
