//! Takes over fields from the managers that wrote the same manifest before us. While they share a field, removing it
//! from the template would not remove it from the cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use super::fields::{Fields, Path, has_below, item_keys, value_at};
use super::managers::{ManagerEntry, PREFIX, applied_by, is_content};
use super::{fields, managers};
use crate::object::compare::{content, defaults};
use crate::object::input::normalize::LAST_APPLIED;
use crate::object::{Live, Object, remove};

pub struct Takeover<'a> {
    manager: &'a str,
    /// The managers that are known to be in use beside ours: those of other sets, and of other passes of our task.
    sibling_managers: &'a [String],
    /// The server-side apply managers that we may take over from.
    former: Vec<String>,
}

impl<'a> Takeover<'a> {
    /// Creates a takeover that leaves other apply managers alone, as is right for an object that we have applied
    /// before.
    pub fn new(manager: &'a str, sibling_managers: &'a [String]) -> Self {
        Self { manager, sibling_managers, former: Vec::new() }
    }

    /// If this was our first apply, also takes over from kubectl's apply, and from any template that shares at least
    /// half of its fields with us, which is what a renamed template looks like. If that template is still in use, its
    /// next run takes its share back, and from then on both own the fields.
    pub fn after_apply(self, before: &[ManagerEntry], after: &[ManagerEntry]) -> Self {
        if !applied_by(before, self.manager).is_empty() {
            return self;
        }
        let ours = applied_by(after, self.manager);
        let is_former = |name: &&str| {
            let theirs = applied_by(before, name);
            let (passing, staying): (Vec<_>, Vec<_>) =
                fields::leaves(&theirs).partition(|path| ours.contains(*path));
            !name.starts_with(PREFIX) || passing.len() >= staying.len()
        };
        Self {
            former: before.iter().map(ManagerEntry::name).filter(is_former).map(str::to_owned).collect(),
            ..self
        }
    }

    /// The managers with which to meet our first apply of `manifest`, or `None` if they need no change.
    ///
    /// Only a first apply can tell a former manager from one that is still in use. So the fields that we would share
    /// with a former one become ours beforehand, and no interruption can leave them shared.
    pub fn before_first_apply(self, manifest: &Value, live: &Live) -> Option<Vec<ManagerEntry>> {
        let (before, manager) = (live.managers(), self.manager);
        let applied = |fields: &Fields| managers::entry(manager, "Apply", live.object.api_version(), fields);
        let mut declared = managers::fields_of(&before);
        declared.retain(|path| value_at(manifest, path).is_some());
        let predicted = [before.clone(), vec![applied(&declared)]].concat();
        let takeover = self.after_apply(&before, &predicted);

        // A field with another value is left to the apply, which takes it or reports the conflict.
        let is_shared = |path: &Path| {
            declared.contains(path)
                && (has_below(&declared, path) || value_at(manifest, path) == value_at(&live.object, path))
        };
        let (mut after, mut ours) = (Vec::new(), Fields::new());
        for entry in before {
            if entry.is_apply() && entry.is_predecessor() && takeover.yields(&entry, &live.object, &predicted)
            {
                let theirs = entry.fields();
                let kept = kept(&theirs, is_shared);
                ours.extend(theirs.into_iter().filter(is_shared));
                after.extend(managers::narrowed(entry, |path| kept.contains(path)));
            } else {
                after.push(entry);
            }
        }
        (!ours.is_empty()).then(|| [after, vec![applied(&ours)]].concat())
    }

    fn is_former(&self, entry: &ManagerEntry) -> bool {
        self.former.iter().any(|former| former == entry.name())
    }

    fn yields(&self, entry: &ManagerEntry, object: &Value, managers: &[ManagerEntry]) -> bool {
        if entry.name() == "helm" && entry.subresource().is_empty() {
            // Take over from Helm only if we declare more than Helm alone owns. Otherwise, removing a template that
            // only adds to a chart's object would remove the chart's values too.
            let (ours, theirs) = (applied_by(managers, self.manager), entry.fields());
            let theirs_alone =
                content::chosen(object, &theirs).into_iter().filter(|path| !ours.contains(*path));
            return content::chosen(object, &ours).len() > theirs_alone.count();
        }
        entry.is_predecessor()
            && entry.subresource().is_empty()
            && !entry.is_apply_of(self.manager)
            && !self.sibling_managers.iter().any(|peer| peer == entry.name())
            && (!entry.is_apply() || self.is_former(entry))
    }

