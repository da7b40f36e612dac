---
# An execution environment for AWX. After `make collection`:
#   ansible-builder build --file collection/execution-environment.yml --tag k8s-template-ee
version: 3

images:
  base_image:
    name: quay.io/centos/centos:stream9

dependencies:
  python_interpreter:
    package_system: python3.11
    python_path: /usr/bin/python3.11
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner
  system:
    - openssh-clients
  galaxy:
    collections:
      - name: tarballs/k8s_template-core-0.3.0.tar.gz
        type: file

additional_build_files:
  - src: ../dist/k8s_template-core-*.tar.gz
    dest: tarballs
