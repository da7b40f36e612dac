//! The option `revision`: reads a stored revision, whose documents and options take the place of the task's own.

use anyhow::{Context as _, Result};
use cluster::Cluster;
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::arguments::{ServerSideApply, Validate};
use super::{Arguments, release};
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::Caller;
use crate::engine::history::content::{Content, StoredDocument};
use crate::engine::history::{History, Restores, Revision};
use crate::engine::manifest::Document;
use crate::engine::manifest::rules::RuleEntry;
use crate::engine::plan::set::parent;
use crate::engine::plan::{MergeType, Method};
use crate::engine::release::Release;
use crate::engine::state::State;
use crate::engine::storage::ReadError;

/// Where values from the Vault land in practice.
const ALL_VALUES: [&str; 5] = ["data", "binaryData", "spec", "metadata.annotations", "metadata.labels"];

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Number(u64),
    Previous,
}

impl Wanted {
    pub fn parse(text: &str) -> Result<Self> {
        match text.trim() {
            "previous" => Ok(Self::Previous),
            number => number
                .parse()
                .map(Self::Number)
                .ok()
                .context("The option 'revision' must be a number, or 'previous'."),
        }
    }
}

/// The options that a revision stores, under the module's names. They say how its documents are written and shown.
#[derive(Serialize, Deserialize)]
pub struct StoredOptions {
    state: State,
    apply: bool,
    force: bool,
    merge_type: Option<Vec<MergeType>>,
    server_side_apply: Option<ServerSideApply>,
    validate: Option<Validate>,
    restart_on_config: bool,
    hidden_fields: Vec<String>,
    prune: bool,
    /// Only those for `keep`. Each document has its other rules with it.
    rules: Vec<RuleEntry>,
}

impl StoredOptions {
    pub fn of(arguments: &Arguments) -> Self {
        Self {
            state: arguments.state,
            apply: arguments.method() == Method::Apply,
            force: arguments.method() == Method::Replace,
            merge_type: arguments.merge_type.clone(),
            server_side_apply: arguments.server_side_apply.clone(),
            validate: arguments.validate.clone().map(|validate| Validate { crds: Vec::new(), ..validate }),
            restart_on_config: arguments.restart_on_config,
            hidden_fields: arguments.hidden_fields.clone(),
            prune: arguments.prune,
            rules: arguments.rules.iter().filter_map(RuleEntry::only_keep).collect(),
        }
    }

    fn restore(self, arguments: &mut Arguments) -> Result<(), Failure> {
        if arguments.prune && self.state == State::Patched {
            let message =
                "The revision only patched its objects (state: patched), so it cannot be applied with prune";
            return Err(Failure::new(Code::Invalid, message));
        }
        arguments.state = self.state;
        (arguments.apply, arguments.force, arguments.merge_type) =
            (Some(self.apply), self.force, self.merge_type);
        (arguments.server_side_apply, arguments.validate) = (self.server_side_apply, self.validate);
        arguments.restart_on_config = self.restart_on_config;
        arguments.prune |= arguments.prunes_as_revision_did && self.prune;
        arguments.rules.splice(..0, self.rules);
        let mut hidden = self.hidden_fields;
        hidden.retain(|field| !arguments.hidden_fields.contains(field));
        arguments.hidden_fields.extend(hidden);
        Ok(())
    }
}

pub struct Restored {
    pub revision: Revision,
    pub restores: Restores,
    pub documents: Vec<Document>,
    pub release: Option<Release>,
    /// The values from the Vault in this revision and in all others, which a diff may show as what is there now.
    pub masks: Vec<String>,
    /// The fields that must not be shown, for the sake of those others.
    pub hidden_fields: Vec<String>,
    pub warnings: Vec<String>,
}

