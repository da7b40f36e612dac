//! Refuses options of `k8s_template` that make no sense, alone or together.

use anyhow::{Result, bail};
use cluster::object::selector;

use super::Arguments;
use super::going_back::Wanted;
use crate::engine::plan::{Method, OnDrift};
use crate::engine::schema::{Catalog, Version};
use crate::engine::state::State;
use crate::modules::arguments::is_empty;

/// The notes of all revisions must fit into the set's parent, which holds 1 MiB.
const MOST_REVISIONS: usize = 100;
const LONGEST_NOTE: usize = 4096;

/// Checks the arguments, and returns them with the options that they imply, such as `wait` for `wait_until`.
pub fn checked(mut arguments: Arguments) -> Result<Arguments> {
    let has_empty_name = arguments.source.name.take_if(|name| name.is_empty()).is_some();
    if has_empty_name && arguments.state == State::Absent {
        bail!("The option 'name' is empty. Name what to delete, or omit the option.");
    }
    if arguments.namespace.as_deref() == Some("") {
        return Err(is_empty("namespace"));
    }
    arguments.images.check_options()?;
    arguments.waiting.settle()?;
    if let Some(chart) = &mut arguments.source.chart {
        // A removal works from the records of the Helm release, so its name is enough.
        if arguments.state == State::Absent && chart.reference.is_empty() {
            chart.reference = chart.release.clone().unwrap_or_default();
        }
        chart.settle()?;
    }
    if let Some(validate) = arguments.validate.as_ref().filter(|_| arguments.state == State::Rendered) {
        let version = Version::chosen(validate.version.as_deref())?;
        // Without a cluster, helm would let the chart choose its APIs for some other version.
        if let Some(chart) = &mut arguments.source.chart {
            chart.kube_version.get_or_insert_with(|| format!("{version}.0"));
            chart.api_versions.extend(Catalog::of(version).stable_apis());
        }
    }
    check_combinations(&arguments)?;
    check_history_options(&arguments)?;
    selector::parse(&arguments.label_selectors)?;
    arguments.file_mode()?;
    Ok(arguments)
}

