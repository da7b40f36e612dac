//! Decides which Pods a drain removes, and which ones forbid it.

use cluster::object::Object;
use serde_json::Value;

use super::DeleteOptions;

#[derive(Default)]
pub struct Selection {
    pub to_remove: Vec<Value>,
    pub warnings: Vec<String>,
    pub objections: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trait {
    Mirror,
    OfDaemonSet,
    HasLocalStorage,
    Unmanaged,
}

fn traits(pod: &Value) -> Vec<Trait> {
    let controller = pod.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    if pod.annotation("kubernetes.io/config.mirror").is_some() {
        return vec![Trait::Mirror];
    }
    if matches!(pod.text("/status/phase"), "Succeeded" | "Failed") {
        return Vec::new();
    }
    if controller.is_some_and(|owner| owner["kind"] == "DaemonSet") {
        return vec![Trait::OfDaemonSet];
    }
    let has_storage = pod.items("/spec/volumes").iter().any(|volume| volume.get("emptyDir").is_some());
    let both =
        [has_storage.then_some(Trait::HasLocalStorage), controller.is_none().then_some(Trait::Unmanaged)];
    both.into_iter().flatten().filter(|_| !pod.is_terminating()).collect()
}

pub fn select(pods: Vec<Value>, options: &DeleteOptions) -> Selection {
    let rules = [
        (Trait::Mirror, "mirror Pods", "stay", None),
        (
            Trait::OfDaemonSet,
            "Pods of a DaemonSet",
            "stay",
            Some(("ignore_daemonsets", options.ignore_daemonsets)),
        ),
        (
            Trait::HasLocalStorage,
            "Pods with local storage",
            "lose it",
            Some(("delete_emptydir_data", options.delete_emptydir_data)),
        ),
        (Trait::Unmanaged, "Pods without a controller", "go for good", Some(("force", options.force))),
    ];
    let mut selection = Selection::default();
    for (concerned, what, fate, permission) in rules {
        let found = pods.iter().filter(|pod| traits(pod).contains(&concerned));
        let names = Vec::from_iter(found.map(|pod| format!("{}/{}", pod.namespace(), pod.name()))).join(", ");
        match permission {
            _ if names.is_empty() => {}
            Some((option, false)) => selection
                .objections
                .push(format!("It has {what}: {names}. Set delete_options.{option} to let them {fate}.")),
            _ => selection.warnings.push(format!("These {what} {fate}: {names}.")),
        }
    }
    let stays = |pod: &Value| matches!(traits(pod)[..], [Trait::Mirror | Trait::OfDaemonSet]);
    selection.to_remove = pods.into_iter().filter(|pod| !stays(pod)).collect();
    selection
}

#[cfg(test)]
mod tests {
    use cluster::testing::yaml;

    use super::*;

    #[test]
    fn each_loss_needs_its_own_option_and_a_daemon_always_stays() {
        let storage = "spec: {volumes: [{emptyDir: {}}]}";
        let daemon =
            format!("{{metadata: {{ownerReferences: [{{kind: DaemonSet, controller: true}}]}}, {storage}}}");
        let some =
            DeleteOptions { delete_emptydir_data: true, ignore_daemonsets: true, ..DeleteOptions::default() };
        for (pod, options, removed, objections) in [
            (&*daemon, &some, 0, 0),
            (&daemon, &DeleteOptions::default(), 0, 1),
            (&format!("{{{storage}}}"), &some, 1, 1),
            (&format!("{{{storage}}}"), &DeleteOptions::default(), 1, 2),
            (&format!("{{{storage}, status: {{phase: Failed}}}}"), &DeleteOptions::default(), 1, 0),
            ("{metadata: {annotations: {kubernetes.io/config.mirror: x}}}", &some, 0, 0),
        ] {
            let selection = select(vec![yaml(pod)], options);
            assert_eq!(
                (selection.to_remove.len(), selection.objections.len()),
                (removed, objections),
                "{pod}"
            );
        }
    }
}
