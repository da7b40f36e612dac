//! Decides what a task does with its release: apply the stored rendering again, or render an install or an upgrade.

use std::path::Path;

use anyhow::{Result, bail};
use cluster::object::{self, Object};
use jiff::Timestamp;
use serde_json::Value;

use super::answers::Answers;
use super::files::Files;
use super::program::{Invocation, LazyHelm};
use super::render::{Occasion, Rendered, Renderer};
use super::view::{Stored, View};
use super::{Chart, compare, from_0_2, rerun, values};
use crate::engine::manifest::Document;
use crate::engine::manifest::rules::{self, RuleEntry};
use crate::engine::release::{self, Course, Head, Note, Piece, Record, Records, Release, Rendering, Status};

/// The inputs of a task with a chart.
pub struct Task<'a, 'h> {
    pub helm: &'a LazyHelm<'h>,
    pub chart: &'a Chart,
    pub path: &'a Path,
    pub files: &'a Files,
    pub values: &'a Value,
    pub rules: &'a [RuleEntry],
}

pub struct Decision {
    pub release: Release,
    /// The CRDs of `crds/`, the objects and the hooks.
    pub pieces: Vec<Piece>,
    pub warnings: Vec<String>,
}

impl Task<'_, '_> {
    pub(super) fn renderer<'a>(&'a self, namespace: &'a str) -> Result<Renderer<'a>> {
        let Self { chart, path, values, files, .. } = *self;
        Ok(Renderer {
            invocation: Invocation { helm: self.helm.get()?, chart, path, namespace, values },
            files,
        })
    }

    pub(super) fn render(&self, view: &mut View, occasion: Occasion) -> Result<Rendered> {
        let namespace = view.answers.namespace.clone();
        self.renderer(&namespace)?.render(view, occasion)
    }

    pub(super) fn values_digest(&self) -> String {
        release::digest([self.values].into_iter())
    }

    /// Notes the inputs of a rendering. `own` are the objects of the release, which are not among them.
    pub(super) fn note_inputs(
        &self,
        note: &mut Note,
        rendered: &Rendered,
        answers: &Answers,
        own: &[&Value],
    ) -> Result<()> {
        let outside = self.outside_view(answers, own, &rendered.crds)?;
        let own_paths: Vec<String> = own
            .iter()
            .copied()
            .chain(rendered.crds.iter().map(|piece| &piece.object))
            .filter_map(|object| answers.path_of(object))
            .collect();
        let lookups = rendered.lookups.iter().filter(|path| !own_paths.contains(path));
        note.lookups = lookups.map(|path| (path.clone(), outside.digest_of(path))).collect();
        (note.chart, note.values) = (self.files.fingerprint(), self.values_digest());
        (note.capabilities, note.crds) = (outside.capabilities(), rendered.crd_files.clone());
        Ok(())
    }

    /// The cluster without the release's own objects, and without the kinds that those add.
    pub(super) fn outside_view(&self, answers: &Answers, own: &[&Value], crds: &[Piece]) -> Result<Answers> {
        let mut outside = answers.clone();
        let all: Vec<&Value> = own.iter().copied().chain(crds.iter().map(|piece| &piece.object)).collect();
        outside.hide_release(self.chart.release_name()?, &all);
        Ok(outside)
    }
}

/// Refuses a release that is not the task's to change.
fn check_access(chart: &Chart, namespace: &str, records: &Records) -> Result<()> {
    let which = format!("'{}' in {namespace}", chart.release_name()?);
    let is_ours = records.is_ours() || chart.take_over || chart.like_helm.continues_any_release;
    let Some(latest) = records.heads.last().filter(|head| head.status != Status::Uninstalled) else {
        return Ok(());
    };
    if !is_ours {
        bail!(
            "Helm has a release {which}. To continue it, set chart.take_over. Otherwise choose another chart.release."
        );
    }
    if (latest.status.is_pending() || latest.status == Status::Uninstalling) && !latest.is_written_by_us() {
        let status = latest.status.name();
        bail!(
            "Helm's release {which} is {status}, so helm may be at work on it. Let it finish, or run helm rollback."
        );
    }
    Ok(())
}

