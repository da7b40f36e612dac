//! The cases in which a Secret leaves its set without anybody meaning to lose values that nothing could bring back.

use std::collections::HashSet;

use cluster::object::Id;
use cluster::object::kinds::generated;

use crate::engine::history::content;
use crate::engine::manifest::hashed;
use crate::engine::plan::{Goal, Options, Step};

/// The plain ids of the declared objects whose names have a hash.
pub fn hashed_secrets(steps: &[Step]) -> HashSet<Id> {
    let declared = steps.iter().filter(|step| step.target.goal == Goal::Present);
    declared.filter_map(|step| hashed::plain_id(&step.target.object)).collect()
}

pub fn reason_to_stay(options: &Options, step: &Step, hashed: &HashSet<Id>) -> Option<&'static str> {
    let live = &step.live().filter(|_| step.target.goal == Goal::Pruned)?.object;
    let is_generated = generated::keys(live).iter().any(|key| generated::stored(live, key).is_some());
    let is_in_no_revision = || content::must_withhold(live, options.namespace.as_deref().unwrap_or_default());
    if options.is_going_back {
        (is_generated || is_in_no_revision())
            .then_some("no revision holds its values, and going back does not touch such Secrets")
    } else {
        let why =
            "it holds generated values, and has only lost the rule generate. Give that back, or delete it";
        (is_generated && hashed.contains(&step.target.id)).then_some(why)
    }
}
