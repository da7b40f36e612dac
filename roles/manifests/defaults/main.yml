---
manifests_apps: []
manifests_only: []
manifests_scope: ""
manifests_state: present
manifests_create_namespace: false
manifests_append_hash: false
manifests_restart_on_config: false
manifests_rules: []
manifests_wait: true
manifests_wait_timeout: 120
manifests_fail_fast: false
manifests_prune: false
manifests_allow_delete: []
manifests_drift: report
manifests_approve: null
manifests_note: ""
manifests_options: {}
