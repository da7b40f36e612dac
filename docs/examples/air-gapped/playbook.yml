---
- name: Install an upstream controller with no public registry left in it
  hosts: localhost
  gather_facts: false
  module_defaults:
    group/k8s_template.core.k8s:
      src: upstream
      image_scope: all
      images:
        - name: ghcr.io/example/widget-controller
          newTag: v1.4.2
  tasks:
    - name: Find the images to copy into the mirror
      k8s_template.core.k8s_template:
        state: rendered
      register: upstream

    - name: Show them
      ansible.builtin.debug:
        var: upstream.images

    - name: Install from the mirror
      k8s_template.core.k8s_template:
        registry_mirrors:
          docker.io: registry.internal/hub
          gcr.io: registry.internal/gcr
          "*": registry.internal/other
        allowed_registries: [registry.internal]
        patches:
          - target: {kind: Deployment}
            patch:
              - op: add
                path: /spec/template/spec/imagePullSecrets
                value: [{name: registry-internal}]
