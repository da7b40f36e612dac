---
- name: Point Fleet at a repository while Rancher is still installing it
  hosts: localhost
  gather_facts: false
  vars:
    fleet_repository: https://git.example.com/platform/apps
  tasks:
    - name: Apply the GitRepo as soon as the cluster serves that kind
      k8s_template.core.k8s_template:
        template: gitrepo.yaml.j2
        kind_timeout: 300
