//! Chooses another request to send after a refusal that is not the manifest's fault.

use std::rc::Rc;

use cluster::object::input::{misplaced_keys, normalize, unknown_fields};
use cluster::object::kinds::project;
use cluster::object::{Live, Object};
use cluster::{ApiError, Validation, Verb, object};
use serde_json::Value;

use super::pre_apply_patch;
use crate::engine::plan::{MergeType, Write, WriteOptions};

/// The patch types to try, in order.
fn patch_types(options: &WriteOptions) -> Vec<Verb> {
    let chosen = Some(options.merge_type.as_slice()).filter(|types| !types.is_empty());
    let verb =
        |kind: &MergeType| if *kind == MergeType::Merge { Verb::MergePatch } else { Verb::StrategicPatch };
    chosen.unwrap_or(&[MergeType::StrategicMerge, MergeType::Merge]).iter().map(verb).collect()
}

pub fn first_patch_type(options: &WriteOptions) -> Verb {
    patch_types(options).first().copied().unwrap_or(Verb::StrategicPatch)
}

/// Returns the next write to try, or `None` if no fallback fits. Each fallback applies at most once or removes
/// something from the body, so repeated calls come to an end.
pub fn next(write: &Write, refusal: &ApiError, live: Option<&Live>, options: &WriteOptions) -> Option<Write> {
    if let Some(write) = without_misplaced_keys(write, refusal) {
        return Some(write);
    }
    match write.verb {
        Verb::Create if project::is_project(&write.body) && refusal.lacks_right("create") => {
            Some(Write { body: Rc::new(project::request_for(&write.body)), ..write.clone() })
        }
        Verb::Apply { .. } => {
            let is_plain = write.pre_apply_patch.is_none();
            let simpler = without_nulls(write, refusal)
                .or_else(|| live.and_then(|_| without_unknown_fields(write, refusal, options)))
                .or_else(|| without_apply(write, refusal, live, options));
            simpler.filter(|_| is_plain).or_else(|| {
                let pre_apply_patch = pre_apply_patch::for_obstacles(write, refusal, live?)?;
                Some(Write { pre_apply_patch: Some(pre_apply_patch), ..write.clone() })
            })
        }
        Verb::StrategicPatch | Verb::MergePatch => {
            without_rolling_update(write, refusal).or_else(|| next_patch_type(write, refusal, options))
        }
        _ => None,
    }
}

/// Drops the misplaced keys that the server reports as unknown. For a custom resource, only the server knows whether
/// such a key is a real field.
fn without_misplaced_keys(write: &Write, refusal: &ApiError) -> Option<Write> {
    let mut body = Value::clone(&write.body);
    let dropped = misplaced_keys::drop(&mut body, |misplaced| {
        refusal.has_unknown_field() && refusal.fields().contains(&misplaced)
    });
    (!dropped.is_empty() && write.patch.is_none()).then(|| Write {
        body: Rc::new(body),
        pre_apply_patch: None,
        ..write.clone()
    })
}

fn without_nulls(write: &Write, refusal: &ApiError) -> Option<Write> {
    let mut body = Value::clone(&write.body);
    let had_nulls = refusal.is(422) && normalize::drop_nulls_at(&mut body, "", &refusal.fields());
    had_nulls.then(|| Write { body: Rc::new(body), ..write.clone() })
}

/// Server-side apply refuses unknown fields whatever `fieldValidation` says. A patch would accept them, but could not
/// remove what has left the manifest.
fn without_unknown_fields(write: &Write, refusal: &ApiError, options: &WriteOptions) -> Option<Write> {
    let mut body = Value::clone(&write.body);
    let tolerated = refusal.unknown_fields().filter(|_| options.validation != Validation::Strict);
    let count = tolerated.filter(|path| unknown_fields::drop(&mut body, path)).count();
    (count > 0).then(|| Write { body: Rc::new(body), ..write.clone() })
}

/// Falls back to a create, if the user may not patch or tolerates unknown fields.
fn without_apply(
    write: &Write,
    refusal: &ApiError,
    live: Option<&Live>,
    options: &WriteOptions,
) -> Option<Write> {
    let is_tolerated = options.validation != Validation::Strict && refusal.has_unknown_field();
    match live {
        None if is_tolerated || refusal.lacks_right("patch") => Some(write.as_creation()),
        _ => None,
    }
}

