//! Short spellings that the tests of the engine and the modules share.

pub use base::testing::*;
use cluster::ResourceType;
pub use cluster::testing::*;

use crate::engine::plan;
use crate::engine::plan::{Goal, Step};
use crate::modules;
use crate::modules::template::{Arguments, TemplateModule};

/// The arguments of a task with these options, for a template.
pub fn arguments(options: &str) -> Arguments {
    let mut given = yaml(options).as_object().unwrap().clone();
    if !given.contains_key("definition") {
        given.insert("template".into(), "app.yaml".into());
    }
    let (mut arguments, _) = modules::parse::<TemplateModule>(given, Default::default()).unwrap();
    arguments.waiting.settle().unwrap();
    arguments
}

pub fn plan_options(options: &str) -> plan::Options {
    arguments(options).for_planning(&Default::default(), &Default::default())
}

/// An open step for an object.
pub fn step(object: &str, goal: Goal) -> Step {
    let resource = ResourceType::known("v1", "Thing", "things", true);
    Step::found(std::rc::Rc::new(live(object, &[])), resource.into(), goal, "us".into())
}
