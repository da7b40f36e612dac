//! Finds where playbooks use kubernetes.core: which names can be changed, which must stay, and what would differ.

mod differences;
mod files;
mod lookups;
mod reconcile;
mod registered;
mod tasks;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base::yaml::outline;
use reconcile::{Surroundings, reconcile};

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
    new_name: Option<&'static str>,
    remarks: Vec<Remark>,
    /// The variable that holds a task's result, if that may be a Secret.
    registered_secret: Option<String>,
}

#[derive(Clone, PartialEq)]
enum Subject {
    Task(Module),
    /// `k8s` without a collection, which may be another module of that name.
    BareTask,
    Defaults(Module),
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
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Module {
    K8s,
    Info,
}

impl Finding {
    fn new(span: &Range<usize>, subject: Subject, new_name: Option<&'static str>) -> Self {
        Self { span: span.clone(), subject, new_name, remarks: Vec::new(), registered_secret: None }
    }

    fn with(mut self, verdict: Verdict, text: impl Into<String>) -> Self {
        self.remarks.push((verdict, text.into()));
        self
    }

    fn stays(&self) -> bool {
        self.remarks.iter().any(|(verdict, _)| *verdict == Verdict::Stays)
    }

    fn module(&self) -> Option<Module> {
        match self.subject {
            Subject::Task(module) | Subject::Defaults(module) => Some(module),
            Subject::BareTask => Some(Module::K8s),
            _ => None,
        }
    }
}

pub fn survey(paths: &[PathBuf]) -> Result<Survey> {
    let (found, mut survey) = (files::below(paths)?, Survey::default());
    let mut scanned = Vec::new();
    for file in &found.files {
        match files::read(&file.path).and_then(|text| Ok((scan(&text, file.is_template)?, text))) {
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
        has_own_k8s_module: found.has_own_k8s_module,
    };
    let mut all: Vec<&mut Finding> = findings.into_iter().flatten().collect();
    survey.may_lack_plays =
        !survey.unread.is_empty() || !all.iter().any(|finding| finding.subject == Subject::Play);
    reconcile(&mut all, &surroundings);
    survey.unread.extend(found.passed_over);
    survey.migrations =
        scanned.into_iter().map(|(path, text, findings)| migrate(path, text, findings)).collect();
    Ok(survey)
}

fn scan(text: &str, is_template: bool) -> Result<Vec<Finding>> {
    if is_template {
        return Ok(lookups::find(text, 0..text.len(), ""));
    }
    let outline = outline::read(text)?;
    let mut findings = tasks::find(text, &outline.documents);
    findings.extend(outline.texts.iter().flat_map(|(key, span)| lookups::find(text, span.clone(), key)));
    Ok(findings)
}

fn migrate(path: &Path, before: String, mut findings: Vec<Finding>) -> Migration {
    // YAML aliases can produce several findings for one name. If any of them says that it stays, it stays.
    findings.sort_by_key(|finding| (finding.span.start, !finding.stays()));
    let (mut after, mut notes, mut renames) = (String::new(), Vec::new(), 0);
    let mut copied_until = 0;
    for same in findings.chunk_by(|a, b| a.span == b.span) {
        let Some(first) = same.first() else { continue };
        let line = before[..first.span.start].matches('\n').count() + 1;
        let remarks = same.iter().flat_map(|finding| &finding.remarks);
        let remarks = remarks.filter(|(verdict, _)| !first.stays() || *verdict == Verdict::Stays);
        notes.extend(remarks.map(|(verdict, text)| Note { line, verdict: *verdict, text: text.clone() }));
        if let Some(name) = first.new_name.filter(|_| !first.stays() && copied_until <= first.span.start) {
            after.extend([&before[copied_until..first.span.start], name]);
            (copied_until, renames) = (first.span.end, renames + 1);
        }
    }
    after += &before[copied_until..];
    notes.sort();
    notes.dedup();
    Migration { path: path.to_owned(), before, after, renames, notes }
}
