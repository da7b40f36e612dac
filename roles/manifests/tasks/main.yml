---
- name: Refuse applications that would take each other's resources
  vars:
    # One word for each application: a hash of its set's name, namespace and cluster.
    manifests_identities: >-
      {% for app in manifests_apps %}
      {% set own = {'namespace': app['namespace']} if 'namespace' in app else {} %}
      {% set options = {'apply_set': app.name} | combine(manifests_options, own, app.options | default({})) %}
      {% set cluster = [options.context | default(''), options.kubeconfig | default(''), options.host | default('')] %}
      {{ ([options.apply_set, options['namespace'] | default('')] + cluster) | map('string') | join(' ') | hash('sha256') }}
      {% endfor %}
  when: manifests_identities.split() | unique | length < manifests_apps | length
  ansible.builtin.fail:
    msg: >-
      Two applications in manifests_apps have the same name, or apply_set, in one namespace. Give each its own name.

# The loop is over positions, so that no application's variables are printed as a loop item.
- name: Take the applications in order
  ansible.builtin.include_tasks: app.yml
  vars:
    manifests_positions: "{{ range(manifests_apps | length) | list }}"
  loop: "{{ manifests_positions | reverse | list if manifests_state == 'absent' else manifests_positions }}"
  loop_control:
    loop_var: manifests_position
    label: "{{ manifests_apps[manifests_position].name }}"
