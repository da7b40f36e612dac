//! Holds one call's intents against the approved plan, and keeps what the call adds to a new plan.

use std::cell::RefCell;
use std::collections::BTreeSet;

use cluster::Cluster;
use cluster::object::Id;
use serde_json::Value;

use super::digests::{Keys, Recipe, side_by_side};
use super::notes::{Call, Note};
use super::plan_file::PlannedChange;
use super::{Intent, Review};
use crate::engine::failure::{Code, Failure};

/// How many of the changes that a plan lacks are named. Each costs the time of several digests.
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Reviewer {
    pub call: RefCell<Call>,
    pub note: RefCell<Note>,
}

fn no_digest() -> Failure {
    Failure::new(Code::Failed, "The digest of the plan cannot be computed")
}

impl Reviewer {
    /// Fails if the approved plan lacks one of the changes. A module calls it before its first write.
    pub async fn review(
        &self,
        review: &Review,
        cluster: &Cluster<'_>,
        intents: &[Intent],
    ) -> Result<(), Failure> {
        if !review.is_on()
            || !intents.iter().any(|intent| intent.form(review.follows(&intent.id, None)).is_some())
        {
            return Ok(());
        }
        let keys = Keys::fetch(cluster, intents).await;
        for approved in &review.approvals {
            check(review, &keys, intents, approved).await?;
        }
        if review.is_noted {
            self.keep(review, &keys, cluster.server(), intents).await?;
        }
        Ok(())
    }

    async fn keep(
        &self,
        review: &Review,
        keys: &Keys,
        server: String,
        intents: &[Intent],
    ) -> Result<(), Failure> {
        let cluster = keys.cluster();
        let (mut changes, mut recipes) = (Vec::new(), Vec::new());
        for intent in intents {
            let follows = review.follows(&intent.id, Some(&cluster));
            let Some(form) = intent.form(follows) else {
                continue;
            };
            let mut remarks = intent.remarks.clone();
            remarks.extend(follows.then(|| "an earlier task changes it first".to_owned()));
            let destroys = intent.sort.destroys() || intent.is_lossy;
            changes.push(PlannedChange {
                sort: intent.sort,
                id: intent.id.to_string(),
                destroys,
                remarks,
                digest: String::new(),
            });
            recipes.extend(keys.for_change(intent, form).into_iter().take(1));
        }
        let digests = side_by_side(recipes, Recipe::digest).await.ok_or_else(no_digest)?;
        for (change, digest) in changes.iter_mut().zip(digests) {
            change.digest = digest.ok_or_else(no_digest)?;
        }
        let mut note = self.note.borrow_mut();
        note.touched = changes.iter().map(|change| (change.id.clone(), cluster.clone())).collect();
        note.digests = changes.iter().map(|change| change.digest.clone()).collect();
        self.call.replace(Call { cluster, server, changes, ..Call::default() });
        Ok(())
    }

    pub fn has_planned(&self, id: &Id) -> bool {
        let id = id.to_string();
        self.call.borrow().changes.iter().any(|change| change.id == id)
    }

    /// Adds diffs to the plan, each as its title and its masked text.
    pub fn show(&self, diffs: impl IntoIterator<Item = (String, String)>) {
        self.call.borrow_mut().diffs.extend(diffs);
    }

    /// Returns `plan.digest`, and whether the option `approve` has it. That may be several digests, joined by `+`.
    pub async fn digest_of_task(
        review: &Review,
        cluster: &Cluster<'_>,
        intents: &[Intent],
        approve: Option<&str>,
    ) -> Option<(String, bool)> {
        let follows = |intent: &Intent| review.touched_by_role.contains(&intent.id.to_string());
        let forms =
            Vec::from_iter(intents.iter().filter_map(|intent| Some((intent, intent.form(follows(intent))?))));
        let has_changes = !forms.is_empty();
        let keys = if has_changes { Keys::fetch(cluster, intents).await } else { Keys::of_address(cluster) };
        let approved: Option<Vec<String>> = approve
            .filter(|_| has_changes)
            .map(|digests| digests.split('+').map(|digest| digest.trim().into()).collect());
        let judge = move |recipes: &Vec<Recipe>| {
            let mut digests = recipes.iter().filter_map(Recipe::short_digest);
            let shown = digests.next()?;
            let is_among = |approved: &Vec<String>| {
                approved.contains(&shown) || digests.any(|it| approved.contains(&it))
            };
            let is_approved = approved.as_ref().is_none_or(is_among);
            Some((shown, is_approved))
        };
        let recipes = keys.for_task(&forms);
        if has_changes { side_by_side(vec![recipes], judge).await?.pop()? } else { judge(&recipes) }
    }
}

async fn check(
    review: &Review,
    keys: &Keys,
    intents: &[Intent],
    approved: &BTreeSet<String>,
) -> Result<(), Failure> {
    let cluster = keys.cluster();
    let forms = intents
        .iter()
        .filter_map(|intent| Some((intent, intent.form(review.follows(&intent.id, Some(&cluster)))?)));
    let due: Vec<(&Intent, &Value)> = forms.collect();
    let recipes_of = |intent: &Intent| -> Vec<Vec<Recipe>> {
        intent.change.iter().chain(&intent.declarations).map(|form| keys.for_change(intent, form)).collect()
    };
    let is_approved = |digest: Option<String>| digest.is_some_and(|digest| approved.contains(&digest));
    // Nearly every change is found by its first recipe. The others are tried only for the rest.
    let first = due.iter().filter_map(|(intent, form)| keys.for_change(intent, form).into_iter().next());
    let digests = side_by_side(first.collect(), Recipe::digest).await.ok_or_else(no_digest)?;
    let mut lacking = Vec::new();
    for ((intent, _), digest) in due.into_iter().zip(digests) {
        if lacking.len() > MOST_NAMED || is_approved(digest) {
            continue;
        }
        let forms = recipes_of(intent);
        let likely = forms.iter().flat_map(|recipes| recipes.first());
        let unlikely = forms.iter().flat_map(|recipes| recipes.iter().skip(1));
        if !likely.chain(unlikely).any(|recipe| is_approved(recipe.digest())) {
            lacking.push(format!("{} {}", intent.sort.verb(), intent.id));
        }
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let more = if lacking.len() > MOST_NAMED { ", and more" } else { "" };
    lacking.truncate(MOST_NAMED);
    let message = format!(
        "This task wrote nothing, since the approved plan does not have these changes as they would be made now: {}{more}. \
         Make a new plan, and have it approved",
        lacking.join(", ")
    );
    Err(Failure::new(Code::NotApproved, message))
}
