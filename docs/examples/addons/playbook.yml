---
- name: Install cluster add-ons from a templated kustomization
  hosts: localhost
  gather_facts: false
  vars:
    addons_namespace: addons
    cluster_name: staging
    exporter_version: v2.13.0
    exporter_replicas: 2
  tasks:
    - name: Apply the add-ons
      k8s_template.core.k8s_template:
        template: cluster
        namespace: "{{ addons_namespace }}"
        apply_set: addons
        prune: true
