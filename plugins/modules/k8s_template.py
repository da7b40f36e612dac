#!/usr/bin/python
# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

# This is the one declaration of the options: the binary embeds this file, and takes names, aliases, types,
# choices and defaults from it. The work is done by the action plugin of the same name. The comments that start with
# "Group" become the headings of its page in docs/reference.

from __future__ import annotations

DOCUMENTATION = r"""
module: k8s_template
short_description: Render Jinja templates and apply them to Kubernetes
version_added: 0.1.0
description:
  - Renders templates with the host's variables, and applies their documents to a cluster one by one. It names the
    result for each object, and stops at the first failure. It writes nothing until it has read every document.
  - Most tasks need only a few options. O(template) names the templates, and O(namespace) says where their objects go.
    O(wait) waits until each object is ready. O(apply_set) with O(prune) deletes what the templates no longer have, and
    keeps revisions to go back to. O(chart) installs a Helm chart.
  - Start with C(docs/tutorial.md) in the collection's folder. Its C(README.md) lists the guides, and
    C(docs/reference/k8s_template.md) has the options below, grouped by purpose.
  - It also takes all options of C(kubernetes.core.k8s). It needs no Python package, and no Python at all on a remote
    host.
author:
  - The k8s_template contributors (@k8s-template)
extends_documentation_fragment:
  - k8s_template.core.connection
attributes:
  check_mode:
    description: Predicts changes with the server's dry run, also on an empty cluster.
    support: full
  diff_mode:
    description: Shows one YAML diff for each changed object, without the values of Secrets.
    support: full
  action:
    description: Renders on the control node, and applies from the task's host.
    support: full
  async:
    description: Renders before the task returns, and applies in the background.
    support: full
options:
  # Group: The common options
  template:
    description:
      - The template to render and apply. It may also be a directory, or a list of templates and directories, which are
        applied in that order. Ansible searches for them as for its own C(template) module, and they may be encrypted
        with Ansible Vault.
      - In a directory, C(*.j2) files are rendered, and C(*.yaml), C(*.yml) and C(*.json) files are read as they are. A
        directory with a kustomization file is built by kustomize.
      - To change Jinja's settings, give a mapping with C(path) and any of C(variable_start_string),
        C(variable_end_string), C(block_start_string), C(block_end_string), C(comment_start_string),
        C(comment_end_string), C(trim_blocks), C(lstrip_blocks) and C(newline_sequence).
    type: raw
  namespace:
    description:
      - The namespace for documents that have none. The default is that of the kubeconfig's context. An empty string
        fails the task.
    type: str
  state:
    description: What should become of the objects.
    type: str
    default: present
    choices:
      present: Create or update them.
      absent: Delete them, in reverse order. With O(apply_set) or O(chart), remove the whole set or Helm release.
      patched: Update those that exist, and create none.
      rendered: Contact no cluster, and return the documents as RV(documents).
  wait:
    description:
      - Wait until each object is ready before writing the next. With O(state=absent), wait until it is gone.
      - By default the task waits only if it has O(fail_fast), O(wait_condition), O(wait_until) or O(wait_fail_if).
    type: bool
  wait_timeout:
    description: How many seconds to wait for each object or, with O(wait_at=end), for all of them.
    type: int
    default: 120
  apply_set:
    description:
      - The name of a set, which is a Kubernetes ApplySet that is recorded in O(namespace). The task's objects become
        its members, and each change is stored as a revision. Give each task a set of its own.
    type: str
  prune:
    description:
      - Delete the members of O(apply_set), or the objects of O(chart), that the task no longer declares. That happens
        after everything else has succeeded.
      - An object that something else manages too, or that has a keep mark, is only taken out of the set.
    type: bool
    default: false
  create_namespace:
    description: Create O(namespace) if it is missing. The Namespace does not join the set, and is never deleted.
    type: bool
    default: false
    version_added: 0.3.0
  template_vars:
    description: Variables that only this task's templates see. They override all other variables.
    type: dict
  # Group: Other sources of documents
  src:
    description:
      - A manifest file or directory on the task's host, or an HTTP or HTTPS URL. It is applied without being rendered.
    type: path
  resource_definition:
    description:
      - A manifest that is written in the task, as a mapping, a list or YAML text. It is patched into the object unless
        O(apply) is true.
    type: raw
    aliases: [definition, inline]
  chart:
    description:
      - A Helm chart to install or upgrade as a Helm release in O(namespace). The control node needs C(helm).
      - O(template), O(src) or O(resource_definition) may add documents, which are applied after those of the chart.
    type: dict
    version_added: 0.2.0
    suboptions:
      ref:
        description:
          - The chart, as a folder or archive on the control node, an OCI reference, a URL, or a name in a repository.
          - It is required, unless O(state=absent) and O(chart.release) say what to remove.
        type: str
        default: ""
      repo_url:
        description: The URL of the repository in which O(chart.ref) is a name.
        type: str
      version:
        description: The version to fetch from a repository or registry. The default is the newest.
        type: str
      release:
        description: The name of the Helm release. The default is the last part of O(chart.ref).
        type: str
      values_files:
        description:
          - Files of values on the control node. Later files override earlier ones. A file whose name ends in C(.j2) is
            rendered first.
        type: list
        elements: path
        default: []
      values:
        description: Values that override those of O(chart.values_files).
        type: dict
        default: {}
      take_over:
        description:
          - Continue a Helm release of this name that something else has installed, and take existing objects that
            belong to something else.
          - The task fails if that would lose one of the release's values, or change a random value.
        type: bool
        default: false
      hooks:
        description: Whether the chart's hooks run.
        type: bool
        default: true
        version_added: 0.3.0
      dependency_update:
        description: Fetch the dependencies of a chart's folder first. They go into a private copy of the folder.
        type: bool
        default: false
        version_added: 0.3.0
      username:
        description: The user name for the repository or registry.
        type: str
        version_added: 0.3.0
      password:
        description: The password for the repository or registry. It is never among the arguments of a program.
        type: str
        version_added: 0.3.0
      ca_cert:
        description: A file on the control node with the certificates to trust for the repository or registry.
        type: path
      plain_http:
        description: Use HTTP and not HTTPS for the OCI registry. A registry on the loopback address does not need this.
        type: bool
        default: false
      kube_version:
        description:
          - The version of Kubernetes that the chart sees under O(state=rendered), where no cluster is asked. With
            O(validate), the default is O(validate.version).
        type: str
      api_versions:
        description: More API versions that the chart sees under O(state=rendered).
        type: list
        elements: str
        default: []
  patches:
    description:
      - Patches in kustomize's syntax, which change the documents before they are applied. A patch that matches nothing
        fails the task. The control node needs C(kustomize) or C(kubectl).
    type: list
    elements: dict
    default: []
    suboptions:
      patch:
        description: A strategic merge or JSON 6902 patch, as text or as data.
        type: raw
      path:
        description:
          - A file on the control node that holds the patch. Ansible searches for it in C(files/). It is rendered if its
            name ends in C(.j2).
        type: path
      target:
        description:
          - The documents to patch, chosen by C(group), C(version), C(kind), C(name), C(namespace), C(labelSelector) and
            C(annotationSelector).
        type: dict
      options:
        description: The options C(allowNameChange) and C(allowKindChange) of kustomize.
        type: dict
  label_selectors:
    description:
      - Work only on documents whose labels match all of these selectors.
      - With O(state=absent) or O(state=patched), the labels of the live objects count. With O(kind) and no name, the
        task then works on all objects that match.
    type: list
    elements: str
    default: []
  renderer:
    description: Which program renders the templates. All give the same text.
    type: str
    default: auto
    choices:
      auto: The module's binary renders a template, unless it cannot do so exactly or ansible-core is older than 2.19.
      native: The binary renders it, and the task fails where it cannot do so exactly.
      ansible: Ansible renders it.
  # Group: Safe rollouts
  preflight:
    description:
      - Send every change as a dry run first, and also a Pod of each changed workload. If the server refuses any, write
        nothing and report them all.
      - It also warns of objects that a Pod needs and that are missing, and of a Service whose selector nearly matches.
    type: bool
    default: false
  rollback:
    description:
      - After a write or a wait has failed, restore the objects that this task has changed, and delete those that it has
        created.
    type: bool
    default: false
  fail_fast:
    description:
      - Fail as soon as a new Pod is stuck, and not only after O(wait_timeout). A Pod is stuck if a container has ended
        three times, cannot pull its image or lacks its config, or if the Pod is refused. It implies O(wait).
    type: bool
    default: false
  allow_delete:
    description:
      - The kinds that hold data, and that O(prune), O(rollback), O(recreate) or the removal of a set or chart may
        delete all the same. These are Namespace, Project, CustomResourceDefinition, PersistentVolume and
        PersistentVolumeClaim. For O(recreate), every custom resource must be named too.
      - The word V(empty) lets a task prune all members of its set.
    type: list
    elements: str
    default: []
  recreate:
    description:
      - Delete an object and create it again if the server refuses its update only because a field is immutable.
    type: bool
    default: false
  append_hash:
    description:
      - Add a hash of their content to the names of ConfigMaps and Secrets, and change the references to them. A change
        of the content then restarts the Pods that use it.
    type: bool
    default: false
  restart_on_config:
    description:
      - Restart the Pods of a workload when a ConfigMap or Secret of this task that they read changes. Unlike
        O(append_hash), it changes no names.
    type: bool
    default: false
  rules:
    description:
      - Rules for single objects. Each rule can also be an annotation, such as C(k8s-template/create-only). This option
        overrides the annotation, and a later entry overrides an earlier one.
    type: list
    elements: dict
    default: []
    suboptions:
      target:
        description: The objects that the rules are for. A target that matches nothing gives a warning.
        type: dict
        required: true
        suboptions:
          group:
            description: A regular expression that must match the whole API group.
            type: str
          version:
            description: A regular expression that must match the whole API version.
            type: str
          kind:
            description: A regular expression that must match the whole kind.
            type: str
          name:
            description: A regular expression that must match the whole name, before any hash is added to it.
            type: str
          namespace:
            description: A regular expression that must match the whole namespace.
            type: str
          labelSelector:
            description: A selector that the labels of the document must match.
            type: str
          annotationSelector:
            description: A selector that the annotations of the document must match.
            type: str
      keep:
        description: Never delete the object by pruning, by a rollback, to recreate it, or when its set is removed.
        type: bool
      create_only:
        description: Write the object only if it does not exist.
        type: bool
      leave:
        description:
          - Fields that are written when the object is created, and then keep their live values, such as
            V(spec.replicas).
        type: list
        elements: str
      recreate:
        description: The option O(recreate), for this object alone. O(allow_delete) still applies.
        type: bool
      generate:
        description: Keys of a Secret that get a random value if the live Secret lacks them, and then keep that value.
        type: list
        elements: str
      run:
        description: When a Job is deleted and created again, so that it runs once more.
        type: str
        choices:
          on_change: Run it when its spec has changed, or its last run has failed.
          always: Run it on every run of the task.
      wait:
        description: The option O(wait), for this object alone.
        type: bool
      wait_timeout:
        description: The option O(wait_timeout), for this object alone.
        type: int
      wait_until:
        description: The option O(wait_until), for this object alone.
        type: str
      wait_fail_if:
        description: The option O(wait_fail_if), for this object alone.
        type: str
  drift:
    description: What to do with fields that a person has added with C(kubectl edit), C(patch), C(set) or C(label).
    type: str
    choices:
      report: Keep them, give a warning, and list them in RV(resources[].drift).
      remove: Remove them.
      ignore: Keep them, and say nothing.
    default: report
    version_added: 0.2.0
  continue_on_error:
    description: After one object has failed, try the others too, and then fail the task.
    type: bool
    default: false
  concurrency:
    description:
      - How many writes may be in flight at once. Above 1, an object waits only for the earlier objects that it depends
        on.
    type: int
    default: 1
  # Group: Waiting
  wait_until:
    description:
      - Wait until this Jinja expression is true of the live object, and not for the usual readiness. It implies
        O(wait).
      - Write it without braces, as in C(status.readyReplicas >= 2). While a field is missing, the wait goes on.
      - The expression sees only the object, and no variables, files or lookups.
    type: str
  wait_fail_if:
    description:
      - Fail as soon as this expression is true of the live object. It is written like O(wait_until), and implies
        O(wait).
    type: str
  wait_at:
    description: When the task waits.
    type: str
    default: each
    choices:
      each: Wait for each object before the next is written.
      end: Write all objects, and then wait for them.
  kind_timeout:
    description: How many seconds to wait for a kind that something else is still installing, once its document is next.
    type: int
    default: 0
  # Group: History
  revision:
    description:
      - Go back to a stored revision of O(apply_set), in place of applying O(template), O(src) or O(chart). Give its
        number, or V(previous) for the newest successful revision before the latest one.
      - Jobs and hooks do not run again. Generated values stay as they are, and so do Secrets outside of O(namespace).
    type: str
    version_added: 0.3.0
  note:
    description: Free text of up to 4096 bytes, which is stored with the revision of O(apply_set) or O(chart).
    type: str
    version_added: 0.3.0
  history_limit:
    description: How many revisions of O(apply_set) or O(chart) are kept, from 1 to 100.
    type: int
    default: 10
    version_added: 0.3.0
  lock_timeout:
    description:
      - How many seconds to wait for another run of the same O(apply_set). After that the task fails, and names that
        run.
    type: int
    default: 300
    version_added: 0.3.0
  # Group: Checks and review
  validate:
    description:
      - With O(state=rendered), check the documents against the schemas of Kubernetes and against CRDs, without a
        cluster. An empty mapping gives the default settings.
      - With any other state, the server checks each object, and this option says how it treats unknown fields. By
        default they fail the task.
    type: dict
    suboptions:
      fail_on_error:
        description: If this is false, a finding of the check or an unknown field gives only a warning.
        type: bool
      strict:
        description: If this is false, unknown fields are ignored.
        type: bool
        default: true
      version:
        description:
          - With O(state=rendered), the version of Kubernetes to check against, in quotes, such as V("1.31"). The
            default is the newest that the collection knows.
        type: str
      crds:
        description:
          - With O(state=rendered), files or folders on the control node with the CRDs of custom resources. CRDs among
            the documents count too.
        type: list
        elements: path
        default: []
        version_added: 0.3.0
  approve:
    description:
      - The RV(plan.digest) of a plan that was reviewed. Fail before any write if the current plan has a different
        digest, and show the diff.
      - A task with nothing to change always succeeds. With an empty string, any change fails the task.
      - To approve a whole playbook at once, use the callback P(k8s_template.core.plan#callback).
    type: str
    version_added: 0.2.0
  dest:
    description:
      - With O(state=rendered), write the documents to this file on the task's host. The file holds Secrets in full.
    type: path
  mode:
    description: The permissions of O(dest), in octal and in quotes. The default is V(0600).
    type: raw
  show_secrets:
    description: Show the values of Secrets, and values from Ansible Vault, in results, diffs and messages.
    type: bool
    default: false
  hidden_fields:
    description: Fields to omit from RV(result) and from diffs, such as V(metadata.annotations[example.com/key]).
    type: list
    elements: str
    default: []
  # Group: Images
  images:
    description: Changes to images, as in kustomize. An entry that matches no image gives a warning.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The image to change.
        type: str
        required: true
      newName:
        description: The name that the image gets.
        type: str
      newTag:
        description: The tag that the image gets.
        type: str
      digest:
        description: The digest that the image gets.
        type: str
  registry_mirrors:
    description:
      - Maps a registry or a prefix to its mirror. It applies after O(images). The longest match counts, and the key
        V(*) matches all other images.
    type: dict
    default: {}
  allowed_registries:
    description:
      - Fail before any write if an image is under none of these registries or prefixes, after the mirrors are applied.
      - It always looks as O(image_scope=all) does.
    type: list
    elements: str
    version_added: 0.2.0
  image_scope:
    description: Where O(images), O(registry_mirrors) and RV(images) look for images.
    type: str
    choices:
      pods: Look in the containers and image volumes of every Pod spec.
      all: Look also in the image fields of custom resources, and in arguments and environment variables.
    default: pods
    version_added: 0.2.0
  # Group: Field ownership
  field_scope:
    description:
      - A name that takes the place of the role's name in the field manager, C(k8s_template/ROLE/FILE). Use it where
        templates with the same file name each declare a part of one object.
    type: str
  # Group: For compatibility with kubernetes.core
  api_version:
    description:
      - The C(apiVersion) for documents that have none. With the default, the kind is searched in version C(v1) of every
        API group.
    type: str
    default: v1
    aliases: [api, version]
  kind:
    description: The kind for documents that have none. Plural, singular and short names work.
    type: str
  name:
    description: The name for documents that have none.
    type: str
  generate_name:
    description: A prefix from which the server makes a name. Each run then creates a new object.
    type: str
  apply:
    description:
      - Whether to use server-side apply, which removes the fields that a document no longer has. By default
        O(template), O(src) and O(chart) are applied, and anything else is patched.
    type: bool
  server_side_apply:
    description:
      - Settings for server-side apply. Without them, a field that somebody else has changed is changed back, with a
        warning.
    type: dict
    suboptions:
      field_manager:
        description: The name of the field manager. By default it is made from the name of the set or the template.
        type: str
      force_conflicts:
        description: Whether to change fields that another field manager owns. Otherwise such a field fails the task.
        type: bool
        default: false
  merge_type:
    description:
      - Patch the objects with these types of patch, each tried in turn. By default a patch is strategic, and a merge
        patch for kinds that do not support that.
    type: list
    elements: str
    choices: [merge, strategic-merge]
  force:
    description: Replace existing objects as a whole.
    type: bool
    default: false
  delete_all:
    description: With O(state=absent), O(kind) and no name, delete every object of that kind in the namespace.
    type: bool
    default: false
    aliases: [all]
  delete_options:
    description: How O(state=absent) deletes objects.
    type: dict
    suboptions:
      propagationPolicy:
        description: What becomes of the objects that the deleted one owns. The default is V(Background).
        type: str
        choices: [Foreground, Background, Orphan]
      gracePeriodSeconds:
        description: How many seconds the object gets to end.
        type: int
      preconditions:
        description: What must be true of the object for it to be deleted.
        type: dict
        suboptions:
          resourceVersion:
            description: The C(resourceVersion) that the object must have.
            type: str
          uid:
            description: The UID that the object must have.
            type: str
  wait_condition:
    description:
      - Wait for this condition, and not for the usual readiness. It does not apply to kinds that have no conditions.
        Beside a workload or a custom resource, it does not apply to a Service, claim, Namespace or CRD either.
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
  wait_sleep:
    description: How many seconds lie between two reads of an object, for a user who may not watch it.
    type: int
    default: 5
"""

