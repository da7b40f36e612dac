#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# This is the one declaration of the options: the binary embeds this file, and takes names, aliases, types,
# choices and defaults from it. The work is done by the action plugin of the same name.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_template
short_description: Render Jinja templates and apply them to Kubernetes
version_added: 0.1.0
description:
  - Renders templates with the host's variables, applies the documents one by one, names each one's result, and
    stops at the first failure. Nothing is written until every document is understood.
  - Takes the options of C(kubernetes.core.k8s). Needs no Python package, and no Python at all on a remote host.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
attributes:
  check_mode:
    description: Predicts changes with the server's dry run, also on an empty cluster.
    support: full
  diff_mode:
    description: Shows one YAML diff for each changed resource, without Secret values.
    support: full
  action:
    description: Renders on the controller, and applies from the task's host.
    support: full
  async:
    description: Renders before the task returns, and applies in the background.
    support: full
options:
  template:
    description:
      - A template, a directory, or a list of them, searched as C(templates/) are. Vault files work.
      - In a directory, C(*.j2) files are rendered and C(*.yaml), C(*.yml) and C(*.json) are read as they are.
        A directory with a kustomization file is built by kustomize.
      - An entry may be a mapping with C(path) and any of C(variable_start_string), C(variable_end_string),
        C(block_start_string), C(block_end_string), C(comment_start_string), C(comment_end_string),
        C(trim_blocks), C(lstrip_blocks) and C(newline_sequence).
    type: raw
  template_vars:
    description: Variables for this task's templates alone. They beat all others.
    type: dict
  src:
    description: A manifest file or directory on the task's host, or an HTTP or HTTPS URL. It is not rendered.
    type: path
  resource_definition:
    description: A manifest as a mapping, a list or YAML text.
    type: raw
    aliases: [definition, inline]
  chart:
    description:
      - A Helm chart, which becomes a Helm release in O(namespace). C(helm) renders it on the controller.
      - O(template), O(src) or O(resource_definition) may add documents, which are applied after the chart's.
    type: dict
    version_added: 0.2.0
    suboptions:
      ref:
        description: A folder or archive on the controller, an OCI reference, a URL, or a name in a repository.
        type: str
        required: true
      repo_url:
        description: The repository in which O(chart.ref) is a name.
        type: str
      version:
        description: The version to fetch from a repository or registry. The newest, if not set.
        type: str
      release:
        description: The name of the release. The last part of O(chart.ref), if not set.
        type: str
      values_files:
        description: Files of values on the controller. Later ones win. One that ends in C(.j2) is rendered.
        type: list
        elements: path
        default: []
      values:
        description: Values that win over those of the files.
        type: dict
        default: {}
      take_over:
        description:
          - Continue a Helm release of this name that is not ours yet, and take objects that belong to somebody else.
          - It is refused if it would lose one of the release's values, or change a random value.
        type: bool
        default: false
      hooks:
        description: Set to V(false) to run no hooks.
        type: bool
        default: true
        version_added: 0.3.0
      dependency_update:
        description: Fetch the dependencies of a folder first, into a private copy.
        type: bool
        default: false
        version_added: 0.3.0
      username:
        description: The user for the repository or registry.
        type: str
        version_added: 0.3.0
      password:
        description: That user's password. It is never among the arguments of a program.
        type: str
        version_added: 0.3.0
      ca_cert:
        description: A file on the controller with the certificates to trust for the repository or registry.
        type: path
      plain_http:
        description: Speak HTTP to the OCI registry. One on loopback needs no such leave.
        type: bool
        default: false
      kube_version:
        description: The version of Kubernetes that the chart sees under O(state=rendered), which asks no cluster.
        type: str
      api_versions:
        description: API versions that the chart sees under O(state=rendered), besides the built-in ones.
        type: list
        elements: str
        default: []
  api_version:
    description: The C(apiVersion) of documents that have none. V(v1) also finds a kind in any other group.
    type: str
    default: v1
    aliases: [api, version]
  kind:
    description: The kind of documents that have none. Plural, singular and short names work.
    type: str
  name:
    description: The name of documents that have none.
    type: str
  generate_name:
    description: A prefix from which the server makes a name. Each run creates a new object.
    type: str
  namespace:
    description: The namespace of documents that have none. Without it, the context's. It may not be empty.
    type: str
  state:
    description: What should become of the resources.
    type: str
    default: present
    choices:
      present: Create or update them.
      absent: Delete them, in reverse order.
      patched: Update those that exist, and create none.
      rendered: Return RV(documents), and contact no cluster.
  renderer:
    description: Who renders the templates.
    type: str
    default: auto
    choices:
      auto: The binary, unless it cannot be exact or ansible-core is older than 2.19.
      native: The binary, which fails where it cannot be exact.
      ansible: Ansible.
  dest:
    description: With O(state=rendered), write the documents to this file on the task's host.
    type: path
  mode:
    description: The octal permissions of O(dest). If not set, V(0600).
    type: raw
  show_secrets:
    description: Leave Secret values and vaulted values in results, diffs and messages.
    type: bool
    default: false
  hidden_fields:
    description: Fields to leave out of RV(result) and diffs, such as V(metadata.annotations[example.com/key]).
    type: list
    elements: str
    default: []
  images:
    description: Image overrides, as in kustomize. An entry that matches nothing raises a warning.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The image to change.
        type: str
        required: true
      newName:
        description: Its new name.
        type: str
      newTag:
        description: Its new tag.
        type: str
      digest:
        description: Its new digest.
        type: str
  registry_mirrors:
    description:
      - Maps a registry or prefix to its mirror, after O(images). The longest match wins, and V(*) takes the rest.
    type: dict
    default: {}
  image_scope:
    description: Where O(images), O(registry_mirrors) and RV(images) look for images.
    type: str
    choices:
      pods: In the containers and image volumes of every Pod spec.
      all: Also in a custom resource's own image fields, and in arguments and variables.
    default: pods
    version_added: 0.2.0
  allowed_registries:
    description:
      - Fail before any write if an image is under none of these registries or prefixes, after the mirrors.
      - It looks in the scope V(all), whatever O(image_scope) says.
    type: list
    elements: str
    version_added: 0.2.0
  patches:
    description:
      - Patches in kustomize's syntax. One that matches nothing is an error. Needs C(kustomize) or C(kubectl).
    type: list
    elements: dict
    default: []
    suboptions:
      patch:
        description: A strategic merge or JSON 6902 patch, as text or as data.
        type: raw
      path:
        description: A file on the controller that holds the patch, searched as C(files/) are. A C(.j2) is rendered.
        type: path
      target:
        description:
          - What to patch, by C(group), C(version), C(kind), C(name), C(namespace), C(labelSelector) and
            C(annotationSelector).
        type: dict
      options:
        description: The options C(allowNameChange) and C(allowKindChange).
        type: dict
  append_hash:
    description: Add a hash of the content to the names of ConfigMaps and Secrets, and rewrite references to them.
    type: bool
    default: false
  label_selectors:
    description:
      - Work only on documents whose labels match.
      - With O(state=absent) or O(state=patched), work only on live objects whose labels match. With O(kind) and no
        name, work on all of those.
    type: list
    elements: str
    default: []
  apply:
    description: Use server-side apply. If not set, O(template) and O(src) are applied, and anything else is patched.
    type: bool
  server_side_apply:
    description: Settings for server-side apply. If not set, what others changed is taken back, with a warning.
    type: dict
    suboptions:
      field_manager:
        description: The field manager, in place of C(k8s_template/NAME).
        type: str
      force_conflicts:
        description: Take fields from other managers, rather than fail.
        type: bool
        default: false
  merge_type:
    description: Patch with these types, each tried in turn. If not set, a patch is strategic, or else a merge.
    type: list
    elements: str
    choices: [merge, strategic-merge]
  force:
    description: Replace existing objects whole.
    type: bool
    default: false
  validate:
    description: How the server treats unknown fields. If not set, they fail the resource.
    type: dict
    suboptions:
      fail_on_error:
        description: Set to V(false) to turn unknown fields into warnings.
        type: bool
      strict:
        description: Set to V(false) to ignore unknown fields.
        type: bool
        default: true
      version:
        description: x
        type: str
      crds:
        description: x
        type: list
        elements: path
        default: []
  preflight:
    description:
      - Dry-run every change first, and a Pod of each changed workload. On any refusal, write nothing and report all.
      - Warn of what a Pod refers to and is missing, and of a Service whose selector only nearly matches.
    type: bool
    default: false
  approve:
    description:
      - The RV(plan.digest) of a reviewed plan. With another today, fail before any write, and show the diff.
      - A plan with nothing to do passes. An empty string approves no other.
    type: str
    version_added: 0.2.0
  drift:
    description: What becomes of fields that a person has added with C(kubectl edit), C(patch), C(set) or C(label).
    type: str
    choices:
      report: Leave them, warn, and list them in RV(resources[].drift).
      remove: Remove them.
      ignore: Leave them and say nothing.
    default: report
    version_added: 0.2.0
  continue_on_error:
    description: After a failure, try the other resources, then fail the task.
    type: bool
    default: false
  rollback:
    description: After a failed write or wait, restore what this task changed and delete what it created.
    type: bool
    default: false
  recreate:
    description: Delete and create a resource if an immutable field is the server's only complaint.
    type: bool
    default: false
  rules:
    description:
      - Rules for single resources. Each is also an annotation, such as C(k8s-template/create-only), over which this
        option wins. Where several entries give one rule, the last wins.
    type: list
    elements: dict
    default: []
    suboptions:
      target:
        description: Which resources, as in O(patches). One that matches nothing raises a warning.
        type: dict
        required: true
        suboptions:
          group:
            description: A regular expression for the whole API group.
            type: str
          version:
            description: The same for the API version.
            type: str
          kind:
            description: The same for the kind.
            type: str
          name:
            description: The same for the name, before any hash is appended.
            type: str
          namespace:
            description: The same for the namespace.
            type: str
          labelSelector:
            description: A selector for the labels of the document.
            type: str
          annotationSelector:
            description: The same for its annotations.
            type: str
      keep:
        description: Prune, rollback, recreate and the removal of a whole set never delete it.
        type: bool
      create_only:
        description: Write it only when it is absent.
        type: bool
      leave:
        description: Fields that are set at creation, and keep their live values afterwards, such as V(spec.replicas).
        type: list
        elements: str
      recreate:
        description: As O(recreate). O(allow_delete) still applies.
        type: bool
      generate:
        description: Keys of a Secret that get a random value when the live Secret lacks them, and keep it.
        type: list
        elements: str
      run:
        description: When a Job is deleted and created, so that it runs again.
        type: str
        choices:
          on_change: When its spec has changed, or its last run has failed.
          always: On every run of the task.
      wait:
        description: As O(wait).
        type: bool
      wait_timeout:
        description: As O(wait_timeout).
        type: int
      wait_until:
        description: As O(wait_until).
        type: str
      wait_fail_if:
        description: As O(wait_fail_if).
        type: str
  restart_on_config:
    description: Roll a workload when a ConfigMap or Secret of this task that its Pods read changes.
    type: bool
    default: false
  field_scope:
    description:
      - Stands in for the role's name in the field manager, C(k8s_template/ROLE/FILE). Set it where templates with
        the same file name each set a part of one object.
    type: str
  apply_set:
    description: Record the resources as members of the ApplySet of this name, in O(namespace). One set is one task.
    type: str
  revision:
    description:
      - A number, or V(previous), to apply that stored revision of O(apply_set) in place of O(template), O(src) or
        O(chart). V(previous) is the newest successful revision before the latest one.
      - Jobs and hooks do not run again. Generated values stay, and so do Secrets outside of O(namespace).
    type: str
    version_added: 0.3.0
  note:
    description: Free text of up to 4096 bytes, stored with the revision of O(apply_set) or O(chart).
    type: str
    version_added: 0.3.0
  history_limit:
    description: How many revisions of O(apply_set) or O(chart) are kept, from 1 to 100.
    type: int
    default: 10
    version_added: 0.3.0
  lock_timeout:
    description: Seconds to wait for another run of the same O(apply_set). Then the task fails, and names that run.
    type: int
    default: 300
    version_added: 0.3.0
  create_namespace:
    description: Create O(namespace) if it is missing. It does not join the set, and is never deleted.
    type: bool
    default: false
    version_added: 0.3.0
  prune:
    description:
      - Delete what has left O(apply_set) or O(chart), after everything else succeeded.
      - What is not ours alone, or has a mark such as the annotation C(k8s-template/keep), is released instead.
    type: bool
    default: false
  allow_delete:
    description:
      - Guarded kinds that O(prune), O(rollback), O(recreate) and the removal of a set or chart may delete, and
        V(empty) to let a task that keeps no member prune the whole set.
      - Guarded are Namespace, Project, CustomResourceDefinition, PersistentVolume and PersistentVolumeClaim, and for
        O(recreate) every custom resource.
    type: list
    elements: str
    default: []
  delete_all:
    description: With O(state=absent), O(kind) and no name, delete every object of that kind in the namespace.
    type: bool
    default: false
    aliases: [all]
  delete_options:
    description: How O(state=absent) deletes.
    type: dict
    suboptions:
      propagationPolicy:
        description: What becomes of dependents. If not set, V(Background).
        type: str
        choices: [Foreground, Background, Orphan]
      gracePeriodSeconds:
        description: Seconds that the object gets to end.
        type: int
      preconditions:
        description: What must hold for the deletion to happen.
        type: dict
        suboptions:
          resourceVersion:
            description: The version that the object must have.
            type: str
          uid:
            description: The UID that the object must have.
            type: str
  wait:
    description:
      - Wait until each resource is ready or, with O(state=absent), gone.
      - If not set, the task waits only if it has O(fail_fast), O(wait_condition), O(wait_until) or O(wait_fail_if).
    type: bool
  wait_at:
    description: When to wait.
    type: str
    default: each
    choices:
      each: After each resource, before the next is written.
      end: After all are written.
  wait_timeout:
    description: Seconds to wait for each resource or, with O(wait_at=end), for all.
    type: int
    default: 120
  wait_sleep:
    description: Seconds between polls, where watching is forbidden.
    type: int
    default: 5
  wait_condition:
    description:
      - Wait for this condition in place of readiness. Kinds without conditions are passed over, and so
        is a Service, claim, Namespace or CRD beside a workload or custom resource.
    type: dict
    suboptions:
      type:
        description: The condition's type.
        type: str
      status:
        description: The condition's status, V(True), V(False) or V(Unknown).
        type: str
        default: "True"
      reason:
        description: The condition's reason.
        type: str
  wait_until:
    description:
      - Wait until this Jinja expression over the live object is true, in place of readiness. It implies O(wait).
      - Write it without braces, as in C(status.readyReplicas >= 2). A missing field means "not yet".
      - It sees only the object, and no variables, files or lookups.
    type: str
  wait_fail_if:
    description: Fail once this expression is true. It is written like O(wait_until), and implies O(wait).
    type: str
  fail_fast:
    description:
      - Wait, and fail once a Pod of the new revision is stuck. That is if it has ended three times, cannot pull
        its image, misses its config, or is refused.
    type: bool
    default: false
  kind_timeout:
    description: Seconds to wait, at a document's turn, for a kind that something else is still installing.
    type: int
    default: 0
  concurrency:
    description: Writes in flight at once. Above 1, a resource waits only for the earlier ones that it depends on.
    type: int
    default: 1
