//! Holds back renames that are safe on their own, but not in combination with the rest of the playbook. For example, a
//! task that lost its `module_defaults` might run against another cluster.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use super::registered::Reads;
use super::{Finding, Need, Subject, Verdict, files, mentions};

#[derive(Default)]
pub struct Surroundings<'a> {
    pub read: &'a [PathBuf],
    /// The texts of the files that were read.
    pub texts: &'a [&'a str],
    /// The texts of the files that could not be parsed.
    pub unread: &'a [String],
    pub has_folder: bool,
    pub own_modules: &'a [String],
    pub trusts_bare_name: bool,
}

impl Surroundings<'_> {
    fn has_unread(&self, word: &str) -> bool {
        self.unread.iter().any(|text| text.contains(word))
    }
}

/// Notes each role and include that refers to files which were not read. Only names are compared, not full paths.
/// Returns whether there is any.
fn note_what_is_not_read(findings: &mut [&mut Finding], surroundings: &Surroundings) -> bool {
    let file_names: HashSet<&str> =
        surroundings.read.iter().filter_map(|path| path.file_name()?.to_str()).collect();
    // A role may be named with its collection or author, and its repository is often called ansible-role-NAME.
    fn short(role: &str) -> &str {
        role.rsplit('.')
            .next()
            .unwrap_or(role)
            .trim_start_matches("ansible-role-")
            .trim_start_matches("ansible-")
    }
    let roles: HashSet<&str> =
        surroundings.read.iter().filter_map(|path| files::role_of(path)).map(short).collect();
    let mut is_any_lacking = false;
    for finding in findings {
        let (Subject::Role(name) | Subject::Include(name)) = &finding.subject else { continue };
        let last = Path::new(name).file_name().and_then(|last| last.to_str()).unwrap_or_default();
        let is_read = match finding.subject {
            _ if last.contains("}}") || last.is_empty() => surroundings.has_folder,
            Subject::Role(_) => roles.contains(short(last)) || name.starts_with("k8s_template.core."),
            _ => file_names.contains(last.trim_start_matches("file=").split(' ').next().unwrap_or_default()),
        };
        if !is_read {
            finding
                .remarks
                .push((Verdict::NotRead, "what this includes is not among the given paths".into()));
            is_any_lacking = true;
        }
    }
    is_any_lacking
}

/// Renames the value of a variable if that variable is used only to name a lookup.
fn follow_lookups_through_variables(findings: &mut [&mut Finding], texts: &[&str]) {
    let variable_of = |finding: &Finding| match &finding.subject {
        Subject::LookupThrough { variable, .. } => Some((variable.clone(), true)),
        Subject::NameInVariable { variable, .. } => Some((variable.clone(), false)),
        _ => None,
    };
    let uses: Vec<(String, bool)> = findings.iter().filter_map(|finding| variable_of(finding)).collect();
    let [called, defined] = [true, false].map(|is_call| {
        BTreeSet::from_iter(uses.iter().filter(|(_, calls)| *calls == is_call).map(|(variable, _)| variable))
    });
    let has_no_other_use = |variable: &&&String| {
        // Setting the variable is no use of it.
        let Ok(word) = Regex::new(&format!(r"(?-u)\b{}\b(:)?", regex::escape(variable))) else {
            return false;
        };
        let reads =
            texts.iter().flat_map(|text| word.captures_iter(text)).filter(|found| found.get(1).is_none());
        reads.count() == uses.iter().filter(|(other, is_call)| *is_call && other == **variable).count()
    };
    let renamable: BTreeSet<&&String> = called.intersection(&defined).filter(has_no_other_use).collect();
    for finding in findings {
        let why = match &finding.subject {
            Subject::NameInVariable { variable, .. } if renamable.contains(&variable) => continue,
            Subject::NameInVariable { variable, is_full } if *is_full || called.contains(variable) => {
                format!("{variable} may name more than a lookup. Rename its value by hand")
            }
            Subject::NameInVariable { .. } => {
                (finding.new_name, finding.usage) = (None, None);
                continue;
            }
            Subject::LookupThrough { variable, looks_like_ours: true } if !defined.contains(variable) => {
                if texts.iter().any(|text| text.contains(&format!("{variable}: k8s_template.core."))) {
                    continue;
                }
                finding.usage = Some(("lookup k8s".into(), Need::Collection));
                format!("{variable} may name kubernetes.core's lookup, and its value was not found")
            }
            _ => continue,
        };
        finding.remarks.push((Verdict::Stays, why));
    }
}

fn note_results_that_differ(findings: &mut [&mut Finding], texts: &[&str]) {
    let reads = Reads::of(texts);
    for finding in findings {
        let Some((module, registered)) = finding.module().zip(finding.registered.as_ref()) else { continue };
        let differences = reads.differences(module, &registered.variable, registered.changes_method);
        if registered.may_be_secret && reads.may_need_data(&registered.variable) && !finding.stays() {
            let why = "the data of its result may be used, which is hidden for a Secret. Rename it, and add show_secrets: true";
            finding.remarks.push((Verdict::Stays, why.into()));
        }
        finding.remarks.extend(differences.into_iter().map(|text| (Verdict::Differs, text)));
    }
}

fn has(findings: &[&mut Finding], subject: Subject) -> bool {
    findings.iter().any(|finding| finding.subject == subject)
}

fn hold(findings: &mut [&mut Finding], is_meant: impl Fn(&Finding) -> bool, why: &str) {
    for finding in findings.iter_mut().filter(|finding| is_meant(finding) && !finding.stays()) {
        finding.remarks.push((Verdict::Stays, why.into()));
    }
}

pub fn reconcile(findings: &mut [&mut Finding], surroundings: &Surroundings) {
    let lacks_tasks = note_what_is_not_read(findings, surroundings)
        || surroundings.unread.iter().any(|text| mentions::may_be_in(text));
    follow_lookups_through_variables(findings, surroundings.texts);
    note_results_that_differ(findings, surroundings.texts);
    if surroundings.has_unread("module_defaults") {
        let why =
            "a file that cannot be parsed has module_defaults, which this may need. Repair that file first";
        hold(findings, |finding| finding.module().is_some(), why);
    }
    let has_own = |module: &str| surroundings.own_modules.iter().any(|own| own == module);
    if !surroundings.trusts_bare_name && (has_own("k8s") || has(findings, Subject::OpenShiftFirst)) {
        let why = "k8s may be OpenShift's module here, or one of your own. If it is not, use --k8s-is-kubernetes-core";
        hold(findings, |finding| finding.subject == Subject::BareTask, why);
    }
    let is_own = |finding: &Finding| {
        finding.module().is_some_and(|module| has_own(module) && finding.span.len() == module.len())
    };
    hold(findings, is_own, "a module of your own has this name");
    if has(findings, Subject::BareGroup) && has(findings, Subject::OpenShiftTask) {
        let why = "group/k8s also serves OpenShift's modules. First give those a group/community.okd.okd of their own";
        hold(findings, |finding| finding.subject == Subject::BareGroup || finding.module().is_some(), why);
    }
    for module in BTreeSet::from_iter(findings.iter().filter_map(|finding| finding.module())) {
        let is_split =
            lacks_tasks || findings.iter().any(|finding| finding.module() == Some(module) && finding.stays());
        if is_split && has(findings, Subject::Defaults(module)) {
            let why = "this module has module_defaults, which tasks that stay or were not read need too. Move them by hand";
            hold(findings, |finding| finding.module() == Some(module), why);
        }
    }
}
