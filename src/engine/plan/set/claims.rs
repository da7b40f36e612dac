//! Tracks which pass declares which member, where several hosts or loop items may use one set.
//!
//! The claims are stored in the ApplySet parent, because only the cluster knows which passes reach it. A member is
//! pruned by the last pass that stops declaring it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cluster::object::Id;

use crate::engine::frontend::SetPass;
use crate::engine::plan::field_manager::manager::digest;

/// Maps each pass, as `HOST/ITEM`, to the digests of the members that it declares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims(BTreeMap<String, BTreeSet<String>>);

/// Whether another pass still wants a member that this pass does not declare.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    Free,
    Claimed,
    /// A pass that has not stored its claims yet may declare it.
    Unknown,
}

/// Returns a short digest of a member's id. A collision is harmless: it only keeps an object from being pruned.
fn member(id: &Id) -> String {
    digest(&id.to_string())[..10].to_owned()
}

fn key(pass: &SetPass) -> String {
    format!("{}/{}", pass.host, pass.item)
}

impl Claims {
    /// Parses `PASS,PASS=MEMBER,MEMBER;PASS=MEMBER`. Passes with the same members share a group, which saves space.
    pub fn parse(text: &str) -> Self {
        let list = |text: &str| {
            text.split(',').filter(|word| !word.is_empty()).map(str::to_owned).collect::<BTreeSet<_>>()
        };
        let groups = text.split(';').filter_map(|group| group.split_once('='));
        Self(
            groups
                .flat_map(|(passes, members)| list(passes).into_iter().map(|pass| (pass, list(members))))
                .collect(),
        )
    }

    pub fn add<'i>(&mut self, pass: &SetPass, ids: impl IntoIterator<Item = &'i Id>) {
        self.0.entry(key(pass)).or_default().extend(ids.into_iter().map(member));
    }

    /// Drops this pass's claims on all members but `ids`, and forgets the passes that the play no longer has.
    pub fn keep_only<'i>(&mut self, pass: &SetPass, ids: impl IntoIterator<Item = &'i Id>) {
        let kept: BTreeSet<String> = ids.into_iter().map(member).collect();
        self.0.entry(key(pass)).or_default().retain(|member| kept.contains(member));
        let outdated: Vec<String> =
            self.0.keys().filter(|other| self.is_outdated(pass, other)).cloned().collect();
        self.0.retain(|other, _| !outdated.contains(other));
    }

    /// Drops this pass's claims on those of `ids` that another pass claims too, so that the last pass can prune them.
    pub fn yield_shared<'i>(&mut self, pass: &SetPass, ids: impl IntoIterator<Item = &'i Id>) {
        let shared: BTreeSet<String> =
            ids.into_iter().map(member).filter(|member| self.is_anothers(pass, member)).collect();
        self.0.entry(key(pass)).or_default().retain(|member| !shared.contains(member));
    }

    /// Returns the claims with those of this pass emptied, and those of every pass that claims exactly the same
    /// members. This serves predictions: such passes will most likely change as this one does.
    pub fn without_twins(&self, pass: &SetPass) -> Self {
        let own = self.0.get(&key(pass));
        let members =
            |members: &BTreeSet<String>| if Some(members) == own { BTreeSet::new() } else { members.clone() };
        Self(self.0.iter().map(|(other, claimed)| (other.clone(), members(claimed))).collect())
    }

    /// Decides whether this pass may prune the member `id`. `before` holds the claims from when this pass began.
    pub fn judge(&self, before: &Self, pass: &SetPass, id: &Id) -> Verdict {
        let (member, earlier) = (member(id), before.0.get(&key(pass)));
        // Hosts that use other clusters never store claims here, so other hosts are waited for during one run only.
        let hosts_have_reported = earlier.is_some()
            || pass.hosts.iter().all(|host| self.0.keys().any(|other| other.split('/').next() == Some(host)));
        let items_have_reported = self.items_have_reported(pass).unwrap_or(earlier.is_some());
        if self.is_anothers(pass, &member) {
            let is_vouched_for = self.0.iter().any(|(other, members)| {
                members.contains(&member) && *other != key(pass) && !has_left(pass, other)
            });
            if is_vouched_for { Verdict::Claimed } else { Verdict::Unknown }
        } else if earlier.is_some_and(|earlier| earlier.contains(&member))
            || hosts_have_reported && items_have_reported
        {
            Verdict::Free
        } else {
            Verdict::Unknown
        }
    }

    pub fn is_shared(&self, pass: &SetPass, id: &Id) -> bool {
        self.is_anothers(pass, &member(id))
    }

    fn items_have_reported(&self, pass: &SetPass) -> Option<bool> {
        Some(pass.items.as_ref()?.iter().all(|item| self.0.contains_key(&format!("{}/{item}", pass.host))))
    }

    fn is_anothers(&self, pass: &SetPass, member: &str) -> bool {
        let claims_it = |(other, members): (&String, &BTreeSet<String>)| {
            members.contains(member) && *other != key(pass) && !self.is_outdated(pass, other)
        };
        self.0.iter().any(claims_it)
    }

    /// Whether the claims of the pass `other` no longer count. An edited loop item has a new digest, so its old claims
    /// count until every item of this host has stored new ones.
    fn is_outdated(&self, pass: &SetPass, other: &str) -> bool {
        let is_our_hosts = other.split('/').next() == Some(&pass.host);
        has_left(pass, other) && (!is_our_hosts || self.items_have_reported(pass) == Some(true))
    }
}

