//! Fails a Service that asks for a node port or cluster IP which is still held by a Service that is to be pruned.
//!
//! Pruning the old one first would leave no Service at all if the task then failed, so the user has to decide.

use cluster::object::Object;
use serde_json::Value;

use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::plan::{Change, Goal, Step};

/// Returns the Service's node ports and cluster IPs, which no other Service in the cluster can have.
fn allocations(service: &Value) -> Vec<String> {
    let spec = if service.is("", "Service") { &service["spec"] } else { &Value::Null };
    let ports =
        spec.items("/ports").iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let ports =
        ports.filter_map(Value::as_u64).filter(|port| *port != 0).map(|port| format!("node port {port}"));
    let addresses = spec.items("/clusterIPs").iter().chain([&spec["clusterIP"]]).filter_map(Value::as_str);
    ports
        .chain(addresses.filter(|ip| !matches!(*ip, "" | "None")).map(|ip| format!("address {ip}")))
        .collect()
}

pub fn fail_services(steps: &mut [Step]) {
    let leaving = steps
        .iter()
        .filter(|step| step.target.goal == Goal::Pruned && matches!(step.change, Change::Delete(_)));
    let held: Vec<(String, String)> = leaving
        .flat_map(|step| {
            allocations(&step.target.object).into_iter().map(|held| (held, step.target.id.to_string()))
        })
        .collect();
    let is_written = |step: &&mut Step| {
        step.target.goal == Goal::Present && !matches!(step.change, Change::Skip(_) | Change::Unchanged)
    };
    for step in steps.iter_mut().filter(is_written) {
        let wanted = allocations(&step.declaration.object);
        if let Some((what, holder)) = held.iter().find(|(what, _)| wanted.contains(what)) {
            let message = format!(
                "the {what} is held by {holder}, which is pruned only after the rest has succeeded. \
                 Delete that Service first, or choose another"
            );
            step.change = Change::Failed(Stage::Resolving, Failure::new(Code::Invalid, message));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::removal::deletion_checks::Permit;
    use crate::testing::{plan_options, step};

    #[test]
    fn only_what_a_leaving_member_holds_is_a_clash() {
        let service = |spec: &str, goal| step(&format!("{{kind: Service, spec: {spec}}}"), goal);
        for (old, new, expected) in [
            ("{ports: [{nodePort: 30080}]}", "{healthCheckNodePort: 30080}", true),
            ("{ports: [{nodePort: 30080}]}", "{ports: [{nodePort: 30081}]}", false),
            ("{clusterIPs: [10.0.0.9]}", "{clusterIP: 10.0.0.9}", true),
            ("{clusterIP: None}", "{clusterIP: None}", false),
        ] {
            let mut steps = [service(new, Goal::Present), service(old, Goal::Pruned)];
            steps[1].change = Change::Delete(Permit::by_name(&plan_options("{}").deletion, None));
            fail_services(&mut steps);
            assert_eq!(matches!(steps[0].change, Change::Failed(..)), expected, "{new}");
        }
    }
}