"""

EXAMPLES = r"""
- name: Apply a template, with its Namespace
  k8s_template.core.k8s_template:
    template: app.yaml.j2

- name: Roll out in order, wait for each resource, and delete what has left the templates
  k8s_template.core.k8s_template:
    template:
      - app.yaml.j2
      - service.yaml.j2
    namespace: "{{ app_namespace }}"
    append_hash: true
    apply_set: app
    prune: true
    wait: true

- name: Change one field, and leave the rest alone
  k8s_template.core.k8s_template:
    state: patched
    kind: Deployment
    name: app
    namespace: "{{ app_namespace }}"
    definition:
      spec:
        replicas: 2

- name: Go back to the first revision of the set
  k8s_template.core.k8s_template:
    apply_set: app
    namespace: "{{ app_namespace }}"
    revision: 1
    prune: true
    wait: true

- name: Find the images to mirror, without a cluster
  k8s_template.core.k8s_template:
    template: app.yaml.j2
    state: rendered
  register: app

- name: Delete the Service, and wait until it is gone
  k8s_template.core.k8s_template:
    template: service.yaml.j2
    namespace: "{{ app_namespace }}"
    state: absent
    wait: true
"""

RETURN = r"""
msg:
  description: What failed, where it was written, and why.
  returned: failure
  type: str