    /// Whether [`Self::carried_out`] has anything to do.
    pub fn is_due(&self, object: &Value, managers: &[ManagerEntry]) -> bool {
        let mut predecessors =
            managers.iter().filter(|entry| self.yields(entry, object, managers)).peekable();
        let ours =
            if predecessors.peek().is_some() { applied_by(managers, self.manager) } else { Fields::new() };
        let has_share = |entry: &ManagerEntry| {
            let theirs = entry.fields();
            // Our first apply may have taken every field that they declared, and left them only defaults.
            self.is_former(entry) && entry.is_predecessor()
                || kept(&theirs, |path| ours.contains(path)) != theirs
        };
        predecessors.any(has_share) || has_outdated_copy(object, managers)
    }

    /// Returns the object as it is once our predecessors have given up the fields that we apply, and the server's
    /// defaults. A field without an owner keeps its value, and is removed when its parent is.
    pub fn carried_out(&self, live: &Live, with_defaults: Option<&Value>) -> Live {
        let (mut object, managers) = (Value::clone(&live.object), live.managers());
        let ours = applied_by(&managers, self.manager);
        let release = |entry: ManagerEntry| {
            if !self.yields(&entry, &object, &managers) {
                return Some(entry);
            }
            let theirs = entry.fields();
            let is_default = |path: &Path| match with_defaults {
                _ if entry.is_apply() => false,
                Some(defaults) => value_at(defaults, path).is_some_and(|default| {
                    has_below(&theirs, path) || value_at(&object, path) == Some(default)
                }),
                None => defaults::is_usual_in_pod(&object, path),
            };
            let kept =
                kept(&theirs, |path| ours.contains(path) || has_below(&ours, path) || is_default(path));
            managers::narrowed(entry, |path| kept.contains(path))
        };
        let managers: Vec<ManagerEntry> = managers.iter().cloned().filter_map(release).collect();
        if has_outdated_copy(&object, &managers) {
            remove(&mut object, "/metadata/annotations", LAST_APPLIED);
        }
        Live::with_managers(object, &managers)
    }
}

/// Whether the object has a `last-applied-configuration` annotation that is no longer needed. `kubectl apply` needs it
/// for as long as it owns any content.
fn has_outdated_copy(object: &Value, managers: &[ManagerEntry]) -> bool {
    let still_applies = |entry: &ManagerEntry| {
        entry.owns(&["metadata", "annotations", LAST_APPLIED]) && entry.fields().iter().any(is_content)
    };
    object.annotation(LAST_APPLIED).is_some() && !managers.iter().any(still_applies)
}

/// Returns `theirs` without the fields that `goes` picks. A list item in which a field remains keeps its keys too.
fn kept(theirs: &Fields, goes: impl Fn(&Path) -> bool) -> Fields {
    let mut kept: Fields = theirs.iter().filter(|path| !goes(path)).cloned().collect();
    for path in kept.clone() {
        for (depth, keys) in
            path.iter().enumerate().filter_map(|(depth, step)| Some((depth, item_keys(step)?)))
        {
            let item = path[..=depth].to_vec();
            let identity = keys
                .keys()
                .map(|key| [item.clone(), vec![format!("f:{key}")]].concat())
                .chain([item.clone()]);
            kept.extend(identity.filter(|path| theirs.contains(path)));
        }
    }
    kept
}

/// Returns a formatted path and a manager's name for each of `paths` in which another manager owns something.
pub fn others_within(managers: &[ManagerEntry], manager: &str, paths: &[Path]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for entry in managers.iter().filter(|entry| entry.name() != manager) {
        let theirs = entry.fields();
        let touched = paths.iter().filter(|path| theirs.contains(*path) || has_below(&theirs, path));
        found.extend(touched.map(|path| (fields::spell(path), entry.name().to_owned())));
    }
    found
}

