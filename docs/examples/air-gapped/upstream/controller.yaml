---
# Stands for an upstream release manifest, in the shape that Kubebuilder gives them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget-controller-manager
  namespace: widget-system
spec:
  selector:
    matchLabels: {control-plane: controller-manager}
  template:
    metadata:
      labels: {control-plane: controller-manager}
    spec:
      initContainers:
        - name: prepare
          image: busybox:1.36
      containers:
        - name: kube-rbac-proxy
          image: gcr.io/kubebuilder/kube-rbac-proxy:v0.16.0
        - name: manager
          image: ghcr.io/example/widget-controller:latest
          args: ["--name-format={{ .Name }}"]