status:
  description: The HTTP status of the first refusal.
  returned: when the server refused
  type: int
reason:
  description: The server's reason for the first refusal.
  returned: when the server refused
  type: str
revision:
  description: The revision that O(apply_set) is at after the task or, in check mode, would be.
  returned: with O(apply_set), unless the set was removed or the task failed before any write
  type: int
  version_added: 0.3.0
chart:
  description: The chart and its Helm release.
  returned: with O(chart), unless the task fails, only renders, or finds no release to remove
  type: dict
  version_added: 0.3.0
  contains:
    name:
      description: The name of the chart.
      type: str
    version:
      description: The version of the chart.
      type: str
    app_version:
      description: The version of the application, if the chart names one.
      type: str
    revision:
      description: The revision of the Helm release. It need not be the same number as RV(revision).
      type: int
    notes:
      description: The chart's notes, with secret values masked.
      type: str
summary:
  description: How many resources ended in each action, zeros too.
  returned: always
  type: dict
resources:
  description: Every document in the order of work, then what has left the set.
  returned: always
  type: list
  elements: dict
  contains:
    id:
      description: C(Kind.group/namespace/name).
      type: str
      sample: Deployment.apps/cache/mcrouter
    api_version:
      description: The API version.
      type: str
    kind:
      description: The kind.
      type: str
    namespace:
      description: The namespace, or null for a cluster-scoped resource.
      type: str
    name:
      description: The name.
      type: str
    action:
      description:
        - One of V(created), V(configured), V(unchanged), V(replaced), V(deleted), V(pruned), V(released),
          V(failed), V(skipped), V(rolled_back) and V(unknown).
        - V(released) means that it has left O(apply_set) without being deleted.
        - V(unknown) means that the write was sent and what became of it could not be learnt.
      type: str
    changed:
      description: Whether the resource was, or may have been, written. It can be true for a failed wait.
      type: bool
    source:
      description:
        - The C(file), and the C(document) in it, counted from 1. Null for what no document names.
        - C(line), where it is known, is the template's line of the refused field, or else of the document's start.
          After a failure, C(file) is the template that has this line, which may be an included one.
      type: dict
    hook:
      description: The moment at which it ran, such as V(pre-upgrade).
      returned: for a Helm hook
      type: str
    error:
      description: The C(code), C(reason), C(message) and C(fields) of a failure, and its line's C(variables).
      returned: failure
      type: dict
    restarts:
      description: Whether the write replaces Pods.
      type: bool
    drift:
      description: What a person has added by hand, as a list of C(manager) and C(fields).
      type: list
      elements: dict
    ready:
      description: Whether the resource became ready.
      returned: when it was waited for and has a verdict
      type: bool
    ready_assumed:
      description: True if no rule says what to wait for, and the resource's status says nothing either way.
      returned: when readiness was assumed
      type: bool
    causes:
      description:
        - Why it did not become ready. Each has the C(pod) and C(container), or null, Kubernetes' C(reason), a
          C(message), and the last lines of the C(log) as one text. Pods that are alike are listed once.
      returned: when a wait failed and a cause was found
      type: list
      elements: dict
    validated:
      description: Whether the server confirmed the prediction. It is false for a guess.
      returned: check mode
      type: bool
    rolled_back:
      description: Whether the write was undone.
      returned: when O(rollback) took effect
      type: bool
    reasons:
      description: Why it was not simply written as its document says, such as a rule or an autoscaler.
      returned: when there are any
      type: list
      elements: str
    warnings:
      description: Warnings about this resource, the server's included.
      returned: when there are any
      type: list
      elements: str
