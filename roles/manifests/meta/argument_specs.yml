---
argument_specs:
  main:
    short_description: Deploy a list of applications, in order
    description:
      - Applies each application with k8s_template, and stops at the first that fails.
      - It checks all approvals before its first write, and prunes only after all applications are applied.
    options:
      manifests_apps:
        description: The applications. With O(manifests_state=absent) they are removed in reverse order.
        type: list
        elements: dict
        default: []
        options:
          name:
            description: The name of the application, and of its set if it prunes. It must be unique in its namespace.
            required: true
          templates:
            description: Templates or directories, as the module's C(template) option takes them.
            type: raw
          chart:
            description: A Helm chart, as the module's C(chart) option takes it. Any templates are applied after it.
            type: dict
          namespace:
            description: The namespace of documents that have none. Templates see it as C(manifests_namespace).
          vars:
            description: Variables for this application's templates alone.
            type: dict
          create_namespace:
            description: Overrides O(manifests_create_namespace) for this application.
            type: bool
          state:
            description: Overrides O(manifests_state) for this application.
            choices: [present, absent]
          append_hash:
            description: Overrides O(manifests_append_hash) for this application.
            type: bool
          restart_on_config:
            description: Overrides O(manifests_restart_on_config) for this application.
            type: bool
          rules:
            description: Overrides O(manifests_rules) for this application.
            type: list
            elements: dict
          wait:
            description: Overrides O(manifests_wait) for this application.
            type: bool
          wait_timeout:
            description: Overrides O(manifests_wait_timeout) for this application.
            type: int
          fail_fast:
            description: Overrides O(manifests_fail_fast) for this application.
            type: bool
          wait_until:
            description: A Jinja expression over the live object that says when it is ready, as in the module.
          wait_fail_if:
            description: A Jinja expression over the live object that ends the wait with a failure.
          prune:
            description: Overrides O(manifests_prune) for this application.
            type: bool
          allow_delete:
            description: Overrides O(manifests_allow_delete) for this application.
            type: list
            elements: str
          drift:
            description: Overrides O(manifests_drift) for this application.
            choices: [report, remove, ignore]
          note:
            description: Overrides O(manifests_note) for this application.
          approve:
            description: This application's entry of C(manifests_digests), in place of O(manifests_approve).
          options:
            description: Further options of the module. They override all other settings.
            type: dict
      manifests_only:
        description: The names of the applications to work on. If the list is empty, the role works on all of them.
        type: list
        elements: str
        default: []
      manifests_scope:
        description:
          - A name for this list of applications. The role warns of a set that it has deployed for this host, and that is
            no longer in the list. Give each list a scope of its own if one host deploys several lists to one cluster.
        type: str
        default: ""
      manifests_allow_delete:
        description: The kinds that hold data, such as PersistentVolumeClaim, that pruning or a removal may delete.
        type: list
        elements: str
        default: []
      manifests_drift:
        description: What becomes of fields that a person has added by hand, as in the module.
        choices: [report, remove, ignore]
        default: report
      manifests_approve:
        description:
          - Maps each application's name to the digest of its approved plan. An application without an entry may
            change nothing.
          - A run in check mode puts such a mapping into C(manifests_digests).
        type: dict
      manifests_note:
        description: Free text, stored with the revision of each application that changes. It needs O(manifests_prune).
        type: str
        default: ""
      manifests_state:
        description: Whether to install or remove the applications.
        choices: [present, absent]
        default: present
      manifests_create_namespace:
        description: Create each application's namespace. It is never deleted.
        type: bool
        default: false
      manifests_append_hash:
        description: Hash the names of ConfigMaps and Secrets, so that a change restarts the Pods.
        type: bool
        default: false
      manifests_restart_on_config:
        description: Restart a workload's Pods when a ConfigMap or Secret of its application changes. Names stay as they are.
        type: bool
        default: false
      manifests_rules:
        description: Rules for single objects, as the module's option C(rules) takes them.
        type: list
        elements: dict
        default: []
      manifests_wait:
        description: Wait for each object before writing the next.
        type: bool
        default: true
      manifests_wait_timeout:
        description: Seconds to wait for each object.
        type: int
        default: 120
      manifests_fail_fast:
        description: End a wait as soon as a Pod of the new revision is stuck.
        type: bool
        default: false
      manifests_prune:
        description: Delete the objects that an application's templates no longer have. It needs the application's namespace.
        type: bool
        default: false
      manifests_options:
        description: Further options of the module for every application, such as C(kubeconfig).
        type: dict
        default: {}
