---
galaxy_info:
  author: The k8s_template contributors
  description: Deploy a list of applications to Kubernetes, in order, from inventory variables.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
