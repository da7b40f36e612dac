//! Planning that only a chart's resources need: random values, objects that belong to another release, and removal.

use cluster::object::conventions::{helm, labels};
use cluster::object::ownership::fields;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::walk::Place;
use cluster::object::{Live, Object};
use serde_json::Value;

use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest::release::Release;
use crate::engine::manifest::rules::Rules;
use crate::engine::manifest::{Part, Unstable};
use crate::engine::plan::field_manager::manager;
use crate::engine::plan::removal::deletion_checks::{Permit, Reason};
use crate::engine::plan::removal::{delete_unless_refused, deletion_checks};
use crate::engine::plan::{Change, Goal, Skip, Step, Target, TaskScope};

/// Returns a warning for an object that the chart renders differently each time, unless a rule already handles that. If
/// this run must keep the existing random values, it also adds their fields to the rule `leave`.
pub fn heed_unstable(
    object: &Value,
    unstable: Unstable,
    rules: &mut Rules,
    release: &Release,
) -> Option<String> {
    let mut paths = match unstable {
        Unstable::Fields(paths) => paths,
        Unstable::Name => {
            return Some("the chart gives it a new name each time, so every run makes another. Set the name in its values".into());
        }
        Unstable::InstallOnly => {
            let warning = "the chart has it only for an install, so the next run may prune it. The rule keep: true prevents that";
            return (rules.keep != Some(true) && labels::keep(object).is_none()).then(|| warning.into());
        }
    };
    let places = |rules: &Rules| -> Vec<fields::Path> {
        rules.left_fields(object).iter().flat_map(|pattern| pattern.find(Place::top(object, &[]))).collect()
    };
    let mut cured = places(rules);
    cured.extend(rules.generated_keys().iter().map(|key| fields::path(&["data", key])));
    paths.retain(|path| {
        let named = places(&Rules { leave: Some(vec![path.clone()]), ..Rules::default() });
        !named.iter().any(|field| cured.iter().any(|left| field.starts_with(left)))
    });
    if paths.is_empty() || rules.is_create_only() {
        return None;
    }
    let leave: Vec<&String> = rules.leave.iter().flatten().chain(&paths).collect();
    let rule = format!(
        "{{target: {{kind: {}, name: {}}}, leave: {}}}",
        object.kind(),
        object.name(),
        serde_json::json!(leave)
    );
    let warning = format!(
        "the chart makes a new value for {} each time, so every rerun changes it. To keep the first, add to rules: {rule}",
        paths.join(", ")
    );
    if release.keeps_random_values() {
        rules.leave.get_or_insert_default().extend(paths);
    }
    Some(warning)
}

/// Returns the namespace and name of another release of ours that made this object. Only releases without a set are
/// found, since sets may share an object.
fn other_release(live: &Live, target: &Target) -> Option<String> {
    let start = format!("{PREFIX}charts/");
    let managers = Some(live).filter(|live| live.may_have_manager(&start))?.managers();
    let is_ours = |entry: &ManagerEntry| {
        [&target.manager, &target.manager_without_set]
            .iter()
            .any(|ours| manager::belongs_to(entry.name(), ours))
    };
    let theirs = managers.iter().find_map(|entry| entry.name().strip_prefix(&start))?;
    (!managers.iter().any(is_ours)).then(|| theirs.to_owned())
}

/// Fails each step of the chart whose object belongs to another release, whether we or Helm installed it. The exception
/// is a Helm release that the task takes over.
pub fn refuse_what_others_hold(scope: TaskScope<'_>, steps: &mut [Step]) {
    let is_concerned = |step: &&mut Step| {
        step.is_open() && step.target.part == Part::Chart && step.target.goal == Goal::Present
    };
    for step in steps.iter_mut().filter(is_concerned) {
        let Some(live) = step.live().cloned() else { continue };
        if let Some(other) = other_release(&live, &step.target) {
            let message = format!("it belongs to the release {other}. Give ours another name");
            step.change = Change::Failed(Stage::Resolving, Failure::new(Code::Invalid, message));
        }
        let Some(held_by @ (namespace, name)) = helm::release_of(&live.object) else { continue };
        // Some charts put Helm's release annotations into their own templates.
        if helm::release_of(&step.target.object) == Some(held_by) || scope.takes_over(&live).is_some() {
            continue;
        }
        let is_same_name = scope.release.is_some_and(|release| release.has_marked(&live.object));
        let cure =
            if is_same_name { "To make it ours, set chart.take_over" } else { "Give ours another name" };
        let message = format!("it belongs to the Helm release '{name}' in {namespace}. {cure}");
        step.change = Change::Failed(Stage::Resolving, Failure::new(Code::Invalid, message));
    }
}

/// Decides the removal of an object that belongs to a chart or to its Helm release. Returns `None` if the usual rules
/// for a removal apply.
pub fn leave_chart(scope: TaskScope<'_>, step: &mut Step, live: &Live) -> Option<Change> {
    let (target, release) = (step.target.clone(), scope.release?);
    let reason = match target.part {
        Part::Own | Part::Namespace => return None,
        Part::Chart if scope.set.is_some() => return None,
        Part::Chart => Reason::LeavesChart { manager: &target.manager },
        Part::Leftover => Reason::LeftOver { release },
        Part::HelmRecord => return Some(Change::Delete(Permit::for_record(live))),
        Part::ChartCrds => {
            step.declaration.reasons.push("what is in a chart's crds/ is never deleted".into());
            return Some(Change::Skip(Skip::NotApplicable));
        }
    };
    Some(delete_unless_refused(step, deletion_checks::permit(live, reason, &scope.options.deletion)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::manifest::release;
    use crate::testing::yaml;

    #[test]
    fn a_random_value_is_warned_of_until_a_rule_cures_it() {
        let secret =
            yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: eA==, user: eA==}}");
        let heed = |rules: &str, stage| {
            let mut rules: Rules = serde_json::from_value(yaml(rules)).unwrap();
            let unstable = Unstable::Fields(vec!["stringData.password".into()]);
            (
                heed_unstable(&secret, unstable, &mut rules, &Release { stage, ..Release::default() }),
                rules.leave,
            )
        };
        for cure in
            ["{leave: [data]}", "{leave: [data.password]}", "{generate: [password]}", "{create_only: true}"]
        {
            assert_eq!(heed(cure, None).0, None, "{cure}");
        }
        let (warning, leave) = heed("{leave: [data.user]}", None);
        let rule = r#"{target: {kind: Secret, name: db}, leave: ["data.user","stringData.password"]}"#;
        assert!(warning.unwrap().ends_with(rule) && leave.unwrap() == ["data.user"]);
        assert_eq!(heed("{}", Some(release::ReleaseStage::Installing)).1.unwrap(), ["stringData.password"]);
    }
}
