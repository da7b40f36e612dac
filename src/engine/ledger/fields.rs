//! The one rule for fields: a run never removes a field that it has just declared from another host, loop item, use
//! of a role, or file of the same name. The later of two such calls is told to write under a field manager of its own.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;
use cluster::object::Id;
use serde::{Deserialize, Serialize};

use super::cluster_id::ClusterId;
use super::{Page, entries, id_of};
use crate::engine::digest::digest;
use crate::engine::frontend::Caller;
use crate::engine::manifest::{Contest, Document, Sharing};
use crate::engine::plan::field_manager::passes;
use crate::engine::plan::{Method, Options};
use crate::engine::state::State;

/// What one call has declared under one field manager, from one folder.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// A digest of `pass`, `role_use` and `folder`.
    declarer: String,
    /// The host and the loop items.
    pass: String,
    role_use: String,
    folder: String,
    task: String,
    cluster: ClusterId,
    /// By a digest of the object's id.
    objects: HashMap<String, Declared>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Declared {
    /// A hash of which fields it has.
    shape: u64,
    /// A digest of the values of the pass that name those fields, if there are any.
    names: Option<String>,
}

struct Comparison<'a> {
    options: &'a Options,
    caller: &'a Caller,
    cluster: &'a ClusterId,
    /// Whether the field manager is that of a set.
    has_set: bool,
}

/// Notes the documents in the ledger, and gives each its [`Sharing`].
pub fn compare(
    options: &Options,
    caller: &Caller,
    cluster: &ClusterId,
    documents: &mut [Document],
) -> Result<()> {
    if options.writing.method != Method::Apply || !matches!(options.state, State::Present | State::Patched) {
        return Ok(());
    }
    let mut files: BTreeMap<_, Vec<&mut Document>> = BTreeMap::new();
    for document in documents {
        files.entry((document.file_name.clone(), document.folder.clone())).or_default().push(document);
    }
    let naming = &options.naming;
    let comparison = Comparison { options, caller, cluster, has_set: naming.apply_set.is_some() };
    for ((name, folder), mut documents) in files {
        let (manager, folder) = (naming.manager(name.as_deref()), folder.as_deref());
        let (ours, keys) = comparison.entry(&manager, folder, &documents);
        let earlier = comparison.page(&manager).append(&ours)?;
        for (document, contest) in documents.iter_mut().zip(comparison.contests(&ours, &keys, &earlier)) {
            document.sharing = Sharing { declarer: ours.declarer.clone(), contest, without_set: None };
        }
        if comparison.has_set {
            let without_set = Comparison { has_set: false, ..comparison };
            without_set.find_free(&naming.manager_without_set(name.as_deref()), folder, &mut documents);
        }
    }
    Ok(())
}

