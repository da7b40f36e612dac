use proptest::prelude::*;

use super::*;

const OURS: &str = "k8s_template.core.k8s_template";

fn migrated(text: &str, is_template: bool) -> Migration {
    let mut findings = scan(text, if is_template { Format::Template } else { Format::Yaml }).unwrap();
    reconcile(
        &mut Vec::from_iter(&mut findings),
        &Surroundings { texts: &[text], ..Surroundings::default() },
    );
    migrate(Path::new(""), text.into(), findings, &mut Totals::default())
}

/// In `text`, `<old|NEW>` is a name that changes.
fn assert_renames(text: &str, is_template: bool) {
    let marks = regex::Regex::new(r"<([\w./]+)\|(\w+)>").unwrap();
    let after = marks.replace_all(text, |mark: &regex::Captures| match &mark[2] {
        "K8S" => OURS,
        "INFO" => "k8s_template.core.k8s_info",
        "LOOKUP" => "k8s_template.core.k8s",
        "EXEC" => "k8s_template.core.k8s_exec",
        "STATUS" => "k8s_template.core.k8s_status",
        "KUSTOMIZE" => "k8s_template.core.kustomize",
        "HELMS" => "group/k8s_template.core.helm_and_kubernetes_core",
        _ => "group/k8s_template.core.k8s_and_kubernetes_core",
    });
    assert_eq!(migrated(&marks.replace_all(text, "$1"), is_template).after, after);
}

#[test]
fn every_way_to_name_a_module_is_renamed_and_nothing_else() {
    for text in [
        "- <kubernetes.core.k8s|K8S>: {kind: é}  # k8s: stays\n- '<k8s_info|INFO>':\n    name: k8s\n    kind: Pod",
        "\u{feff}- name: é k8s\r\n  <community.kubernetes.k8s|K8S>: kind=Pod\r\n",
        "- hosts: all\n  vars: {k8s: {a: 1}}\n  roles: [{name: r, k8s: {kind: 1}}]\n  handlers:\n  - block: [<k8s|K8S>: {}]",
        "- action: <k8s|K8S> kind=k8s\n- local_action: {module: <k8s_facts|INFO>, kind: Pod}",
        "- &first {<k8s|K8S>: {}}\n- *first\n- <<: *first\n  name: again",
        "- module_defaults: {<group/kubernetes.core.k8s|GROUP>: {}, <k8s|K8S>: {}, group/aws: {}}\n  block: [<k8s_exec|EXEC>: {}]",
        "- module_defaults: {<group/kubernetes.core.helm|HELMS>: {}}\n  <operator_sdk.util.k8s_status|STATUS>: {force: yes}",
        "a: <kubernetes.core.k8s|LOOKUP>\nb: \"{{ q(a, kind=lookup('<kustomize|KUSTOMIZE>')) }}\"\nplatform: k8s",
        "plugin: '<k8s|LOOKUP>'\nb: '{{ lookup(plugin, kind=1) }}'",
        "- set_fact: {tasks: [k8s: {}]}\n- other.collection.k8s: {}\n- community.okd.k8s: {}",
        "k8s: {tasks: [k8s: {}]}",
        "- debug: {}\n  with_<k8s|LOOKUP>: []\n  when: [q('<k8s|LOOKUP>')]\n  name: Use lookup('k8s')",
        r#"{a: "{{ lookup(\"<kubernetes.core.k8s|LOOKUP>\") }}", b: '{{ query(''<k8s|LOOKUP>'') }}'}"#,
        "a: !unsafe ['{{ q(\"k8s\") }}']\n# {{ q('k8s') }}\nb: |\n  {{ lookup('file', 'k8s') }}",
    ] {
        assert_renames(text, false);
    }
    assert_renames("{# q('k8s') #}{% raw %}{{ q('k8s') }}{% endraw %}{% if q(\n'<k8s|LOOKUP>') %}", true);
}

