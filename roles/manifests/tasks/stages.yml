---
# Nothing is deleted until all applications are applied, since an object may move from one to another.
- name: Begin with nothing to prune
  ansible.builtin.set_fact:
    manifests_to_prune: []

- name: Apply the applications in order
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_wanted_stage: apply
  loop: "{{ manifests_picked | reject('in', manifests_removed) | list }}"
  loop_control: &manifests_each
    loop_var: manifests_position
    label: "{{ manifests_apps[manifests_position].name }}"

- name: Find out what the applications outside of manifests_only declare
  when: manifests_to_prune + manifests_picked | intersect(manifests_removed) != []
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_wanted_stage: look
  loop: "{{ manifests_positions | reject('in', manifests_picked + manifests_removed) | list }}"
  loop_control: *manifests_each

- name: Prune and remove, last application first
  when: not manifests_has_failed
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_wanted_stage: prune
  loop: "{{ manifests_picked | select('in', manifests_to_prune + manifests_removed) | list | reverse | list }}"
  loop_control: *manifests_each
