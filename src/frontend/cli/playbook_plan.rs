//! Writes `plan.md` and `plan.json` from the draft that a check run has left. The callback plugin `plan` calls it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use base::atomic_file;
use indexmap::IndexSet;

use super::markdown::{LONGEST, fenced, with_diffs};
use super::terminal::{print, print_aside};
use crate::engine::review::Sort;
use crate::engine::review::notes::{self, Call};
use crate::engine::review::plan_file::{ClusterPlan, PlanFile, PlannedChange};

/// The room for each of the failures, the warnings and the tasks that cannot be predicted.
const SIDE_NOTE: usize = LONGEST / 10;
/// The room for the lists of changes of all clusters.
const LISTS: usize = LONGEST / 2;
/// A cluster's list is begun only with this much room left.
const SHORTEST_LIST: usize = 400;

/// Standard input has the hosts that failed, as JSON.
pub fn write(ledger: &Path, folder: &Path) -> ExitCode {
    match write_both(ledger, folder) {
        Ok(line) => {
            print(&line);
            ExitCode::SUCCESS
        }
        Err(error) => {
            print_aside(&format!("{}: {error:#}.", folder.display()));
            ExitCode::FAILURE
        }
    }
}

fn write_both(ledger: &Path, folder: &Path) -> Result<String> {
    let failed_hosts: Vec<String> = serde_json::from_reader(std::io::stdin())?;
    let calls = notes::read_draft(ledger)?;
    let plan = PlanFile::of(&calls);
    std::fs::create_dir_all(folder).context("the folder cannot be made")?;
    let (for_people, to_approve) = (folder.join("plan.md"), folder.join("plan.json"));
    atomic_file::replace(&for_people, &comment(&plan, &calls, &failed_hosts), 0o644)?;
    if !failed_hosts.is_empty() {
        return Ok(format!(
            "The run has failed, so there is no plan to approve. {} says why.\n",
            for_people.display()
        ));
    }
    atomic_file::replace(&to_approve, &plan.to_json(), 0o644)?;
    Ok(format!(
        "{}. Review {}, and approve {}.\n",
        totals(&plan.clusters),
        for_people.display(),
        to_approve.display()
    ))
}

fn comment(plan: &PlanFile, calls: &[Call], failed_hosts: &[String]) -> String {
    let mut text = String::from("### Kubernetes plan\n\n");
    let section = |heading: &str, lines: IndexSet<String>| match lines.is_empty() {
        true => String::new(),
        false => format!("**{heading}**\n\n{}", fenced("text", &Vec::from_iter(lines).join("\n"), SIDE_NOTE)),
    };
    let failures = calls
        .iter()
        .filter_map(|call| Some(format!("{} [{}]: {}", call.task, call.host, call.failure.as_ref()?)));
    if failed_hosts.is_empty() {
        text += &format!("{}.\n\n", totals(&plan.clusters));
    } else {
        text += &section(
            "The check run has failed on these hosts, so there is no plan to approve.",
            failed_hosts.iter().cloned().collect(),
        );
    }
    text += &section("These tasks have failed. The plan approves none of their changes.", failures.collect());
    text += &lists(&plan.clusters);
    text += &section(
        "Not predictable. These tasks run whatever the plan says.",
        plan.not_predictable.iter().cloned().collect(),
    );
    text += &section("Warnings", calls.iter().flat_map(|call| call.warnings.clone()).collect());

    let mut diffs = Vec::new();
    for (number, cluster) in (1..).zip(&plan.clusters) {
        let place = if plan.clusters.len() > 1 { format!("Cluster {number}: ") } else { String::new() };
        let titles: IndexSet<&String> =
            cluster.changes.iter().map(|change| &change.id).chain(cluster.diffs.keys()).collect();
        for title in titles {
            diffs.extend(
                cluster
                    .diffs
                    .get(title)
                    .into_iter()
                    .flatten()
                    .map(|diff| (format!("{place}{title}"), diff.clone())),
            );
        }
    }
    with_diffs(text, &diffs, "A run with `--check --diff` prints them")
}

