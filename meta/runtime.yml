---
requires_ansible: ">=2.16.0"
action_groups:
  # Every module that connects to a cluster.
  k8s:
    - k8s_template
    - k8s_info
    - apply_set_info
    - k8s_exec
    - k8s_cp
    - k8s_log
    - k8s_scale
    - k8s_json_patch
    - k8s_drain
    - k8s_cluster_info
    - k8s_status
    - helm
  helm:
    - helm
    - helm_repository
  # The command `k8s-template migrate` writes the next two names. Each has kubernetes.core's group, and exactly those of
  # our modules whose namesakes are in that, so that no task gains or loses a default.
  k8s_and_kubernetes_core:
    - k8s_template
    - k8s_info
    - apply_set_info
    - k8s_exec
    - k8s_cp
    - k8s_log
    - k8s_scale
    - k8s_drain
    - metadata:
        extend_group:
          - kubernetes.core.k8s
  helm_and_kubernetes_core:
    - metadata:
        extend_group:
          - helm
          - kubernetes.core.helm