/// Returns the object with `manager` as the only owner of `paths` and of everything below them. Its next apply then
/// removes them.
pub fn claim(live: &Live, manager: &str, paths: &[Path]) -> Live {
    let is_elsewhere = |field: &Path| !paths.iter().any(|path| field.starts_with(path));
    let mut entries: Vec<ManagerEntry> =
        live.managers().into_iter().filter_map(|entry| managers::narrowed(entry, is_elsewhere)).collect();
    let claimed = paths.iter().cloned().collect();
    managers::add(&mut entries, managers::entry(manager, "Apply", live.object.api_version(), &claimed));
    Live::with_managers(Value::clone(&live.object), &entries)
}

/// A warning for each manager whose value an apply overwrote.
pub fn taken_back(before: &Live, after: &Live, manager: &str, verb: &str) -> Vec<String> {
    let (ours, old) = (applied_by(&after.managers(), manager), before.managers());
    let mut lost: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for entry in old.iter().filter(|entry| entry.name() != manager) {
        let theirs = entry.fields();
        let shared =
            theirs.intersection(&ours).filter(|path| !has_below(&ours, path) && !has_below(&theirs, path));
        for path in shared.filter(|path| value_at(&before.object, path) != value_at(&after.object, path)) {
            lost.entry(entry.name()).or_default().push(fields::spell(path));
        }
    }
    lost.iter()
        .map(|(other, paths)| format!("{verb} back {} from the field manager '{other}'", paths.join(", ")))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{entry, live, spelt, yaml};

    #[test]
    fn a_predecessor_keeps_only_what_it_alone_set() {
        let object = live(
            "{l: [{name: app, image: i, policy: default, extra: 1}]}",
            &[
                "ours Apply l[app] l[app].name l[app].image",
                "OpenAPI-Generator Update l[app] l[app].name l[app].image l[app].policy l[app].extra",
                "a-controller Update l[app].image",
            ],
        );
        let takeover = Takeover::new("ours", &[]);
        assert!(takeover.is_due(&object.object, &object.managers()));
        let taken =
            takeover.carried_out(&object, Some(&yaml("{l: [{name: app, image: i, policy: default}]}")));
        assert_eq!(
            spelt(&taken.managers())[1..],
            [
                "OpenAPI-Generator l[name=app] l[name=app].extra l[name=app].name",
                "a-controller l[name=app].image"
            ]
        );
        assert!(!takeover.is_due(&taken.object, &taken.managers()));
    }

    #[test]
    fn a_template_is_succeeded_if_it_looks_renamed_and_is_no_peer() {
        let sibling_managers = ["k8s_template/peer".to_owned()];
        for (name, theirs, expected) in [
            ("k8s_template/old", "a b", true),
            ("k8s_template/base", "a b c", false),
            ("k8s_template/peer", "a", false),
            ("kubectl", "a b c", true),
            ("flux", "a", false),
        ] {
            let before = [entry(name, "Apply", theirs)];
            let after = [entry(name, "Apply", theirs), entry("ours", "Apply", "a")];
            let takeover = Takeover::new("ours", &sibling_managers).after_apply(&before, &after);
            assert_eq!(takeover.is_due(&yaml("{a: 1}"), &after), expected, "{name}");
        }
    }

    #[test]
    fn kubectl_keeps_its_copy_while_it_keeps_content() {
        for (theirs, is_kept) in [("a", false), ("a b", true)] {
            let object = live(
                &format!("{{metadata: {{annotations: {{{LAST_APPLIED}: copy}}}}, a: 1, b: 2}}"),
                &[
                    "ours Apply a",
                    &format!("kubectl-client-side-apply Update {theirs} metadata.annotations:{LAST_APPLIED}"),
                ],
            );
            let taken = Takeover::new("ours", &[]).carried_out(&object, None);
            assert_eq!(taken.object.annotation(LAST_APPLIED).is_some(), is_kept);
        }
    }
}
