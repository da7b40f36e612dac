//! The option `revision`: the documents of a stored revision that are not applied again.

use cluster::object::Object;

use crate::engine::plan::{Change, Skip, Step};

/// Such an object stays a member of the set, as it is now.
pub fn pass_over(step: &mut Step) {
    if !step.is_open() {
        return;
    }
    if step.target.is_withheld {
        let fate = if step.live().is_some() {
            "its live values stay"
        } else {
            "it is missing, and cannot be created"
        };
        let warning = format!("{fate}, since a revision holds no Secret from outside of the set's namespace");
        step.skip(Skip::NotApplicable, warning);
    } else if step.target.object.is("batch", "Job") || step.target.id.name.is_empty() {
        step.change = Change::Skip(Skip::NotApplicable);
        step.declaration.reasons.push("going back does not run it again".into());
    }
}