plan:
  description: What the task set out to do. Check mode and the real run give the same.
  returned: when a plan was made
  type: dict
  contains:
    digest:
      description: A hash of the cluster's identity and of the masked changes, for O(approve).
      type: str
    summary:
      description: The lines with which the diff opens.
      returned: diff mode
      type: str
templates:
  description: Each template's C(path) and C(renderer), with the C(reason) where that is V(ansible).
  returned: always
  type: list
  elements: dict
images:
  description: Every container image, after overrides, sorted.
  returned: always
  type: list
  elements: str
diff:
  description:
    - For each changed resource, its C(before) and C(after) as YAML, headed by its id.
    - Without C(-v), a CRD's schema is folded.
  returned: diff mode
  type: list
  elements: dict
documents:
  description: The rendered documents. In a Secret, C(hidden_data) lists the keys in place of the data.
  returned: O(state=rendered)
  type: list
  elements: dict
dest:
  description: The file that holds the documents.
  returned: with O(dest)
  type: str
result:
  description:
    - For one resource, the live object. For several, C(results), a list of C(changed), C(method) and C(result).
    - After deleting by O(kind) and O(label_selectors), a list of the server's answers, if anything matched.
    - In a Secret, C(hidden_data) lists the keys in place of the data.
    - Another object has C(has_masked_values) if a secret value in it is masked. No task will write such a value.
  returned: on success, and when the only resource did not become ready
  type: raw
method:
  description: One of V(apply), V(create), V(update), V(replace) and V(delete).
  returned: success with one resource
  type: str
duration:
  description: Seconds spent waiting.
  returned: success with one resource and O(wait)
  type: int
"""