#[test]
fn what_is_not_safe_keeps_its_name_and_says_why() {
    for (text, line, why) in [
        ("- debug: {}\n- kubernetes.core.k8s_taint: {}", 2, "k8s_taint needs kubernetes.core. Patch"),
        ("- kubernetes.core.k8s_log: {follow: true}", 1, "no option 'follow'"),
        ("- helm: {name: a, force: '{{ b }}'}", 1, "force is not supported"),
        ("- helm: {name: a, history_max: 0}", 1, "history_max"),
        ("- helm: {name: a}\n  register: made\n- debug: {var: made.status.values}", 1, "show_secrets"),
        ("- openshift_build: {}", 1, "OpenShift's own"),
        ("- helm: {name: a, purge: no}", 1, "purge is not supported"),
        ("- {hosts: pods, connection: kubernetes.core.kubectl}", 1, "kubectl connection"),
        ("plugin: kubernetes.core.k8s\nb: '{{ q(plugin) }} {{ plugin }}'", 1, "more than a lookup"),
        ("b: '{{ q(plugin, kind=1) }}'", 1, "value was not found"),
        ("a: \"{{ 'kubernetes.core.k8s' if b }}\"", 1, "cannot be followed"),
        ("- {name: production, k8s: {version: 1}}", 1, "may be data"),
        ("- k8s: {append_hash: '{{ x }}'}", 1, "append_hash"),
        ("- k8s: {}\n  args: {src: 'ftp://a/b'}", 1, "ftp://"),
        ("- k8s: {}\n  register: made\n- debug: {var: \"made['result'].data.a\"}", 1, "show_secrets"),
        (
            "- hosts: a\n  collections: [community.okd, kubernetes.core]\n  tasks: [k8s: {}]",
            3,
            "OpenShift's module",
        ),
        ("- module_defaults: {k8s: {}}\n  block: [k8s: {}, k8s: {append_hash: yes}]", 1, "module_defaults"),
        (
            "- module_defaults: {group/k8s: {}}\n  block: [k8s_info: {}, community.okd.k8s: {}]",
            1,
            "group/k8s",
        ),
        ("a: '{{ b | kubernetes.core.k8s_config_resource_name }}'", 1, "needs kubernetes.core"),
    ] {
        let Migration { after, notes, .. } = migrated(text, false);
        assert_eq!((&*after, notes[0].line, notes[0].verdict), (text, line, Verdict::Stays));
        assert!(notes[0].text.contains(why), "{notes:?}");
    }
}

#[test]
fn a_difference_is_noted_only_where_it_can_show() {
    for (options, expected) in [
        ("{template: a.j2}", "it is applied"),
        ("{template: a.j2, apply: false}", ""),
        ("{src: a, state: absent, wait: true}", ""),
        ("{definition: {kind: Job}, wait: yes}", "wait knows more"),
        ("{definition: {kind: Deployment}, wait: yes, append_hash: no}", ""),
        ("kind=Pod state=absent all=yes", "without a namespace"),
        ("kind=Pod name=a state=absent", "without a namespace"),
        ("kind=Namespace name=a state=absent", ""),
        ("'{{ options }}'", "its options come"),
    ] {
        let Migration { after, notes, .. } = migrated(&format!("- k8s: {options}"), false);
        assert!(
            after.contains(OURS) && notes.len() == usize::from(!expected.is_empty()),
            "{options}: {notes:?}"
        );
        assert!(notes.iter().all(|note| note.text.starts_with(expected)), "{notes:?}");
    }
}

#[test]
fn a_result_that_will_differ_is_noted_where_it_is_read() {
    for (task, read, expected) in [
        ("k8s: {src: a}", "item.method == 'update'", Some("made.method will be 'apply'")),
        ("k8s: {src: a, append_hash: yes}", "made.method", Some("made.method will be 'apply'")),
        ("k8s: {src: a, apply: no}", "made.method", None),
        ("k8s: {src: a}", "made.changed", None),
        ("k8s_cp: {pod: a}", "made is changed", Some("made.changed is true only")),
        ("helm: {name: a}", "made['command']", Some("made.command is empty")),
    ] {
        let notes = migrated(&format!("- {task}\n  register: made\n- when: {read}"), false).notes;
        let note = notes.iter().find(|note| note.text.starts_with("made."));
        assert_eq!(note.is_some(), expected.is_some(), "{task}: {notes:?}");
        assert!(note.zip(expected).is_none_or(|(note, start)| note.text.starts_with(start)), "{notes:?}");
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_second_run_has_nothing_left_to_rename(
        text in r#"(- |k8s|: |\n|  |é|\r\n|\||&a |\*a|<<|action|block|\{\{ q\('k8s'\) \}\}|"|\[|\]){0,14}"#
    ) {
        if scan(&text, Format::Yaml).is_ok() {
            prop_assert_eq!(migrated(&migrated(&text, false).after, false).renames, 0);
        }
    }
}
