//! A key of a Secret that has no value is stored as the empty string. That must not wipe a password by accident.

use cluster::object::Object;

use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::plan::{Change, Step};

/// Fails the step if such a key has a value in the live Secret.
pub fn refuse_emptying(step: &mut Step) {
    if !step.is_open() || step.target.valueless_keys.is_empty() {
        return;
    }
    let Some(live) = step.live() else {
        let keys = step.target.valueless_keys.join("', '");
        return step
            .edit_target()
            .warnings
            .push(format!("the key '{keys}' has no value, and is stored empty"));
    };
    let has_value = |key: &&String| !live.object["data"][key.as_str()].text("").is_empty();
    if let Some(key) = step.target.valueless_keys.iter().find(has_value) {
        let message = format!(
            "the key '{key}' has no value, which would empty the live one. Put its value in quotes, as in \
             {{{{ value | to_json }}}}, or write \"\" if it is meant to be empty"
        );
        let failure = Failure { fields: vec![format!("data.{key}")], ..Failure::new(Code::Invalid, message) };
        step.change = Change::Failed(Stage::Resolving, failure);
    }
}
