---
- name: Manage Mcrouter resources
  k8s_template.core.k8s_template:
    template: mcrouter.yaml.j2
    namespace: "{{ mcrouter_namespace }}"
    # The template is all of its objects, so a later use of the role takes the place of an earlier one.
    field_scope: mcrouter
    state: "{{ mcrouter_state }}"
    wait: "{{ mcrouter_wait }}"
    wait_timeout: "{{ mcrouter_wait_timeout }}"
    fail_fast: "{{ mcrouter_fail_fast }}"
