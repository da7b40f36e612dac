//! Builds the summary that is printed before a diff.

use cluster::object::Object;

use super::{Action, Outcome, Reporter, causes, crd};

/// Without `-v`, the summary names at most this many resources for each harmless type of change.
const MOST_NAMED: usize = 20;

/// The types of change: their actions, their sign, and their verb for a planned and for a completed
/// change. Destructive changes come first.
const SORTS: [(&[Action], char, [&str; 2]); 5] = [
    (&[Action::Deleted, Action::Pruned], '!', ["DELETE", "DELETED"]),
    (&[Action::Replaced], '!', ["RECREATE", "RECREATED"]),
    (&[Action::Created], '+', ["create", "created"]),
    (&[Action::Configured, Action::Failed], '~', ["change", "changed"]),
    (&[Action::Released], '-', ["release", "released"]),
];

/// The versions and fields that a change removes from a CRD. Empty for other kinds.
fn losses(outcome: &Outcome) -> Vec<String> {
    let sides = outcome.before.as_deref().zip(outcome.remains()).filter(|(before, _)| before.is_crd());
    sides.map(|(before, after)| crd::compare(before, after).losses).unwrap_or_default()
}

impl Reporter<'_> {
    /// Builds the summary. `changes` are the outcomes that have a diff.
    pub(super) fn summary(&self, changes: &[&Outcome], is_forecast: bool, digest: &str) -> String {
        let (hooks, others): (Vec<&Outcome>, Vec<&Outcome>) =
            changes.iter().partition(|outcome| outcome.target.event.is_some());
        let (mut counts, mut lines) = (Vec::new(), Vec::new());
        for (actions, sign, words) in SORTS {
            let word = words[usize::from(!is_forecast)];
            let of_sort: Vec<&&Outcome> =
                others.iter().filter(|outcome| actions.contains(&outcome.action)).collect();
            let mut unnamed = 0;
            for (position, outcome) in of_sort.iter().enumerate() {
                let (id, losses) = (&outcome.target.id, losses(outcome));
                if position >= MOST_NAMED
                    && sign != '!'
                    && !outcome.restarts
                    && losses.is_empty()
                    && !self.options.is_verbose
                {
                    unnamed += 1;
                    continue;
                }
                lines.push(format!(
                    "{sign} {word:<9} {id}{}",
                    if outcome.restarts { "  (restarts Pods)" } else { "" }
                ));
                lines.extend(
                    losses.iter().map(|loss| {
                        format!("! {:<9} {loss}", if is_forecast { "REMOVE" } else { "REMOVED" })
                    }),
                );
            }
            lines.extend(
                (unnamed > 0).then(|| format!("{sign} {word:<9} {unnamed} more, folded: -v names them")),
            );
            let to = if is_forecast { "to " } else { "" };
            counts.extend(
                (!of_sort.is_empty()).then(|| format!("{} {to}{}", of_sort.len(), word.to_lowercase())),
            );
        }
        for hook in &hooks {
            lines.extend(
                hook.target.event.map(|event| format!("> {:<9} {}  ({event})", "hook", hook.target.id)),
            );
        }
        counts.extend((!hooks.is_empty()).then(|| format!("{} as hooks", hooks.len())));
        let restarting = others.iter().filter(|outcome| outcome.restarts).count();
        counts.extend((restarting > 0).then(|| format!("{restarting} restarting Pods")));
        let heading = if counts.is_empty() { "nothing to do".to_owned() } else { counts.join(", ") };
        lines.insert(0, format!("Plan {digest}: {heading}"));
        causes::printable(&lines.join("\n"))
    }
}
