//! The options that control waiting. Both `k8s_template` and `k8s_info` have them.

use anyhow::{Context, Result, bail};
use base::coerce::boolean;
use cluster::object::readiness::WaitCondition;
use jinja::condition;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// `None` if the task does not say. [`Self::is_on`] has the answer.
    pub wait: Option<bool>,
    pub wait_timeout: u64,
    pub wait_sleep: u64,
    pub wait_condition: Option<WaitCondition>,
    pub wait_until: Option<String>,
    pub wait_fail_if: Option<String>,
    pub fail_fast: bool,
}

impl Options {
    /// Validates and normalizes the options.
    pub fn settle(&mut self) -> Result<()> {
        if let Some(condition) = &mut self.wait_condition {
            condition.status = match boolean(&condition.status.as_str().into()) {
                Some(true) => "True".into(),
                Some(false) => "False".into(),
                None if condition.status == "Unknown" => "Unknown".into(),
                None => bail!("The option 'wait_condition.status' must be True, False or Unknown."),
            };
        }
        if self.wait_until.is_some() && self.condition().is_some() {
            bail!("The options 'wait_until' and 'wait_condition' are mutually exclusive. Keep one.");
        }
        for (name, expression) in self.expressions() {
            condition::check(expression).with_context(|| format!("The option '{name}' is not valid"))?;
        }
        Ok(())
    }

    /// Whether the task waits. An expression always implies that. `fail_fast` and `wait_condition` do unless `wait` is
    /// false, since roles pass them along with a switch for `wait`.
    pub fn is_on(&self) -> bool {
        self.has_expression() || self.wait.unwrap_or(self.fail_fast || self.condition().is_some())
    }

    pub fn condition(&self) -> Option<&WaitCondition> {
        self.wait_condition.as_ref().filter(|condition| condition.r#type.is_some())
    }

    pub fn has_expression(&self) -> bool {
        self.expressions().next().is_some()
    }

    /// The expressions that are set, each with the name of its option.
    fn expressions(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let options = [("wait_until", &self.wait_until), ("wait_fail_if", &self.wait_fail_if)];
        options.into_iter().filter_map(|(name, expression)| Some((name, expression.as_deref()?)))
    }
}