EXAMPLES = r"""
- name: Apply a template, with its Namespace
  k8s_template.core.k8s_template:
    template: app.yaml.j2

- name: Roll out in order, wait for each object, and delete what the templates no longer have
  k8s_template.core.k8s_template:
    template:
      - app.yaml.j2
      - service.yaml.j2
    namespace: "{{ app_namespace }}"
    append_hash: true
    apply_set: app
    prune: true
    wait: true

- name: Change one field, and no other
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

- name: Check the template against the schemas of Kubernetes, without a cluster
  k8s_template.core.k8s_template:
    template: app.yaml.j2
    state: rendered
    validate: {}

- name: Delete the Service, and wait until it is gone
  k8s_template.core.k8s_template:
    template: service.yaml.j2
    namespace: "{{ app_namespace }}"
    state: absent
    wait: true
"""

RETURN = r"""
msg:
  description: What has failed, where it was written, and why.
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
      description:
        - The chart's notes, with secret values masked. They are empty after a removal, and after going back to a
          revision.
      type: str
summary:
  description: How many objects have ended in each action. Actions that no object has are listed with 0.
  returned: always
  type: dict
resources:
  description:
    - One entry for each document, in the order of work, and then one for each member that the task no longer declares.
  returned: always
  type: list
  elements: dict
  contains:
    id:
      description: The object's identity, as C(Kind.group/namespace/name).
      type: str
      sample: Deployment.apps/cache/mcrouter
    api_version:
      description: The API version.
      type: str
    kind:
      description: The kind.
      type: str
    namespace:
      description: The namespace, or null for a cluster-scoped object.
      type: str
    name:
      description: The name.
      type: str
    action:
      description:
        - What has become of the object. It is one of V(created), V(configured), V(unchanged), V(replaced), V(deleted),
          V(pruned), V(released), V(failed), V(skipped), V(rolled_back) and V(unknown).
        - V(released) means that the object was taken out of O(apply_set), and not deleted.
        - V(unknown) means that the write was sent, and that its outcome could not be found out.
      type: str
    changed:
      description:
        - Whether the object was written, or may have been. It is also true if the write succeeded and the wait failed.
      type: bool
    source:
      description:
        - The C(file), and the number of the C(document) in it, counted from 1. It is null for an object that no
          document names.
        - C(line) is the template's line of the refused field, or else of the document's start, if that is known. After
          a failure, C(file) is the template that has this line, which may be an included one.
      type: dict
    hook:
      description: The moment at which the hook ran, such as V(pre-upgrade).
      returned: for a Helm hook
      type: str
    error:
      description:
        - The C(code), C(reason), C(message) and C(fields) of a failure, and the C(variables) that its line reads.
      returned: failure
      type: dict
    restarts:
      description: Whether the write replaces Pods.
      type: bool
    drift:
      description: The fields that a person has added by hand, as a list of C(manager) and C(fields).
      type: list
      elements: dict
    ready:
      description: Whether the object became ready.
      returned: when it was waited for and has a verdict
      type: bool
    ready_assumed:
      description: True if the object counts as ready only because neither a rule nor its status says otherwise.
      returned: when readiness was assumed
      type: bool
    causes:
      description:
        - Why the object did not become ready. Each cause has the C(pod) and C(container) or null, Kubernetes'
          C(reason), a C(message), and the last lines of the C(log). Pods with the same cause are listed once.
      returned: when a wait failed and a cause was found
      type: list
      elements: dict
    validated:
      description: Whether the server has confirmed the prediction. It is false where only the schemas could be checked.
      returned: check mode
      type: bool
    rolled_back:
      description: Whether the write was undone.
      returned: when O(rollback) took effect
      type: bool
    reasons:
      description: Why the object was not simply written as its document says, such as a rule or an autoscaler.
      returned: when there are any
      type: list
      elements: str
    warnings:
      description: The warnings about this object, with those of the server.
      returned: when there are any
      type: list
      elements: str
plan:
  description: What the task set out to do. It is the same in check mode and in the real run.
  returned: when a plan was made
  type: dict
  contains:
    digest:
      description:
        - A digest of the cluster's identity and of all changes, secret values included, for the option O(approve).
      type: str
    summary:
      description: The lines with which the diff opens.
      returned: diff mode
      type: str
templates:
  description: The C(path) and the C(renderer) of each template. Where the renderer is V(ansible), C(reason) says why.
  returned: always
  type: list
  elements: dict
images:
  description: Every container image, sorted, after O(images) and O(registry_mirrors) are applied.
  returned: always
  type: list
  elements: str
diff:
  description:
    - For each changed object, its C(before) and C(after) as YAML, headed by its id.
    - Without C(-v), the schema of a CRD is folded.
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
    - For one object, this is the live object. For several, it has C(results), a list of C(changed), C(method) and
      C(result).
    - After a deletion by O(kind) and O(label_selectors), it is a list of the server's answers, if anything matched.
    - In a Secret, C(hidden_data) lists the keys in place of the data.
    - Any other object has C(has_masked_values) if a secret value in it is masked. No task will write such a value.
  returned: on success, and when the only object did not become ready
  type: raw
method:
  description: How the object was written. It is one of V(apply), V(create), V(update), V(replace) and V(delete).
  returned: on success with one object
  type: str
duration:
  description: How many seconds the task has waited.
  returned: on success with one object and O(wait)
  type: int
findings:
  description:
    - What the check without a cluster has found. Each finding has the C(id) of the object, the C(field), a C(message),
      its C(source) as in RV(resources[].source), and the C(variables) that its line reads.
  returned: with O(state=rendered) and O(validate)
  type: list
  elements: dict
  version_added: 0.3.0
why:
  description: The same as RV(msg). Ansible prints this key last, so that a long result ends with the cause.
  returned: after a failure, if RV(resources) or RV(findings) is not empty
  type: str
  version_added: 0.3.0
"""
