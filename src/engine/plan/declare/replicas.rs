//! Keeps the live replica count if an autoscaler controls it, or if the template no longer sets it.

use cluster::object::ownership::fields::Path;
use cluster::object::ownership::leave::Writing;
use cluster::object::ownership::{fields, managers};
use cluster::object::{Object, identity};

use super::Current;
use crate::engine::plan::Declaration;

#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    /// Whether it manages a workload with 0 replicas. A plain HorizontalPodAutoscaler takes 0 to mean that autoscaling
    /// is switched off.
    pub scales_to_zero: bool,
}

/// Returns the paths of the replica counts that the write would change, and that an autoscaler may control.
pub fn in_question(declaration: &mut Declaration, current: &Current) -> Vec<Path> {
    let (declared, live, usual) =
        (declaration.object.clone(), current.object, fields::path(&["spec", "replicas"]));
    let is_built_in = identity::is_built_in(live.group());
    // A patch that sets only the count is an explicit request to scale, so it is left as it is.
    let is_whole =
        declared["spec"]["template"].is_object() || !is_built_in && current.writing != Writing::Patch;
    if !is_whole || is_built_in && !live["spec"]["replicas"].is_number() {
        return Vec::new();
    }
    let mut counts = vec![usual.clone()];
    if !is_built_in {
        let scaled =
            managers::fields_of(current.managers().iter().filter(|entry| entry.subresource() == "scale"));
        counts.extend(fields::leaves(&scaled).filter(|path| **path != usual).cloned());
    }
    counts.retain(|path| {
        let Some(count) = fields::value_at(live, path) else { return false };
        match fields::value_at(&declared, path) {
            Some(declared) => {
                // An autoscaler may act between our read and our write.
                declaration.needs_same_version |= is_built_in;
                declared != count
            }
            None if !current.would_remove(path) => false,
            None if is_built_in => {
                declaration.leave(current, path, "the template does not set it");
                false
            }
            None => true,
        }
    });
    counts
}

pub fn settle(
    declaration: &mut Declaration,
    current: &Current,
    path: &Path,
    autoscaler: Option<&Autoscaler>,
) {
    let Some(Autoscaler { name, scales_to_zero }) = autoscaler else { return };
    let is_zero = |object| fields::value_at(object, path).is_some_and(|count| *count == 0);
    if is_zero(current.object) && !scales_to_zero {
        return;
    }
    if is_zero(&declaration.object) {
        declaration
            .warnings
            .push(format!("it is not scaled to 0, since {name} chooses its count. Remove that first"));
    }
    declaration.leave(current, path, &format!("{name} chooses it"));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::declare::adapted;
    use crate::testing::live;

    #[test]
    fn the_count_stays_under_an_autoscaler_and_when_it_is_given_up() {
        let workload = |count: Option<u64>| {
            let count = count.map(|count| format!("replicas: {count}")).unwrap_or_default();
            format!("{{apiVersion: apps/v1, kind: Deployment, spec: {{template: {{}}, {count}}}}}")
        };
        let (hpa, keda) = (Some(false), Some(true));
        for (declared, stored, manager, autoscaler, expected) in [
            (Some(1), 5, "them", hpa, None),
            (Some(1), 5, "us", hpa, Some(5)),
            (Some(1), 5, "them", None, Some(1)),
            (None, 5, "us", None, Some(5)),
            (None, 5, "them", None, None),
            (Some(2), 0, "them", hpa, Some(2)),
            (Some(2), 0, "them", keda, None),
            (Some(0), 5, "them", hpa, None),
        ] {
            let stored = live(&workload(Some(stored)), &[&format!("{manager} Apply spec.replicas")]);
            let autoscaler =
                autoscaler.map(|scales_to_zero| Autoscaler { name: "it".into(), scales_to_zero });
            let declaration = adapted(&workload(declared), &stored, |declaration, current| {
                for count in in_question(declaration, current) {
                    settle(declaration, current, &count, autoscaler.as_ref());
                }
            });
            assert_eq!(
                declaration.object["spec"]["replicas"].as_u64(),
                expected,
                "{declared:?} {manager} {autoscaler:?}"
            );
            assert_eq!(declaration.warnings.len(), usize::from(declared == Some(0)));
        }
    }
}
