//! Renders a chart as `helm install` or `helm upgrade` would, against a view of the cluster.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, bail};
use base::shutdown::Scratch;
use cluster::batch::PathAnswer;
use cluster::object::Object;
use regex::Regex;
use serde_json::{Value, json};

use super::answers::{self, Answers};
use super::crds::{self, CrdFiles};
use super::files::Files;
use super::program::Invocation;
use super::{View, api_stub, compare};
use crate::engine::release::{Head, Piece, Record, Rendering, Status};

/// Each round finds at least one more object, so only a chain of lookups or a random name can take this many.
const MOST_ROUNDS: usize = 50;
/// After this long, a chart that prints the time prints another.
const TICK: Duration = Duration::from_millis(1050);

/// The circumstances that the chart is rendered for.
#[derive(Clone, Copy, Default)]
pub struct Occasion<'a> {
    /// `.Release.Revision`. Helm renders every install as revision 1.
    pub revision: u64,
    pub is_install: bool,
    /// The objects of the release, if the chart must see the cluster as it was before they were installed.
    pub hidden: &'a [&'a Value],
    /// Objects that the chart must see even if they are missing.
    pub supposed: &'a [&'a Value],
}

pub struct Rendered {
    /// Helm's JSON for the release.
    pub release: Value,
    /// Its objects and hooks, with their random fields.
    pub pieces: Vec<Piece>,
    pub crd_files: CrdFiles,
    pub crds: Vec<Piece>,
    /// The API paths that the chart has looked up.
    pub lookups: BTreeSet<String>,
}

/// What helm has given in one round.
struct Round {
    first: Result<Value>,
    second: Result<Value>,
    /// The output of `helm template`, if a subchart has `crds/`. Nothing else tells whether that subchart is enabled.
    printed: Option<Result<String>>,
    requested: Vec<String>,
}

pub struct Renderer<'a> {
    pub invocation: Invocation<'a>,
    pub files: &'a Files,
}

