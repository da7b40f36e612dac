---
namespace: k8s_template
name: core
version: 0.3.0
readme: README.md
authors:
  - The k8s_template contributors
description: Put templated manifests on Kubernetes, fast, with results you can trust.
license:
  - GPL-3.0-or-later
tags: [kubernetes, k8s, cloud, infrastructure, tools]
repository: https://github.com/k8s-template/k8s_template
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - collection/build
  - collection/execution-environment.yml
  - deny.toml
  - dist
  - pyproject.toml
  - rustfmt.toml
  - target
  - tests
