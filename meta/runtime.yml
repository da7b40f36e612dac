---
requires_ansible: ">=2.16.0"
action_groups:
  k8s:
    - k8s_template
    - k8s_info
    - apply_set_info
  # For playbooks that use both collections. The command `k8s-template migrate` writes this name.
  k8s_and_kubernetes_core:
    - metadata:
        extend_group:
          - k8s
          - kubernetes.core.k8s
