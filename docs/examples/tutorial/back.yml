# back.yml
- name: Previous shop
  hosts: all
  gather_facts: false
  tasks:
    - name: Go back to the revision before the latest
      k8s_template.core.k8s_template:
        context: "{{ kube_context }}"
        namespace: shop
        apply_set: shop
        revision: previous
        prune: true
        wait: true