impl Comparison<'_> {
    fn page(&self, manager: &str) -> Page {
        Page::new(&self.caller.ledger, &format!("fields {manager}"))
    }

    /// Marks the documents whose fields nobody else has just declared under `manager`, so that a set may inherit them.
    fn find_free(&self, manager: &str, folder: Option<&Path>, documents: &mut [&mut Document]) {
        let (ours, keys) = self.entry(manager, folder, documents);
        let contests = self.contests(&ours, &keys, &self.page(manager).read());
        for (document, contest) in documents.iter_mut().zip(contests) {
            document.sharing.without_set = (contest == Contest::None).then(|| ours.declarer.clone());
        }
    }

    /// Also returns the key of each document in the entry's `objects`.
    fn entry(
        &self,
        manager: &str,
        folder: Option<&Path>,
        documents: &[&mut Document],
    ) -> (Entry, Vec<String>) {
        let Self { options, caller, .. } = *self;
        // A name that the user has given says by itself what belongs together.
        let is_chosen = options.naming.chosen.is_some();
        let ignores_role = is_chosen || options.naming.field_scope.is_some() || manager.contains("/charts/");
        let role_use = if ignores_role { String::new() } else { caller.role_use.clone() };
        let folder = folder.filter(|_| !is_chosen && !self.has_set).unwrap_or(Path::new(""));
        let folder = folder.strip_prefix(&caller.playbook_dir).unwrap_or(folder).display().to_string();
        let pass = format!("{} {}", caller.host, caller.item);

        let (mut keys, mut objects) = (Vec::new(), HashMap::new());
        for Document { object, .. } in documents.iter().map(|document| &**document) {
            let id: Id = id_of(object, options);
            let names = options.pass.as_ref().map(|pass| passes::naming_values(manager, pass, &id, object));
            let names = names.filter(|names| !names.is_empty()).map(|names| digest(&names.join("\n")));
            let key = digest(&id.to_string());
            objects.insert(key.clone(), Declared { shape: passes::shape_hash(object), names });
            keys.push(key);
        }
        let declarer = digest(&format!("{pass}\n{role_use}\n{folder}"));
        let (task, cluster) = (caller.task.clone(), self.cluster.clone());
        (Entry { declarer, pass, role_use, folder, task, cluster, objects }, keys)
    }

    fn contests(&self, ours: &Entry, keys: &[String], earlier: &str) -> Vec<Contest> {
        // Most pages have only our own entries, and need not be parsed.
        let is_ours_alone = earlier.lines().all(|line| line.contains(&ours.declarer));
        let mut earlier: Vec<Entry> = if is_ours_alone { Vec::new() } else { entries(earlier) };
        earlier.retain(|entry| entry.cluster.may_be_same(self.cluster));
        keys.iter().map(|key| self.contest(ours, key, &earlier)).collect()
    }

    fn contest(&self, ours: &Entry, key: &str, earlier: &[Entry]) -> Contest {
        let Some(declared) = ours.objects.get(key) else { return Contest::None };
        // Of each declarer, the last word counts.
        let said = earlier.iter().filter_map(|entry| Some((entry, entry.objects.get(key)?)));
        let last: HashMap<&str, _> = said.clone().map(|said| (said.0.declarer.as_str(), said)).collect();
        let own: Vec<_> = said.filter(|(entry, _)| entry.declarer == ours.declarer).collect();
        let differs = |(entry, theirs): &(&Entry, &Declared)| {
            // Passes whose own values name their fields get their field managers from those.
            let has_other_names =
                theirs.names.is_some() && declared.names.is_some() && theirs.names != declared.names;
            // What we declared alike in an earlier task is ours to revise.
            let was_ours_too = entry.task != ours.task
                && own.iter().any(|(then, said)| then.task == entry.task && said == theirs);
            theirs.shape != declared.shape && !has_other_names && !was_ours_too
        };
        last.into_values().filter(differs).map(|(entry, _)| self.kind(ours, entry)).max().unwrap_or_default()
    }

    fn kind(&self, ours: &Entry, theirs: &Entry) -> Contest {
        let follows_in_a_set = self.has_set && theirs.task != ours.task;
        let is_same_place =
            theirs.folder == ours.folder && (theirs.role_use == ours.role_use || follows_in_a_set);
        match (is_same_place, theirs.pass == ours.pass) {
            // With `prune`, a later task is the whole set.
            _ if follows_in_a_set && self.options.prune => Contest::None,
            (true, true) => Contest::None,
            (true, false) if self.options.pass.is_some() => Contest::Pass,
            _ => Contest::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::frontend::Pass;
    use crate::engine::manifest;
    use crate::testing::{plan_options, yaml};

    /// Each call is `TASK HOST ROLE-USE FOLDER KEYS`. Returns the contest of the last.
    fn last_contest(options: &str, calls: &[&str]) -> Contest {
        let (ledger, mut options) = (tempfile::tempdir().unwrap(), plan_options(options));
        options.pass = Some(Pass::default());
        let call = |text: &&str| {
            let [task, host, role_use, folder, keys] =
                Vec::from_iter(text.split(' ').map(str::to_owned)).try_into().unwrap();
            let caller = Caller { task, host, role_use, ledger: ledger.path().into(), ..Caller::default() };
            let object = yaml(&format!("{{kind: ConfigMap, metadata: {{name: c}}, data: {{{keys}}}}}"));
            let mut documents = manifest::documents(vec![object], "f", Some("f")).unwrap();
            documents[0].folder = Some(folder.into());
            compare(&options, &caller, &ClusterId::default(), &mut documents).unwrap();
            documents[0].sharing.contest
        };
        *Vec::from_iter(calls.iter().map(call)).last().unwrap()
    }

    #[test]
    fn a_later_call_is_contested_only_by_another_declarers_other_fields() {
        let (set, pruned) = ("{apply_set: s}", "{apply_set: s, prune: true}");
        for (options, calls, expected) in [
            ("{}", vec!["1 a r d x,z", "2 a r d x"], Contest::None),
            ("{}", vec!["1 a r d x", "1 b r d x"], Contest::None),
            ("{}", vec!["1 a r d x", "1 b r d z"], Contest::Pass),
            ("{}", vec!["1 a r d x", "2 b r d z"], Contest::Pass),
            ("{}", vec!["1 a r d x,z", "1 b r d x,z", "2 a r d x"], Contest::None),
            ("{}", vec!["1 a r d x,z", "1 b r d x,z", "2 a r d x", "2 b r d x"], Contest::None),
            ("{}", vec!["1 a r d x", "1 a other d z"], Contest::Other),
            ("{}", vec!["1 a r d x", "2 a r other z"], Contest::Other),
            ("{field_scope: s}", vec!["1 a r d x", "2 a other d z"], Contest::None),
            (set, vec!["1 a r d x", "2 a other other z"], Contest::None),
            (set, vec!["1 a r d x", "2 b r d z"], Contest::Pass),
            (pruned, vec!["1 a r d x", "2 b r d z"], Contest::None),
            (pruned, vec!["1 a r d x", "1 a other d z"], Contest::Other),
        ] {
            assert_eq!(last_contest(options, &calls), expected, "{options} {calls:?}");
        }
    }
}