fn check_combinations(options: &Arguments) -> Result<()> {
    let template = ("template", options.source.template.is_some());
    let src = ("src", options.source.src.is_some());
    let definition = ("definition", options.source.resource_definition.is_some());
    let prune = ("prune", options.prune);
    let apply_set = ("apply_set", options.apply_set.is_some());
    let dest = ("dest", options.dest.is_some());
    let selectors = ("label_selectors", !options.label_selectors.is_empty());
    let removes_set = (
        "state: absent with apply_set",
        apply_set.1 && options.state == State::Absent && options.source.kind.is_none(),
    );
    let chart = ("chart", options.source.chart.is_some());
    let revision = ("revision", options.revision.is_some());
    let is_stored = "A revision is applied as it was stored.";
    let whole_release = "It is about a whole Helm release.";
    let is_applied = "A chart is always applied.";
    let one_input = "Keep one, or use two tasks.";
    let partial = "The objects that the task skips would be deleted.";
    let conflicts = [
        (template, src, one_input),
        (template, definition, one_input),
        (src, definition, one_input),
        (revision, template, one_input),
        (revision, src, one_input),
        (revision, definition, one_input),
        (revision, chart, one_input),
        (revision, ("kind", options.source.kind.is_some()), one_input),
        (revision, ("patches", !options.source.patches.is_empty()), is_stored),
        (revision, selectors, is_stored),
        (
            ("name", options.source.name.is_some()),
            ("generate_name", options.source.generate_name.is_some()),
            "Keep one.",
        ),
        (("merge_type", options.merge_type.is_some()), ("apply", options.apply == Some(true)), "Keep one."),
        (("force", options.force), ("apply", options.apply == Some(true)), "Keep one."),
        (("force", options.force), ("merge_type", options.merge_type.is_some()), "Keep one."),
        (
            ("force", options.force),
            ("state: patched", options.state == State::Patched),
            "It would replace the whole object with the patch.",
        ),
        (
            dest,
            ("restart_on_config", options.restart_on_config),
            "A file cannot have what only the cluster knows. Set restart_on_config: false in this task, or use append_hash.",
        ),
        (prune, selectors, partial),
        (removes_set, selectors, partial),
        (prune, ("state: patched", options.state == State::Patched), partial),
        (chart, ("state: patched", options.state == State::Patched), is_applied),
        (
            ("approve", options.approve.is_some()),
            ("state: rendered", options.state == State::Rendered),
            "It makes no plan.",
        ),
        (chart, ("force", options.force), is_applied),
        (chart, ("merge_type", options.merge_type.is_some()), is_applied),
        (chart, ("apply: false", options.apply == Some(false)), is_applied),
        (chart, ("kind", options.source.kind.is_some()), one_input),
        (chart, ("name", options.source.name.is_some()), "The name of the release is chart.release."),
        (
            ("chart.take_over", options.source.chart.as_ref().is_some_and(|chart| chart.take_over)),
            selectors,
            whole_release,
        ),
        (("state: absent with chart", chart.1 && options.state == State::Absent), selectors, whole_release),
    ];
    for ((first, has_first), (second, has_second), advice) in conflicts {
        if has_first && has_second {
            bail!("The options '{first}' and '{second}' are mutually exclusive. {advice}");
        }
    }
    let is_rendered = options.state == State::Rendered;
    let is_patched_by_default = options.state == State::Present
        && options.method() == Method::Patch
        && options.apply.is_none()
        && options.merge_type.is_none()
        && !revision.1;
    let needs = [
        (prune, ("apply_set", apply_set.1 || chart.1), "to name the set of objects"),
        (revision, apply_set, "to name the set whose revision it is"),
        (revision, ("state: present", options.state == State::Present), "since it applies that revision"),
        (
            ("create_namespace", options.create_namespace),
            ("namespace", options.namespace.is_some() || is_rendered),
            "to name the namespace",
        ),
        (
            apply_set,
            ("namespace", options.namespace.is_some() || is_rendered),
            "to say where the set is recorded",
        ),
        (dest, ("state: rendered", is_rendered), "since it writes a file in place of a cluster"),
        (
            ("server_side_apply", options.server_side_apply.is_some() && is_patched_by_default),
            ("apply: true", false),
            "since a definition is patched otherwise",
        ),
        (
            ("drift: remove", options.drift == OnDrift::Remove && options.state == State::Present),
            ("apply: true", options.method() == Method::Apply || revision.1),
            "since only an apply knows the whole object",
        ),
        (("mode", options.mode.is_some()), dest, "to name the file"),
    ];
    for ((option, is_set), (needed, is_met), why) in needs {
        if is_set && !is_met {
            bail!("The option '{option}' needs '{needed}', {why}.");
        }
    }
    if !(template.1
        || src.1
        || definition.1
        || chart.1
        || options.source.kind.is_some()
        || revision.1
        || removes_set.1)
    {
        bail!(
            "There is nothing to work on. Set one of the options template, src, definition, chart or kind."
        );
    }
    if options.concurrency == 0 {
        bail!("The option 'concurrency' must be at least 1.");
    }
    Ok(())
}

