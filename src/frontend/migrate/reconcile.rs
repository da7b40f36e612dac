//! Holds back renames that are safe on their own, but not in combination with the rest of the playbook. For example, a
//! task that lost its `module_defaults` might run against another cluster.

use std::path::{Path, PathBuf};

use super::{Finding, Module, Subject, Verdict, registered};

#[derive(Default)]
pub struct Surroundings<'a> {
    pub read: &'a [PathBuf],
    /// The texts of the files that were read.
    pub texts: &'a [&'a str],
    /// The texts of the files that could not be parsed.
    pub unread: &'a [String],
    pub has_folder: bool,
    pub has_own_k8s_module: bool,
}

impl Surroundings<'_> {
    /// Whether a role or an include refers to files that were not read. Only names are compared, not full paths.
    fn lacks(&self, subject: &Subject) -> bool {
        let last_part =
            |name: &str| name.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default().to_owned();
        match subject {
            Subject::Include(name) if name.contains("{{") => !self.has_folder,
            Subject::Include(name) => !self.read.iter().any(|path| path.ends_with(last_part(name))),
            Subject::Role(name) => {
                let role = PathBuf::from(last_part(name));
                let is_its_file = |path: &Path| {
                    path.ancestors().any(|above| {
                        above.ends_with(role.join("tasks")) || above.ends_with(role.join("meta"))
                    })
                };
                !self.read.iter().any(|path| is_its_file(path))
            }
            _ => false,
        }
    }

    fn has_unread(&self, word: &str) -> bool {
        self.unread.iter().any(|text| text.contains(word))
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
    let mut lacks_tasks = surroundings.has_unread("k8s");
    for include in findings.iter_mut().filter(|finding| surroundings.lacks(&finding.subject)) {
        include.remarks.push((Verdict::NotRead, "what this includes is not among the given paths".into()));
        lacks_tasks = true;
    }
    let texts: Vec<String> = surroundings.texts.iter().map(|text| registered::dotted(text)).collect();
    let needs_data = |name: &str| registered::may_need_data(name, &texts);
    let why = "the data of its result may be used, which we hide for a Secret. Rename it, and add show_secrets: true";
    hold(findings, |finding| finding.registered_secret.as_deref().is_some_and(needs_data), why);
    if surroundings.has_unread("module_defaults") {
        let why =
            "a file that cannot be parsed has module_defaults, which this may need. Mend that file first";
        hold(findings, |finding| finding.module().is_some(), why);
    }
    if surroundings.has_own_k8s_module || has(findings, Subject::OpenShiftFirst) {
        let why = "k8s may be OpenShift's module here, or one of your own. Write kubernetes.core.k8s if that is meant";
        hold(findings, |finding| finding.subject == Subject::BareTask, why);
    }
    if has(findings, Subject::BareGroup) && has(findings, Subject::OpenShiftTask) {
        let why = "group/k8s also serves OpenShift's modules. First give those a group/community.okd.okd of their own";
        hold(findings, |finding| finding.subject == Subject::BareGroup || finding.module().is_some(), why);
    }
    for module in [Module::K8s, Module::Info] {
        let is_split =
            lacks_tasks || findings.iter().any(|finding| finding.module() == Some(module) && finding.stays());
        if is_split && has(findings, Subject::Defaults(module)) {
            let why = "this module has module_defaults, which tasks that stay or were not read need too. Move them by hand";
            hold(findings, |finding| finding.module() == Some(module), why);
        }
    }
}
