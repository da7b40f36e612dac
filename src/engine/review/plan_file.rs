//! `plan.json`, the file that gets approved. docs/review.md describes it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use base::text::read_text;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Sort;
use super::notes::Call;

const FORMAT: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct PlannedChange {
    #[serde(rename = "action")]
    pub sort: Sort,
    pub id: String,
    pub destroys: bool,
    pub remarks: Vec<String>,
    pub digest: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ClusterPlan {
    pub server: String,
    pub hosts: BTreeSet<String>,
    /// Those that destroy come first.
    pub changes: Vec<PlannedChange>,
    /// The digests of the changes that a task with `no_log` makes, by the task's name.
    pub hidden: IndexMap<String, BTreeSet<String>>,
    /// The diffs of the changes, by their titles.
    #[serde(skip)]
    pub diffs: IndexMap<String, BTreeSet<String>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PlanFile {
    pub clusters: Vec<ClusterPlan>,
    /// The names of the tasks that run whatever the plan says.
    pub not_predictable: Vec<String>,
}

impl PlanFile {
    /// A call that has failed adds nothing.
    pub fn of(calls: &[Call]) -> Self {
        let (mut clusters, mut seen) = (IndexMap::<&str, ClusterPlan>::new(), BTreeSet::new());
        for call in calls.iter().filter(|call| call.failure.is_none() && !call.changes.is_empty()) {
            let cluster = clusters.entry(&call.cluster).or_default();
            cluster.server.clone_from(&call.server);
            cluster.hosts.insert(call.host.clone());
            if call.is_hidden {
                let digests = call.changes.iter().map(|change| change.digest.clone());
                cluster.hidden.entry(call.task.clone()).or_default().extend(digests);
            } else {
                cluster
                    .changes
                    .extend(call.changes.iter().filter(|change| seen.insert(&change.digest)).cloned());
                for (title, diff) in &call.diffs {
                    cluster.diffs.entry(title.clone()).or_default().insert(diff.clone());
                }
            }
        }
        let mut clusters: Vec<ClusterPlan> = clusters.into_values().collect();
        clusters
            .iter_mut()
            .for_each(|cluster| cluster.changes.sort_by_key(|change| (!change.destroys, change.sort)));
        clusters.sort_by_cached_key(|it| {
            (!it.changes.iter().any(|change| change.destroys), it.server.clone(), it.hosts.clone())
        });
        let unpredictable = calls.iter().filter(|call| call.is_unpredictable).map(|call| call.task.clone());
        Self {
            clusters,
            not_predictable: Vec::from_iter(indexmap::IndexSet::<String>::from_iter(unpredictable)),
        }
    }

    pub fn to_json(&self) -> String {
        let mut file =
            json!({"format": FORMAT, "clusters": self.clusters, "not_predictable": self.not_predictable});
        file["checksum"] = checksum(file.clone()).into();
        format!("{file:#}\n")
    }
}

/// It shows damage, and is no signature: whoever can write the file can approve anything.
fn checksum(mut content: Value) -> String {
    content.sort_all_objects();
    hex::encode(openssl::sha::sha256(content.to_string().as_bytes()))
}

/// Returns the digests of all changes in the approved plan.
pub fn read(path: &Path) -> Result<BTreeSet<String>> {
    if path.as_os_str().is_empty() {
        bail!(
            "Nothing is approved, since K8S_TEMPLATE_APPROVED_PLAN is empty. Name a plan.json, or unset the variable."
        );
    }
    let digests = read_text(path).context("it cannot be read").and_then(|text| digests_in(&text));
    digests.map_err(|error| {
        anyhow::anyhow!(
            "Nothing is approved by {}, which K8S_TEMPLATE_APPROVED_PLAN names: {error:#}. Use the plan.json of a check \
             run that has succeeded.",
            path.display()
        )
    })
}

fn digests_in(text: &str) -> Result<BTreeSet<String>> {
    let mut file = base::json::parse(text.as_bytes()).ok().context("it is not whole JSON")?;
    if file["format"].as_u64().is_some_and(|format| format > FORMAT) {
        bail!("a later version of the collection has written it");
    }
    let stated = cluster::object::remove(&mut file, "", "checksum").context("it is no plan")?;
    if stated != checksum(file.clone()) {
        bail!("it was changed after it was written");
    }
    let plan: PlanFile = serde_json::from_value(file).ok().context("it is incomplete")?;
    let of_cluster = |cluster: ClusterPlan| {
        cluster.changes.into_iter().map(|change| change.digest).chain(cluster.hidden.into_values().flatten())
    };
    Ok(plan.clusters.into_iter().flat_map(of_cluster).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(cluster: &str, sort: Sort, digest: &str) -> Call {
        let (id, digest) = (format!("ConfigMap/{digest}"), digest.to_owned());
        let change = PlannedChange { sort, id, destroys: sort.destroys(), remarks: Vec::new(), digest };
        Call { cluster: cluster.into(), server: cluster.into(), changes: vec![change], ..Call::default() }
    }

    #[test]
    fn a_plan_has_each_change_once_and_what_destroys_first() {
        let calls = [
            call("a", Sort::Create, "one"),
            call("a", Sort::Create, "one"),
            call("b", Sort::Change, "two"),
            call("b", Sort::Delete, "three"),
            Call { is_hidden: true, ..call("b", Sort::Create, "four") },
            Call { failure: Some(String::new()), ..call("b", Sort::Create, "five") },
        ];
        let plan = PlanFile::of(&calls);
        let listed = plan.clusters.iter().flat_map(|cluster| &cluster.changes).map(|change| &*change.digest);
        assert_eq!(Vec::from_iter(listed), ["three", "two", "one"]);
        assert!(!plan.to_json().contains("ConfigMap/four"));
        assert_eq!(Vec::from_iter(digests_in(&plan.to_json()).unwrap()), ["four", "one", "three", "two"]);
    }

    #[test]
    fn a_damaged_plan_approves_nothing() {
        let whole = PlanFile::of(&[call("a", Sort::Create, "one")]).to_json();
        assert!(digests_in(&whole.replace('\n', "\r\n")).is_ok());
        for damaged in [&whole[..whole.len() / 2], &whole.replace("one", "two"), "", "{}", "[]", "null"] {
            assert!(digests_in(damaged).is_err(), "{damaged}");
        }
    }
}