fn check_history_options(options: &Arguments) -> Result<()> {
    options.revision.as_deref().map(Wanted::parse).transpose()?;
    if !(1..=MOST_REVISIONS).contains(&options.history_limit) {
        bail!("The option 'history_limit' must be from 1 to {MOST_REVISIONS}.");
    }
    if options.note.as_ref().is_some_and(|note| note.len() > LONGEST_NOTE) {
        bail!(
            "The option 'note' is longer than {LONGEST_NOTE} bytes. Shorten it, as with the filter truncate."
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;
    use crate::modules;
    use crate::modules::template::TemplateModule;
    use crate::modules::{Invocation, Module, Task};

    fn request(arguments: Value) -> Result<(Arguments, Task)> {
        let (arguments, task) =
            modules::parse::<TemplateModule>(serde_json::from_value(arguments)?, Invocation::default())?;
        Ok((checked(arguments)?, task))
    }

    #[test]
    fn the_documentation_and_the_types_name_the_same_options() {
        let names = |value: Value| value.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
        let (arguments, task) = request(json!({"kind": "Pod"})).unwrap();
        let mut typed = &names(json!(arguments)) | &names(json!(task.connection));
        typed.insert("show_secrets".into());
        assert_eq!(typed, names(modules::arguments::declared_in(TemplateModule::DOCUMENTATION).unwrap()));
    }

    #[test]
    fn aliases_and_coercions_are_ansibles() {
        let arguments = json!({"inline": {}, "wait": "yes", "wait_timeout": "30", "name": 7, "verify_ssl": 0,
            "label_selectors": "a=b,c", "wait_condition": "type=Ready status=no", "context": null});
        let (options, task) = request(arguments).unwrap();
        assert!(options.waiting.is_on() && options.source.resource_definition.is_some());
        assert_eq!((options.waiting.wait_timeout, options.source.name.as_deref()), (30, Some("7")));
        assert_eq!((task.connection.validate_certs, options.label_selectors.len()), (Some(false), 2));
        assert_eq!(options.waiting.wait_condition.unwrap().status, "False");
    }

    #[test]
    fn mistakes_come_with_advice() {
        for (arguments, advice) in [
            (json!({"tempalte": "a"}), "Did you mean 'template'?"),
            (json!({"src": "a", "state": "absnet"}), "Did you mean 'absent'?"),
            (json!({"src": "a", "images": [{"name": "a", "newtag": "1"}]}), "Did you mean 'newTag'?"),
            (json!({"src": "a", "template": "a"}), "mutually exclusive"),
            (json!({"src": "a", "prune": true}), "needs 'apply_set'"),
            (json!({"src": "a", "apply_set": "s"}), "needs 'namespace'"),
            (
                json!({"src": "a", "apply_set": "s", "namespace": "n", "prune": true, "state": "patched"}),
                "deleted",
            ),
            (
                json!({"src": "a", "apply_set": "s", "namespace": "n", "prune": true, "label_selectors": "a"}),
                "deleted",
            ),
            (json!({"src": "a", "wait": "perhaps"}), "true or false"),
            (json!({"src": "a", "state": "rendered", "dest": "d", "mode": 644}), "octal"),
            (json!({"src": "a", "registry_mirrors": {"gcr.io/*": "r.test"}}), "pattern"),
            (json!({"src": "a", "registry_mirrors": {"gcr.io": "https://r.test"}}), "https://"),
            (json!({"src": "a", "registry_mirrors": {"gcr.io": 5}}), "must map a registry"),
            (json!({"src": "a", "patches": ["p.yaml"]}), "a list of mappings"),
            (json!({"revision": 1}), "needs 'apply_set'"),
            (json!({"revision": "last", "apply_set": "s", "namespace": "n"}), "a number, or 'previous'"),
            (json!({"revision": 1, "apply_set": "s", "namespace": "n", "src": "a"}), "mutually exclusive"),
            (
                json!({"revision": 1, "apply_set": "s", "namespace": "n", "state": "absent"}),
                "needs 'state: present'",
            ),
            (json!({"src": "a", "history_limit": 0}), "from 1 to 100"),
            (json!({"src": "a", "note": "x".repeat(5000)}), "longer than"),
            (json!({"src": "a", "create_namespace": true}), "needs 'namespace'"),
            (json!({}), "nothing to work on"),
        ] {
            let error = request(arguments).err().unwrap().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