impl Renderer<'_> {
    /// If helm asks for a path that has not been read, it gets "not found". All such paths are then read in one batch, and
    /// if that answer was wrong for any of them, the chart is rendered again.
    pub fn render(&self, view: &mut View, occasion: Occasion) -> Result<Rendered> {
        // `helm install` creates the CRDs of `crds/` before it renders, so the chart must see them.
        let own_crds = self.files.crds().filter(|file| !file.is_of_subchart);
        let mut coming = crds::objects_in(own_crds);
        let (mut unknown_kinds, mut failures) = (Vec::new(), 0);
        for _ in 0..MOST_ROUNDS {
            let staged = self.stage(&view.answers, occasion, &coming, &unknown_kinds)?;
            let Round { first, second, printed, requested } = self.round(&staged, occasion.is_install)?;
            let pieces = first.as_ref().ok().map(|release| Rendering::of(release).pieces()).transpose()?;
            let lookups = self.lookups_among(requested, &staged, pieces.as_deref());
            let missed: Vec<String> =
                lookups.iter().filter(|path| !staged.by_path.contains_key(*path)).cloned().collect();
            view.read(missed.clone())?;
            let is_wrong = |answers: &Answers| {
                missed.iter().any(|path| answers.by_path.get(path).is_some_and(|answer| answer.code != 404))
            };
            if !missed.is_empty()
                && is_wrong(&self.stage(&view.answers, occasion, &coming, &unknown_kinds)?)
            {
                // Go's templates stop at the first `fail`, so each round would reveal only one more name.
                failures += usize::from(first.is_err());
                if first.is_err() && failures > 1 {
                    view.read_siblings(&missed)?;
                }
                continue;
            }
            let (release, mut pieces) = match first {
                Ok(release) => (release, pieces.unwrap_or_default()),
                Err(error) => {
                    // A subchart may need its own kinds. Others are faked too, and the plan checks whether they will come.
                    let (all, kinds) =
                        (crds::objects_in(self.files.crds()), kinds_named_in(&error.to_string()));
                    let has_more =
                        all.len() > coming.len() || kinds.iter().any(|kind| !unknown_kinds.contains(kind));
                    if !has_more {
                        return Err(error);
                    }
                    if all.len() > coming.len() {
                        coming = all
                    } else {
                        unknown_kinds.extend(kinds)
                    }
                    continue;
                }
            };
            let crd_files = match printed {
                Some(printed) => crds::split_off(&printed?, self.files).0,
                None => crds::in_release(&release, self.files),
            };
            let crds = crds::pieces(&crd_files, self.files)?;
            let enabled: Vec<Value> =
                crds.iter().map(|piece| piece.object.clone()).filter(Value::is_crd).collect();
            let seen_with = |crds: &[Value]| {
                Ok::<_, anyhow::Error>(
                    self.stage(&view.answers, occasion, crds, &unknown_kinds)?.capabilities(),
                )
            };
            if seen_with(&enabled)? != seen_with(&coming)? {
                coming = enabled;
                continue;
            }
            compare::mark_random(&mut pieces, &Rendering::of(&second?).pieces()?);
            if self.files.reads_the_clock(&self.invocation.values.to_string()) {
                std::thread::sleep(TICK);
                let later = self.round(&staged, occasion.is_install)?.first?;
                compare::mark_random(&mut pieces, &Rendering::of(&later).pieces()?);
            }
            return Ok(Rendered { release, pieces, crd_files, crds, lookups });
        }
        bail!("its lookups do not settle in {MOST_ROUNDS} renderings. Does one look up a random name?")
    }

    /// The answers that helm gets.
    fn stage(
        &self,
        real: &Answers,
        occasion: Occasion,
        crds: &[Value],
        kinds: &[[String; 2]],
    ) -> Result<Answers> {
        let (mut staged, name) = (real.clone(), self.invocation.chart.release_name()?);
        if !occasion.hidden.is_empty() {
            staged.hide_release(name, occasion.hidden);
        }
        crds.iter().for_each(|crd| staged.add_kinds_of(crd));
        for [api_version, kind] in kinds {
            staged.add_kind(api_version, kind, &format!("{}s", kind.to_lowercase()), true);
        }
        crds.iter().chain(occasion.supposed.iter().copied()).for_each(|object| staged.add_if_missing(object));
        // `helm upgrade` needs a record to count from, and reads nothing else of it.
        let version = occasion.revision.saturating_sub(1);
        let body = json!({"name": name, "namespace": real.namespace, "version": version, "info": {"status": "deployed"},
            "chart": {"metadata": {"name": name, "version": "0.0.0", "apiVersion": "v2"}}});
        let last =
            Record { head: Head { version, status: Status::Deployed, ..Head::default() }, body, note: None };
        let items = if occasion.is_install { Vec::new() } else { vec![last.encode(name, &real.namespace)?] };
        let list = json!({"apiVersion": "v1", "kind": "SecretList", "items": items});
        staged.by_path.insert(api_stub::RECORDS.into(), PathAnswer::found(list));
        Ok(staged)
    }

    /// Renders the chart twice side by side, so that random values show as differences.
    fn round(&self, staged: &Answers, is_install: bool) -> Result<Round> {
        let cache = Scratch::temporary()?;
        let dry_run = |cache: &Path| {
            api_stub::serve(&staged.by_path, |url| self.invocation.dry_run(url, cache, is_install))
        };
        let print = |cache: &Path| {
            api_stub::serve(&staged.by_path, |url| self.invocation.print(url, cache, is_install))
        };
        let needs_printing = self.files.crds().any(|file| file.is_of_subchart);
        std::thread::scope(|scope| {
            let second = scope.spawn(|| dry_run(cache.path())?.0);
            let printed = needs_printing.then(|| scope.spawn(|| print(cache.path())?.0));
            let (first, requested) = dry_run(cache.path())?;
            let second = second.join().unwrap_or_else(|_| bail!("helm could not be run"));
            let printed =
                printed.map(|thread| thread.join().unwrap_or_else(|_| bail!("helm could not be run")));
            Ok(Round { first, second, printed, requested })
        })
    }

    /// The paths that the chart itself has asked for. `pieces` is `None` if the rendering has failed.
    fn lookups_among(
        &self,
        requested: Vec<String>,
        staged: &Answers,
        pieces: Option<&[Piece]>,
    ) -> BTreeSet<String> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for path in requested.into_iter().filter(|path| !answers::is_discovery(path)) {
            *counts.entry(path).or_default() += 1;
        }
        let checked = pieces
            .into_iter()
            .flatten()
            .filter(|piece| self.invocation.helm.checks_each_object() && !piece.is_hook());
        for path in checked.filter_map(|piece| staged.path_of(&piece.object)) {
            counts.entry(path).and_modify(|count| *count = count.saturating_sub(1));
        }
        counts.into_iter().filter(|(_, count)| *count > 0).map(|(path, _)| path).collect()
    }
}

/// The API versions and kinds that helm's error says are not served.
fn kinds_named_in(error: &str) -> Vec<[String; 2]> {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"no matches for kind "([^"]+)" in version "([^"]+)""#).expect("the pattern is constant")
    });
    COMPLAINT.captures_iter(error).map(|found| [found[2].to_owned(), found[1].to_owned()]).collect()
}
