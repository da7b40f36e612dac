//! Finds where playbooks use kubernetes.core: which names can be changed, which must stay, and what would differ.

mod counterparts;
mod differences;
mod files;
mod lookups;
mod mentions;
mod reconcile;
mod registered;
mod tasks;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base::yaml::outline;
use files::Format;
use reconcile::{Surroundings, reconcile};
use totals::Need;
pub use totals::Totals;

/// The result of migrating one file.
pub struct Migration {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
    pub renames: usize,
    pub notes: Vec<Note>,
}

#[derive(Default)]
pub struct Survey {
    pub migrations: Vec<Migration>,
    /// The files that were not read, each with the reason.
    pub unread: Vec<(PathBuf, String)>,
    /// Whether no play was read, or a file that may hold one could not be. If so, `module_defaults` may
    /// have been missed.
    pub may_lack_plays: bool,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub struct Note {
    pub line: usize,
    pub verdict: Verdict,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Verdict {
    /// The name is not changed.
    Stays,
    /// The name is changed, and the task then behaves differently.
    Differs,
    /// The role or include refers to files outside the given paths.
    NotRead,
}

type Remark = (Verdict, String);

/// A name that was found in a file, such as that of a module, lookup or role.
struct Finding {
    span: Range<usize>,
    subject: Subject,
    /// The name to replace it with. `None` if this collection has no equivalent.
    new_name: Option<String>,
    remarks: Vec<Remark>,
    /// The row of the totals in which it counts, and what it needs if it stays.
    usage: Option<(String, Need)>,
    registered: Option<Registered>,
}

/// The result of a task.
struct Registered {
    variable: String,
    may_be_secret: bool,
    /// Whether the task was patched, and is applied from now on.
    changes_method: bool,
}

#[derive(Clone, PartialEq)]
enum Subject {
    /// A task that our module of this name stands in for.
    Task(&'static str),
    /// `k8s` without a collection, which may be another module of that name.
    BareTask,
    Defaults(&'static str),
    /// `group/k8s`, which also covers OpenShift's modules.
    BareGroup,
    OpenShiftTask,
    /// A `collections` list that puts an OpenShift collection before kubernetes.core.
    OpenShiftFirst,
    Play,
    /// A use of the role with this name.
    Role(String),
    /// An include or import of a file of tasks or plays, with the path as it is written.
    Include(String),
    /// A call of the lookup that a variable names.
    LookupThrough {
        variable: String,
        looks_like_ours: bool,
    },
    /// The value of a variable that may be the name of a lookup.
    NameInVariable {
        variable: String,
        is_full: bool,
    },
    /// A full name inside a value, which counts only if no other finding explains it.
    Mention,
    Other,
}

impl Finding {
    fn new(span: &Range<usize>, subject: Subject) -> Self {
        Self {
            span: span.clone(),
            subject,
            new_name: None,
            remarks: Vec::new(),
            usage: None,
            registered: None,
        }
    }

    fn renamed_to(self, name: impl Into<String>) -> Self {
        Self { new_name: Some(name.into()), ..self }
    }

    fn counted_as(self, name: impl Into<String>, need: Need) -> Self {
        Self { usage: Some((name.into(), need)), ..self }
    }

    fn with(mut self, verdict: Verdict, text: impl Into<String>) -> Self {
        self.remarks.push((verdict, text.into()));
        self
    }

    fn stays(&self) -> bool {
        self.remarks.iter().any(|(verdict, _)| *verdict == Verdict::Stays)
    }

    fn module(&self) -> Option<&'static str> {
        match self.subject {
            Subject::Task(module) | Subject::Defaults(module) => Some(module),
            Subject::BareTask => Some(counterparts::MAIN),
            _ => None,
        }
    }
}

/// `trusts_bare_name` says that `k8s` always means kubernetes.core's module. `progress` gets the number of files that
/// are read, and of all.
pub fn survey(paths: &[PathBuf], trusts_bare_name: bool, progress: &dyn Fn(usize, usize)) -> Result<Survey> {
    let (found, mut survey) = (files::below(paths)?, Survey::default());
    let mut scanned = Vec::new();
    for (done, file) in found.files.iter().enumerate() {
        progress(done, found.files.len());
        match files::read(&file.path).and_then(|text| Ok((scan(&text, file.format)?, text))) {
            Ok((findings, text)) => scanned.push((&file.path, text, findings)),
            Err(error) => survey.unread.push((file.path.clone(), format!("{error:#}"))),
        }
    }
    let read: Vec<PathBuf> = scanned.iter().filter_map(|(path, ..)| path.canonicalize().ok()).collect();
    let unread_text = |(path, _): &(PathBuf, String)| {
        String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
    };
    let (texts, findings): (Vec<&str>, Vec<_>) =
        scanned.iter_mut().map(|(_, text, findings)| (text.as_str(), findings)).unzip();
    let surroundings = Surroundings {
        read: &read,
        texts: &texts,
        unread: &Vec::from_iter(survey.unread.iter().map(unread_text)),
        has_folder: paths.iter().any(|path| path.is_dir()),
        own_modules: &found.own_modules,
        trusts_bare_name,
    };
    let mut all: Vec<&mut Finding> = findings.into_iter().flatten().collect();
    survey.may_lack_plays =
        !survey.unread.is_empty() || !all.iter().any(|finding| finding.subject == Subject::Play);
    reconcile(&mut all, &surroundings);
    survey.totals.unread =
        surroundings.unread.iter().filter(|text| mentions::may_be_in(text)).count() + found.passed_over.len();
    survey.unread.extend(found.passed_over);
    let migrations =
        scanned.into_iter().map(|(path, text, findings)| migrate(path, text, findings, &mut survey.totals));
    survey.migrations = migrations.collect();
    Ok(survey)
}

fn scan(text: &str, format: Format) -> Result<Vec<Finding>> {
    let outline = match format {
        Format::Template => return Ok(lookups::find(text, 0..text.len(), "")),
        Format::Plugin => return Ok(mentions::in_plugin(text)),
        Format::Settings => return Ok(mentions::in_settings(text)),
        Format::Yaml => outline::read(text)?,
    };
    let mut findings = tasks::find(text, &outline.documents);
    findings.extend(outline.texts.iter().flat_map(|(key, span)| lookups::find(text, span.clone(), key)));
    let explained: HashSet<usize> = findings.iter().map(|finding| finding.span.start).collect();
    let mentioned = outline.texts.iter().flat_map(|(key, span)| mentions::in_value(text, span, key));
    findings.extend(mentioned.filter(|finding| !explained.contains(&finding.span.start)));
    Ok(findings)
}

fn migrate(path: &Path, before: String, mut findings: Vec<Finding>, totals: &mut Totals) -> Migration {
    // YAML aliases can produce several findings for one name. If any of them says that it stays, it stays.
    findings.sort_by_key(|finding| (finding.span.start, !finding.stays()));
    let line_starts = Vec::from_iter(before.match_indices('\n').map(|(at, _)| at + 1));
    let (mut after, mut notes, mut renames) = (String::new(), Vec::new(), 0);
    let mut copied_until = 0;
    for same in findings.chunk_by(|a, b| a.span == b.span) {
        let Some(first) = same.first() else { continue };
        let line = line_starts.partition_point(|start| *start <= first.span.start) + 1;
        // What would differ is said of a name that stays too, since somebody may go on to rename it by hand.
        let remarks = same.iter().flat_map(|finding| &finding.remarks);
        notes.extend(remarks.map(|(verdict, text)| Note { line, verdict: *verdict, text: text.clone() }));
        if let Some((name, need)) = &first.usage {
            totals.add(name, *need, first.stays());
        }
        if let Some(name) =
            first.new_name.as_ref().filter(|_| !first.stays() && copied_until <= first.span.start)
        {
            after.extend([&before[copied_until..first.span.start], name]);
            (copied_until, renames) = (first.span.end, renames + 1);
        }
    }
    after += &before[copied_until..];
    notes.sort();
    notes.dedup();
    totals.unread += notes.iter().filter(|note| note.verdict == Verdict::NotRead).count();
    Migration { path: path.to_owned(), before, after, renames, notes }
}
