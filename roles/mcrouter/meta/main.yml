---
galaxy_info:
  author: The k8s_template contributors
  description: Run mcrouter in front of a pool of memcached servers on Kubernetes.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
dependencies: []