/// Removes a Deployment's `rollingUpdate`, which the server filled in as a default and refuses with `type: Recreate`.
fn without_rolling_update(write: &Write, refusal: &ApiError) -> Option<Write> {
    let is_in_the_way = write.body.is("apps", "Deployment")
        && refusal.fields().contains(&"spec.strategy.rollingUpdate")
        && write.body.pointer("/spec/strategy/rollingUpdate").is_none();
    is_in_the_way.then(|| {
        let mut write = write.clone();
        for body in write.patch.iter_mut().chain([&mut write.body]) {
            object::set(Rc::make_mut(body), &["spec", "strategy", "rollingUpdate"], Value::Null);
        }
        write
    })
}

fn next_patch_type(write: &Write, refusal: &ApiError, options: &WriteOptions) -> Option<Write> {
    let types = patch_types(options);
    let other =
        types.iter().find(|verb| **verb != write.verb).filter(|_| types.first() == Some(&write.verb))?;
    matches!(refusal.code(), Some(400 | 415 | 422 | 500)).then(|| Write {
        verb: *other,
        patch: None,
        ..write.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{live, plan_options, refusal, yaml};

    const APPLY: Verb = Verb::Apply { force: true };
    const UNKNOWN: &str = r#"strict decoding error: unknown field "typo""#;

    fn write(verb: Verb, rest: &str) -> Write {
        let body = Rc::new(yaml(&format!("{{apiVersion: apps/v1, kind: Deployment, {rest}}}")));
        Write {
            verb,
            body,
            manager: "us".into(),
            sibling_managers: Vec::new(),
            pre_apply_patch: None,
            patch: None,
            needs_same_version: false,
        }
    }

    #[test]
    fn another_verb_is_tried_only_where_it_can_help() {
        let lenient = "{validate: {strict: false}}";
        for (verb, options, exists, code, message, expected) in [
            (APPLY, "{}", false, 403, "cannot patch resource", Some(Verb::Create)),
            (APPLY, "{}", true, 403, "cannot patch resource", None),
            (APPLY, "{}", false, 400, UNKNOWN, None),
            (APPLY, lenient, false, 400, UNKNOWN, Some(Verb::Create)),
            (APPLY, lenient, true, 400, UNKNOWN, None),
            (Verb::StrategicPatch, "{}", true, 415, "", Some(Verb::MergePatch)),
            (Verb::StrategicPatch, "{}", true, 403, "", None),
            (Verb::StrategicPatch, "{merge_type: [strategic-merge]}", true, 415, "", None),
            (Verb::MergePatch, "{}", true, 422, "", None),
            (Verb::Replace, "{}", true, 422, "", None),
        ] {
            let object = live("{}", &[]);
            let found = next(
                &write(verb, ""),
                &refusal(code, "", message),
                exists.then_some(&object),
                &plan_options(options).writing,
            );
            assert_eq!(found.map(|write| write.verb), expected, "{verb:?} {options} {code} {message}");
        }
    }

    #[test]
    fn a_field_in_the_way_goes_unless_it_is_anothers_and_we_may_not_force() {
        let object =
            live("{spec: {strategy: {rollingUpdate: {}}}}", &["them Update spec.strategy.rollingUpdate"]);
        let remedy = |verb| {
            let refusal = refusal(422, "Invalid", "spec.strategy.rollingUpdate: may not be specified");
            next(
                &write(verb, "spec: {strategy: {type: Recreate}}"),
                &refusal,
                Some(&object),
                &plan_options("{}").writing,
            )
        };
        assert!(remedy(APPLY).unwrap().pre_apply_patch.is_some());
        assert!(remedy(Verb::Apply { force: false }).is_none());
        assert_eq!(
            remedy(Verb::MergePatch).unwrap().body["spec"],
            yaml("{strategy: {type: Recreate, rollingUpdate: null}}")
        );
    }

    #[test]
    fn only_refused_nulls_are_dropped() {
        let refusal = refusal(422, "Invalid", "spec.a: must be a string");
        let found =
            next(&write(APPLY, "spec: {a: null, b: null}"), &refusal, None, &plan_options("{}").writing);
        assert_eq!(found.unwrap().body["spec"], yaml("{b: null}"));
    }
}