/// For `state: absent`. `None` for a release of version 0.2.0, which has no record to tell what it is made of.
pub fn decide_removal(chart: &Chart, namespace: &str, stored: &Stored) -> Result<Option<Decision>> {
    check_access(chart, namespace, &stored.records)?;
    if stored.old_stage.is_some() && stored.records.heads.is_empty() {
        return Ok(None);
    }
    let (mut release, pieces) = Release::for_removal(chart.release_name()?, namespace, &stored.records)?;
    (release.has_old_state, release.runs_hooks) = (stored.old_stage.is_some(), chart.hooks);
    Ok(Some(Decision { release, pieces, warnings: Vec::new() }))
}

pub fn decide(task: &Task, view: &mut View, stored: &Stored, is_removal: bool) -> Result<Decision> {
    let Stored { records, old_stage } = stored;
    let namespace = view.answers.namespace.clone();
    check_access(task.chart, &namespace, records)?;
    let is_continued = task.chart.like_helm.continues_any_release;
    let is_taken_over = task.chart.take_over && !is_continued && !records.is_ours() && old_stage.is_none();
    let warnings = if is_continued { Vec::new() } else { check_values(task, records, is_taken_over)? };
    let migrated = match old_stage.as_deref().filter(|_| records.heads.is_empty()) {
        Some(stage) => from_0_2::decide(task, view, stage, is_removal)?,
        None => None,
    };
    let (course, record, pieces) = match migrated {
        Some(migrated) => migrated,
        None => match rerun::decide(task, view, records)? {
            Some(rerun) => rerun,
            None => deploy(task, view, records)?,
        },
    };
    check_version(task.chart, &record)?;
    let is_record_outdated =
        records.latest().is_some_and(|latest| latest.note != record.note || latest.head != record.head);
    let course = if is_removal { Course::Remove } else { course };
    let release = Release {
        record: Some(record).filter(|_| !is_removal),
        is_record_outdated,
        is_taken_over,
        has_old_state: old_stage.is_some(),
        runs_hooks: task.chart.hooks,
        changed_hooks: if records.exists() && !records.is_installed() {
            records.hooks_not_run(&pieces)?
        } else {
            Vec::new()
        },
        bygone: pieces
            .iter()
            .filter(|piece| piece.is_bygone)
            .map(|piece| release::identity_of(&piece.object))
            .collect(),
        ..Release::new(task.chart.release_name()?, &namespace, course, records)?
    };
    Ok(Decision { release, pieces, warnings })
}

/// Refuses a take-over that would lose a value. Returns the warning for a release of ours that helm has changed.
fn check_values(task: &Task, records: &Records, is_taken_over: bool) -> Result<Vec<String>> {
    let Some(latest) = records.current().last().filter(|latest| !latest.head.is_written_by_us()) else {
        return Ok(Vec::new());
    };
    let (name, dropped) =
        (task.chart.release_name()?, values::dropped(&latest.body["config"], task.values).join(", "));
    if is_taken_over && !dropped.is_empty() {
        bail!(
            "Nothing was written: Helm's release has values that this task lacks: {dropped}. helm get values {name} shows \
             them. Give them to the task, or set them to null if they are meant to go."
        );
    }
    let values =
        if dropped.is_empty() { dropped } else { format!(" Its values {dropped} are not among the task's.") };
    let warning = format!(
        "Somebody has run helm on the release '{name}', which made revision {}. The task's chart and values count.{values}",
        latest.head.version
    );
    Ok(Vec::from_iter((!is_taken_over).then_some(warning)))
}

/// helm ignores the version of a folder or an archive.
fn check_version(chart: &Chart, record: &Record) -> Result<()> {
    let found = record.chart().version;
    let is_exact = |wanted: &&str| {
        wanted.split('.').count() == 3 && wanted.split('.').all(|part| part.parse::<u64>().is_ok())
    };
    let wanted = chart.version.as_deref().map(|wanted| wanted.trim_start_matches('v')).filter(is_exact);
    if let Some(wanted) =
        wanted.filter(|wanted| found.trim_start_matches('v').split('+').next() != Some(wanted))
    {
        bail!("its version is {found}, but chart.version says {wanted}.");
    }
    Ok(())
}

/// The course, the record to continue or to write, and all pieces.
pub(super) type Outcome = (Course, Record, Vec<Piece>);