/// What destroys is listed for all clusters before anything else takes room.
fn lists(clusters: &[ClusterPlan]) -> String {
    let needed = |cluster: &ClusterPlan| {
        let destroying = cluster.changes.iter().filter(|change| change.destroys);
        SHORTEST_LIST + destroying.map(|change| line(change).len() + 1).sum::<usize>()
    };
    let spare = LISTS.saturating_sub(clusters.iter().map(needed).sum()) / clusters.len().max(1);
    let mut text = String::new();
    for (index, cluster) in clusters.iter().enumerate() {
        let room = (needed(cluster) + spare).min(LISTS.saturating_sub(text.len()));
        if room < SHORTEST_LIST {
            return text
                + &format!(
                    "{} more clusters do not fit into a comment. `plan.json` lists them.\n\n",
                    clusters.len() - index
                );
        }
        let hosts = match Vec::from_iter(&cluster.hosts)[..] {
            [first, _, _, ..] => format!("{first} and {} more", cluster.hosts.len() - 1),
            ref few => Vec::from_iter(few.iter().map(|host| host.as_str())).join(" and "),
        };
        let (destroying, others) =
            cluster.changes.split_at(cluster.changes.partition_point(|change| change.destroys));
        let hidden = cluster
            .hidden
            .keys()
            .map(|task| format!("? hidden    The task '{task}' changes something, and has no_log."));
        let lines =
            [format!("# {}, from {hosts}", cluster.server)].into_iter().chain(destroying.iter().map(line));
        let lines = Vec::from_iter(
            lines
                .chain(hidden)
                .chain(others.iter().map(line))
                .map(|line| line.replace(char::is_control, " ")),
        );
        let heading = format!("#### Cluster {}: {}", index + 1, totals(std::slice::from_ref(cluster)));
        text += &format!("{heading}\n\n{}", fenced("diff", &lines.join("\n"), room));
    }
    text
}

fn line(change: &PlannedChange) -> String {
    let sign = match change.sort {
        _ if change.destroys => '!',
        Sort::Create => '+',
        Sort::Release => '-',
        Sort::Hook => '>',
        _ => '~',
    };
    let verb =
        if change.sort.destroys() { change.sort.verb().to_uppercase() } else { change.sort.verb().into() };
    let remarks =
        if change.remarks.is_empty() { String::new() } else { format!("  ({})", change.remarks.join("; ")) };
    format!("{sign} {verb:<9} {}{remarks}", change.id)
}

fn totals(clusters: &[ClusterPlan]) -> String {
    let mut counts: BTreeMap<Sort, usize> = BTreeMap::new();
    clusters
        .iter()
        .flat_map(|cluster| &cluster.changes)
        .for_each(|change| *counts.entry(change.sort).or_default() += 1);
    let mut parts: Vec<String> =
        counts.into_iter().map(|(sort, count)| format!("{count} to {}", sort.verb())).collect();
    parts.extend(
        clusters.iter().any(|cluster| !cluster.hidden.is_empty()).then(|| "changes under no_log".to_owned()),
    );
    if parts.is_empty() { "No change is predicted".into() } else { parts.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_plan_fits_a_comment_and_keeps_every_deletion() {
        let call = |number: usize| {
            let sort = if number % 100 == 99 { Sort::Delete } else { Sort::Create };
            let (id, cluster) = (format!("ConfigMap/shop/c{number}"), format!("cluster{}", number % 7));
            let diffs = vec![(id.clone(), "```\n@everyone\n".repeat(50))];
            let change = PlannedChange {
                sort,
                digest: id.clone(),
                id,
                destroys: sort.destroys(),
                remarks: Vec::new(),
            };
            let warnings = vec![format!("warning {number}")];
            Call {
                server: cluster.clone(),
                cluster,
                changes: vec![change],
                diffs,
                warnings,
                ..Call::default()
            }
        };
        let calls = Vec::from_iter((0..10_000).map(call));
        let text = comment(&PlanFile::of(&calls), &calls, &[]);
        assert!(text.len() <= LONGEST && text.contains("100 to delete, 9900 to create."));
        assert_eq!(text.matches("! DELETE").count(), 100);
    }
}