/// Reads the revision that `arguments` ask for, and puts its options into them.
pub async fn read(
    cluster: &Cluster<'_>,
    arguments: &mut Arguments,
    caller: Option<&Caller>,
) -> Result<Restored, Failure> {
    let [wanted, name, namespace] = [&arguments.revision, &arguments.apply_set, &arguments.namespace]
        .map(|option| option.clone().unwrap_or_default());
    let Some((set, parent)) = parent::find(cluster, &name, &namespace).await? else {
        return Err(Failure::new(
            Code::NotFound,
            format!("There is no set '{name}' in the namespace {namespace}"),
        ));
    };
    let (state, wanted) = (set.read(&parent)?, Wanted::parse(&wanted)?);
    if state.is_history_damaged {
        let message = format!(
            "The history in {} is damaged. Deploy from the templates, which begins it again",
            set.parent_id()
        );
        return Err(Failure::new(Code::Invalid, message));
    }
    let history = &state.history;
    let revision = choose(history, wanted, caller).map_err(|problem| {
        Failure::new(Code::NotFound, format!("The set '{name}' has {problem}. {}", what_is_kept(history)))
    })?;

    let unreadable = |problem: ReadError| {
        let what = format!("Revision {} of the set '{name}' cannot be read", revision.number);
        match problem {
            ReadError::Api(error) => Failure::from(error).during(&what),
            problem => Failure::new(
                Code::Invalid,
                format!("{what}: {problem}. Go back to another, or deploy from the templates"),
            ),
        }
    };
    let content = Content::read(cluster, revision).await.map_err(unreadable)?;
    let options: StoredOptions =
        serde_json::from_value(content.options).map_err(|_| unreadable(ReadError::Damaged))?;
    options.restore(arguments)?;

    let mut restored = Restored {
        restores: Restores { number: revision.number, as_previous: wanted == Wanted::Previous },
        revision: revision.clone(),
        documents: content.documents.into_iter().map(StoredDocument::restored).collect(),
        release: None,
        masks: Vec::from_iter(content.masks),
        hidden_fields: Vec::new(),
        warnings: Vec::new(),
    };
    if let Some(reference) = &revision.release {
        restored.release =
            Some(release::going_back(cluster, reference, &namespace, &mut restored.documents).await?);
    }
    if let Some(latest) =
        history.latest().filter(|latest| !arguments.prune && latest.members != revision.members)
    {
        restored.warnings.push(format!(
            "Revision {} declares other objects than revision {}. Without prune, those that it lacks stay as they are now.",
            revision.number, latest.number
        ));
    }
    restored.mask_what_may_be_live(cluster, history).await?;
    Ok(restored)
}

impl Restored {
    async fn mask_what_may_be_live(
        &mut self,
        cluster: &Cluster<'_>,
        history: &History,
    ) -> Result<(), Failure> {
        let last_success = history.revisions.iter().rfind(|revision| revision.has_succeeded);
        let is_recent = |revision: &Revision| last_success.is_none_or(|last| revision.number >= last.number);
        let matters =
            |other: &&Revision| other.number != self.revision.number && (other.has_masks || is_recent(other));
        let others = history.revisions.iter().filter(matters);
        for (other, content) in
            join_all(others.map(async |other| (other, Content::read(cluster, other).await))).await
        {
            match content {
                Ok(content) => {
                    self.masks.extend(content.masks);
                    let options = serde_json::from_value::<StoredOptions>(content.options)
                        .ok()
                        .filter(|_| is_recent(other));
                    self.hidden_fields.extend(options.into_iter().flat_map(|options| options.hidden_fields));
                }
                Err(ReadError::Api(error)) => {
                    return Err(Failure::from(error).during("What must be masked cannot be read"));
                }
                Err(problem) if other.has_masks && is_recent(other) => {
                    self.hidden_fields.extend(ALL_VALUES.map(str::to_owned));
                    self.warnings.push(format!(
                        "No values are shown, since revision {} had some from the Vault, and cannot be read: {problem}.",
                        other.number
                    ));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }
}

fn choose<'h>(history: &'h History, wanted: Wanted, caller: Option<&Caller>) -> Result<&'h Revision, String> {
    match wanted {
        Wanted::Number(number) => history.find(number).ok_or_else(|| format!("no revision {number}")),
        Wanted::Previous => history
            .previous(caller.map(|caller| caller.task.as_str()))
            .ok_or_else(|| "no successful revision before its latest".to_owned()),
    }
}

fn what_is_kept(history: &History) -> String {
    let numbers: Vec<String> = history.revisions.iter().map(|revision| revision.number.to_string()).collect();
    if numbers.is_empty() {
        "It gets its first on its next run".into()
    } else {
        format!("It keeps {}", numbers.join(", "))
    }
}