fn deploy(task: &Task, view: &mut View, records: &Records) -> Result<Outcome> {
    let is_install = !records.is_installed();
    let version = records.heads.last().map_or(1, |head| head.version + 1);
    // A chart mostly looks up its own Secrets, and one round is saved if those are known beforehand.
    let earlier =
        records.current().map(|record| record.applied().resources()).collect::<Result<Vec<_>>>()?.concat();
    if task.files.may_follow_the_release(&task.values.to_string()) {
        let config = earlier.iter().map(|piece| &piece.object).filter(|object| object.kind() == "Secret");
        view.read_objects(config, Vec::new())?;
    }
    let occasion = Occasion { revision: version, is_install, ..Occasion::default() };
    let mut rendered = task.render(view, occasion)?;
    // An install that has failed may have set up a database with its password already.
    let keeps_all = is_install && records.exists();
    let left = left_random_fields(task, &rendered.pieces, &view.answers.namespace, keeps_all)?;
    keep_live_values(&mut rendered, view, &left)?;
    let record = new_record(task, &rendered, &view.answers, occasion, version, records)?;
    Ok((Course::Deploy, record, [rendered.crds, rendered.pieces].concat()))
}

/// For each piece, the random fields that a rule tells to keep their live value.
fn left_random_fields(
    task: &Task,
    pieces: &[Piece],
    namespace: &str,
    keeps_all: bool,
) -> Result<Vec<Vec<String>>> {
    if keeps_all || pieces.iter().all(|piece| piece.random_fields.is_empty()) {
        return Ok(pieces.iter().map(|piece| piece.random_fields.clone()).collect());
    }
    let mut documents = release::documents(pieces.to_vec(), namespace, "");
    rules::resolve(&mut documents, task.rules, namespace, &mut Vec::new())?;
    let left_of =
        |document: &Document| rules::left_among(&document.random_fields, &document.rules, &document.object);
    let mut left: Vec<Vec<String>> = documents.iter().map(left_of).collect();
    // A hook often holds the other half of a pair, such as the key for a certificate that a rule keeps.
    if left.iter().any(|fields| !fields.is_empty()) {
        let is_config =
            |piece: &Piece| piece.is_hook() && matches!(piece.object.kind(), "ConfigMap" | "Secret");
        for (piece, fields) in pieces.iter().zip(&mut left).filter(|(piece, _)| is_config(piece)) {
            fields.clone_from(&piece.random_fields);
        }
    }
    Ok(left)
}

/// Gives fields of each piece their live values, so that the record holds what is really applied.
pub(super) fn keep_live_values(
    rendered: &mut Rendered,
    view: &mut View,
    fields: &[Vec<String>],
) -> Result<()> {
    let concerned = rendered.pieces.iter().zip(fields).filter(|(_, fields)| !fields.is_empty());
    view.read_objects(concerned.map(|(piece, _)| &piece.object), Vec::new())?;
    let mut has_changed = false;
    for (piece, fields) in rendered.pieces.iter_mut().zip(fields).filter(|(_, fields)| !fields.is_empty()) {
        if let Some(live) = view.answers.live(&piece.object) {
            compare::take_live_values(&mut piece.object, fields, live);
            piece.random_fields.retain(|field| !fields.contains(field));
            has_changed = true;
        }
    }
    if has_changed {
        let objects = rendered.pieces.iter().map(|piece| (&*piece.file, &piece.object));
        Rendering::from_objects(objects).put_into(&mut rendered.release);
    }
    Ok(())
}

pub(super) fn new_record(
    task: &Task,
    rendered: &Rendered,
    answers: &Answers,
    occasion: Occasion,
    version: u64,
    records: &Records,
) -> Result<Record> {
    let objects: Vec<&Value> = rendered.pieces.iter().map(|piece| &piece.object).collect();
    let mut note = Note {
        rendered_as: (occasion.revision, occasion.is_install),
        is_install: occasion.is_install,
        applied: release::digest(objects.iter().copied()),
        ..Note::new()
    };
    task.note_inputs(&mut note, rendered, answers, &objects)?;
    // The labels that people have given a release pass from one revision to the next, as under Helm.
    let mut head = records.heads.last().cloned().unwrap_or_else(Head::default);
    head.labels.remove("createdAt");
    let mut record = Record { head, body: rendered.release.clone(), note: Some(note) };
    let first = records.current().next().map(|record| record.body.text("/info/first_deployed").to_owned());
    let first = first.filter(|time| !time.is_empty()).unwrap_or_else(|| Timestamp::now().to_string());
    object::set(&mut record.body, &["info", "first_deployed"], first);
    record.renumber(version);
    Ok(record)
}
