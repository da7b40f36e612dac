# site.yml
- name: Shop
  hosts: all
  gather_facts: false
  module_defaults:
    group/k8s_template.core.k8s:
      context: "{{ kube_context }}"
    k8s_template.core.k8s_template:
      preflight: true
      wait: true
      wait_timeout: 300
      fail_fast: true
      rollback: true
      restart_on_config: true
  tasks:
    - name: Deploy the shop
      k8s_template.core.k8s_template:
        template: shop
        namespace: shop
        create_namespace: true
        wait: true
        apply_set: shop
        prune: true
