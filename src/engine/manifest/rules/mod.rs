//! Rules for one resource, from its annotations and from the option `rules`.

mod annotations;
mod target;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail};
use cluster::object;
use cluster::object::conventions::helm::Hook;
use cluster::object::conventions::labels;
use cluster::object::input::normalize;
use cluster::object::ownership::fields;
use cluster::object::ownership::pattern::Pattern;
use cluster::object::ownership::walk::Place;
use cluster::object::{Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use target::RuleTarget;

use super::{Document, Source};

/// The rules for one resource. Where a rule is `None`, the task's options decide.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub keep: Option<bool>,
    pub create_only: Option<bool>,
    pub leave: Option<Vec<String>>,
    pub recreate: Option<bool>,
    pub generate: Option<Vec<String>>,
    pub run: Option<Run>,
    pub wait: Option<bool>,
    pub wait_timeout: Option<u64>,
    pub wait_until: Option<String>,
    pub wait_fail_if: Option<String>,
    /// Set once the plan has made the resource a hook.
    #[serde(skip)]
    pub hook: Option<Hook>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Run {
    OnChange,
    Always,
}

/// One entry of the option `rules`.
#[derive(Clone, Serialize, Deserialize)]
pub struct RuleEntry {
    target: RuleTarget,
    #[serde(flatten)]
    pub rules: Rules,
}

impl RuleEntry {
    /// The entry with only its rule `keep`, which is also about objects that no document names.
    pub fn only_keep(&self) -> Option<Self> {
        let rules = Rules { keep: Some(self.rules.keep?), ..Rules::default() };
        Some(Self { target: self.target.clone(), rules })
    }
}

impl Rules {
    /// Only the rule `leave`, for these fields.
    pub fn leaving(fields: &[String]) -> Self {
        Self { leave: Some(fields.to_vec()), ..Self::default() }
    }

    /// Merges two sets of rules. A rule that `top` sets overrides the one in `self`.
    fn under(self, top: Self) -> Self {
        let implies_wait = top.wait_until.is_some() || top.wait_fail_if.is_some();
        Self {
            keep: top.keep.or(self.keep),
            create_only: top.create_only.or(self.create_only),
            leave: top.leave.or(self.leave),
            recreate: top.recreate.or(self.recreate),
            generate: top.generate.or(self.generate),
            run: top.run.or(self.run),
            wait: top.wait.or(implies_wait.then_some(true)).or(self.wait),
            wait_timeout: top.wait_timeout.or(self.wait_timeout),
            wait_until: top.wait_until.or(self.wait_until),
            wait_fail_if: top.wait_fail_if.or(self.wait_fail_if),
            hook: None,
        }
    }

    /// Drops the rules that do not apply to the object's kind.
    fn fitted_to(mut self, object: &Value) -> Self {
        self.run.take_if(|_| !object.is("batch", "Job"));
        self.generate.take_if(|_| !object.is("", "Secret"));
        self
    }

    /// Validates the rules. A rule for one kind is an error if none of `objects` is of that kind.
    fn check(&self, objects: &[&Value]) -> Result<()> {
        let fits_none =
            |group, kind| !objects.is_empty() && !objects.iter().any(|object| object.is(group, kind));
        if self.run.is_some() && fits_none("batch", "Job") {
            bail!("run is only for a Job.");
        }
        if self.generate.is_some() && fits_none("", "Secret") {
            bail!("generate is only for a Secret.");
        }
        for text in self.leave.iter().flatten() {
            if Pattern::parse(text).context("leave")?.covers_identity() {
                bail!(
                    "leave: '{text}' includes the kind or the name. To keep all live values, use create_only."
                );
            }
        }
        let is_key = |key: &str| {
            !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !self.generate.iter().flatten().all(|key| is_key(key)) {
            bail!("generate takes names of keys, which hold only letters, digits, '-', '_' and '.'.");
        }
        Ok(())
    }

    pub fn is_create_only(&self) -> bool {
        self.create_only == Some(true)
    }

    pub fn generated_keys(&self) -> &[String] {
        self.generate.as_deref().unwrap_or_default()
    }

    /// The patterns of `leave`, adjusted to the form in which the API server stores the object.
    pub fn left_fields(&self, object: &Value) -> Vec<Pattern> {
        let patterns = self.leave.iter().flatten().filter_map(|text| Pattern::parse(text).ok());
        patterns
            .map(|pattern| if object.is("", "Secret") { pattern.in_stored_secret() } else { pattern })
            .collect()
    }

    /// Whether writes must keep their `resourceVersion` precondition. These rules depend on the live object, so writing
    /// over a version that the plan has not seen could break them.
    pub fn forbid_blind_writes(&self) -> bool {
        self.is_create_only() || self.leave.is_some() || self.generate.is_some()
    }
}

/// Gives each document its rules. `default_namespace` is the namespace for documents that do not name one.
pub fn resolve(
    documents: &mut [Document],
    entries: &[RuleEntry],
    default_namespace: &str,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for Document { object, rules, source, .. } in documents.iter_mut() {
        let own = annotations::read(object).and_then(|own| own.check(&[object]).map(|()| own));
        // A document from a revision brings the rules that it had then.
        *rules =
            Rules::default().under(own.map_err(|error| blame(&error, source, object))?).under(rules.clone());
    }
    for (number, entry) in (1..).zip(entries) {
        let place = format!("Entry {number} of the option 'rules'");
        let matcher = entry.target.matcher().context(place.clone())?;
        let mut matched: Vec<&mut Document> = documents
            .iter_mut()
            .filter(|document| matcher.matches(&document.object, default_namespace))
            .collect();
        let objects: Vec<&Value> = matched.iter().map(|document| &document.object).collect();
        entry.rules.check(&objects).context(place.clone())?;
        if matched.is_empty() {
            warnings.push(format!("{place} matches no resource. Its target is {}.", entry.target));
        }
        for Document { object, rules, .. } in &mut matched {
            *rules = rules.clone().under(entry.rules.clone().fitted_to(object));
        }
    }
    for Document { object, rules, source, .. } in documents {
        check_together(rules, object).map_err(|error| blame(&error, source, object))?;
        store(rules, object);
    }
    Ok(())
}

/// Adds the document's source to an error. If the error names an annotation, it points at that annotation's line.
fn blame(error: &anyhow::Error, source: &Source, object: &Value) -> anyhow::Error {
    let message = format!("{error:#}");
    let keys = object["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
    let named = keys.filter(|key| message.contains(*key)).max_by_key(|key| key.len());
    let field = named.map(|key| format!("metadata.annotations[{key}]")).unwrap_or_default();
    anyhow::anyhow!("{source} ({}): {message}{}", Id::of(object), source.pointer(&field))
}

fn check_together(rules: &Rules, object: &Value) -> Result<()> {
    if rules.run.is_some() && object.name().is_empty() {
        bail!("run needs metadata.name, to find the last run. With generateName, every run makes a new Job.");
    }
    for (name, is_set) in [
        ("create_only", rules.is_create_only()),
        ("keep", rules.keep == Some(true)),
        ("recreate: false", rules.recreate == Some(false)),
    ] {
        if is_set && rules.run.is_some() {
            bail!("run replaces the Job, which {name} forbids. Keep one of the two rules.");
        }
    }
    Ok(())
}

/// Stores `keep` and `generate` as annotations, because a later task needs them even without the object's document.
fn store(rules: &Rules, object: &mut Value) {
    if let Some(keep) = rules.keep.filter(|keep| *keep || object.annotation(labels::KEEP).is_some()) {
        object::set(object, &["metadata", "annotations", labels::KEEP], keep.to_string());
    }
    if let Some(keys) = &rules.generate {
        object::set(object, &["metadata", "annotations", labels::GENERATE], keys.join(","));
    }
}

/// Whether the option `rules` says to keep an object. The object need not be among the documents any more.
pub fn keeps(entries: &[RuleEntry], object: &Value) -> bool {
    let applies = |entry: &&RuleEntry| {
        entry.rules.keep.is_some() && entry.target.matcher().is_ok_and(|matcher| matcher.matches(object, ""))
    };
    entries.iter().rfind(applies).is_some_and(|entry| entry.rules.keep == Some(true))
}

/// Those of an object's fields that its rules keep at their live value. `paths` are in the syntax of `leave`.
pub fn left_among(paths: &[String], rules: &Rules, object: &Value) -> Vec<String> {
    let mut stored = object.clone();
    normalize::fold_string_data(&mut stored);
    let places = |rules: &Rules| -> Vec<fields::Path> {
        rules.left_fields(&stored).iter().flat_map(|pattern| pattern.find(Place::top(&stored, &[]))).collect()
    };
    let mut left = places(rules);
    left.extend(rules.generated_keys().iter().map(|key| fields::path(&["data", key])));
    let is_left = |path: &&String| {
        let named = places(&Rules { leave: Some(vec![path.to_string()]), ..Rules::default() });
        rules.is_create_only() || named.iter().any(|field| left.iter().any(|left| field.starts_with(left)))
    };
    paths.iter().filter(is_left).cloned().collect()
}

/// The paths in `leave` that match no field in any of `objects`, for example because of a typo.
pub fn idle_paths<'r>(rules: &'r Rules, objects: &[&Value]) -> Vec<&'r str> {
    let names_something = |text: &str| {
        let one = Rules { leave: Some(vec![text.to_owned()]), ..Rules::default() };
        let finds = |object: &&Value| {
            one.left_fields(object).iter().any(|pattern| !pattern.find(Place::top(object, &[])).is_empty())
        };
        objects.iter().any(finds)
    };
    rules.leave.iter().flatten().map(String::as_str).filter(|text| !names_something(text)).collect()
}