/// Whether the play no longer has the host or the item of the pass `other`.
fn has_left(pass: &SetPass, other: &str) -> bool {
    let (host, item) = other.split_once('/').unwrap_or_default();
    let lacks_it = |items: &Vec<String>| !items.iter().any(|known| known == item);
    !pass.hosts.iter().any(|known| known == host)
        || host == pass.host && pass.items.as_ref().is_some_and(lacks_it)
}

impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
        for (pass, members) in &self.0 {
            groups.entry(members.iter().map(String::as_str).collect()).or_default().push(pass);
        }
        let groups =
            groups.iter().map(|(members, passes)| format!("{}={}", passes.join(","), members.join(",")));
        f.write_str(&groups.collect::<Vec<_>>().join(";"))
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn a_member_is_free_once_no_pass_can_want_it() {
        let id = Id::of(&serde_json::json!({"kind": "Pod"}));
        // The current pass is a/1. X stands for the member's digest.
        for (hosts, items, before, now, expected) in [
            ("a b", Some("1"), "a/1=X", "a/1=X", Free),
            ("a b", Some("1"), "a/1,b/1=X", "a/1=;b/1=X", Claimed),
            ("a b", Some("1"), "a/1,b/1=X", "a/1=X;b/1=", Free),
            ("a b", Some("1"), "", "a/1=", Unknown),
            ("a b", Some("1"), "", "a/1,b/1=", Free),
            ("a b", Some("1"), "a/1=", "a/1=", Free),
            ("a c", Some("1"), "a/1=;b/1=X", "a/1=;b/1=X", Free),
            ("a", Some("1 2"), "a/1=", "a/1=", Unknown),
            ("a", Some("1 2"), "a/2=", "a/1,a/2=", Free),
            ("a", Some("1 2"), "a/1,a/old=X", "a/1,a/old=X", Unknown),
            ("a", Some("1 2"), "a/old=X;a/2=", "a/old=X;a/1,a/2=", Free),
            ("a", None, "", "a/1=", Unknown),
            ("a", None, "a/1=;a/old=X", "a/1=;a/old=X", Claimed),
        ] {
            let list = |text: &str| text.split(' ').map(str::to_owned).collect();
            let pass =
                SetPass { host: "a".into(), item: "1".into(), hosts: list(hosts), items: items.map(list) };
            let [before, now] = [before, now].map(|text| Claims::parse(&text.replace('X', &member(&id))));
            assert_eq!(now.judge(&before, &pass, &id), expected, "{before} then {now}");
        }
    }
}
