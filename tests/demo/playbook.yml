---
- name: Show k8s_template at work
  hosts: all
  gather_facts: false
  vars:
    mcrouter_image: example.test/mcrouter:1
    mcrouter_memcached_image: example.test/memcached:1
  tasks:
    - name: 1. A first install
      ansible.builtin.include_role:
        name: k8s_template.core.mcrouter

    - name: 2. A rerun, which is quiet
      ansible.builtin.include_role:
        name: k8s_template.core.mcrouter

    - name: 3. A change, with its diff
      ansible.builtin.include_role:
        name: k8s_template.core.mcrouter
        apply:
          diff: true
      vars:
        mcrouter_pool_setup: sharded

    - name: 4. A new port and an image that cannot be pulled. This fails, and the Service is spared
      ansible.builtin.include_role:
        name: k8s_template.core.mcrouter
        apply:
          ignore_errors: true
      vars:
        mcrouter_pool_setup: sharded
        mcrouter_port: 5001
        mcrouter_image: registry.example/missing:1
        mcrouter_fail_fast: true

    - name: 5. Two revisions of a set, the second a bad one
      k8s_template.core.k8s_template:
        definition:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: limits}
          data: {connections: "{{ item.connections }}"}
        namespace: cache
        apply_set: limits
        prune: true
        note: "{{ item.note }}"
      loop:
        - {connections: "1000", note: The first deploy}
        - {connections: "1", note: A typo}

    - name: 6. Back to the revision before, with no template
      k8s_template.core.k8s_template:
        revision: previous
        namespace: cache
        apply_set: limits
        prune: true
      diff: true
