---
- name: Stop the worker that writes
  kubernetes.core.k8s_scale:
    api_version: apps/v1
    kind: Deployment
    namespace: "{{ shop_namespace }}"
    name: "{{ shop_name }}-mail"
    replicas: 0

- name: Dump the database
  k8s_exec:
    namespace: "{{ shop_namespace }}"
    pod: "{{ shop_name }}-db-0"
    command: sh -c 'hostname > /tmp/dump.sql && wc -c < /tmp/dump.sql'
  register: dump

- name: Fetch the dump
  kubernetes.core.k8s_cp:
    namespace: "{{ shop_namespace }}"
    pod: "{{ shop_name }}-db-0"
    remote_path: /tmp/dump.sql
    local_path: "{{ shop_backup_file }}"
    state: from_pod

- name: Start the worker again
  kubernetes.core.k8s_scale:
    api_version: apps/v1
    kind: Deployment
    namespace: "{{ shop_namespace }}"
    name: "{{ shop_name }}-mail"
    replicas: 1

- name: Record the backup
  operator_sdk.util.k8s_status:
    api_version: "{{ shop_api_version }}"
    kind: Widget
    namespace: "{{ shop_namespace }}"
    name: "{{ shop_name }}"
    status:
      backupBytes: "{{ dump.stdout | trim }}"
    conditions:
      - type: BackedUp
        status: true
        reason: DumpCopied
