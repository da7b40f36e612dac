//! Walks plays, blocks and tasks, and finds the names of kubernetes.core's modules in them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use base::yaml::outline::Node;

use super::counterparts::{self, STATUS, in_kubernetes_core};
use super::differences::Task;
use super::{Finding, Need, Subject, Verdict, differences, lookups};

const NESTED: [&str; 7] = ["tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always"];
const INCLUDES: &str = "include include_tasks import_tasks import_playbook";
const OPENSHIFT: [&str; 2] = ["community.okd", "redhat.openshift"];

fn is_openshifts(module: &str) -> bool {
    let known = |rest: &str| {
        rest.starts_with("adm_")
            || "auth route process build import_image registry_info".split(' ').any(|own| own == rest)
    };
    module.strip_prefix("openshift_").is_some_and(known)
}

/// Whether a value may be the options of our module `ours`. A bare name may also be a key in some data.
fn looks_like_options(ours: &str, node: &Node) -> bool {
    let mut keys = node.entries().map(|(name, ..)| name).peekable();
    match node.text() {
        Some(text) => text.is_empty() || text.contains(['=', '{']),
        None if keys.peek().is_none() => node.items().is_empty(),
        None => keys.any(|key| key != "version" && counterparts::has_option(ours, key)),
    }
}

pub fn find(text: &str, documents: &[Arc<Node>]) -> Vec<Finding> {
    let mut walk = Walk { text, findings: Vec::new(), seen: HashSet::new() };
    for document in documents {
        // A role's meta/main.yml has `collections` and `dependencies` at its top level.
        walk.collections(document);
        walk.roles(document.get("dependencies"));
        let mut waiting: Vec<&Arc<Node>> = document.items().iter().collect();
        while let Some(statement) = waiting.pop() {
            if walk.seen.insert(Arc::as_ptr(statement)) {
                walk.statement(statement);
                let lists = NESTED.into_iter().filter_map(|key| statement.get(key));
                waiting.extend(lists.flat_map(Node::items));
            }
        }
    }
    walk.findings
}

struct Walk<'a> {
    text: &'a str,
    findings: Vec<Finding>,
    /// The nodes that were already visited. YAML aliases may lead to the same node very many times.
    seen: HashSet<*const Node>,
}

impl Walk<'_> {
    /// The span of `name` within `node`, without any quotes or anchor that the node has.
    fn span_of(&self, name: &str, node: &Node) -> Option<Range<usize>> {
        let written = self.text.get(node.span.clone())?;
        let start = if node.text() == Some(name) { written.rfind(name) } else { written.find(name) }?;
        Some(node.span.start + start..node.span.start + start + name.len())
    }

    fn statement(&mut self, statement: &Node) {
        self.collections(statement);
        for (name, key, value) in statement.entries() {
            let mark = |subject| Some(Finding::new(&key.span, subject));
            let target = |option| value.get(option).unwrap_or(value).text().unwrap_or_default().to_owned();
            let finding = match in_kubernetes_core(name).unwrap_or(name) {
                "hosts" => mark(Subject::Play),
                "include_role" | "import_role" => mark(Subject::Role(target("name").replace("name=", ""))),
                short if INCLUDES.split(' ').any(|known| known == short) => {
                    mark(Subject::Include(target("file")))
                }
                "action" | "local_action" => self.action(statement, value),
                _ => match name.strip_prefix("with_") {
                    Some(lookup) => {
                        self.span_of(lookup, key).and_then(|span| lookups::of_name(lookup, &span))
                    }
                    None => self.module(name, key, statement, value),
                },
            };
            self.findings.extend(finding);
        }
        self.roles(statement.get("roles").filter(|_| statement.get("hosts").is_some()));
        self.all_defaults(statement);
    }

    /// Records the roles in `list`. A role's parameters may have any name, so they are not searched for modules.
    fn roles(&mut self, list: Option<&Node>) {
        for role in list.into_iter().flat_map(Node::items) {
            let name = role.get("role").or(role.get("name")).unwrap_or(role).text().unwrap_or_default();
            self.findings.push(Finding::new(&role.span, Subject::Role(name.into())));
            self.all_defaults(role);
        }
    }

    fn all_defaults(&mut self, statement: &Node) {
        let Some(defaults) = statement.get("module_defaults") else { return };
        let mappings = defaults.items().iter().map(|item| &**item).chain([defaults]);
        for (name, key, options) in mappings.flat_map(Node::entries) {
            self.findings.extend(self.defaults(name, key, options));
        }
    }

    fn collections(&mut self, node: &Node) {
        let names =
            node.get("collections").map_or(&[][..], Node::items).iter().filter_map(|item| item.text());
        let mut before_ours =
            names.take_while(|name| !matches!(*name, "kubernetes.core" | "community.kubernetes"));
        if before_ours.any(|name| OPENSHIFT.contains(&name)) {
            self.findings.push(Finding::new(&node.span, Subject::OpenShiftFirst));
        }
    }

    /// Handles `action` and `local_action`, whose value is a string such as `k8s kind=Pod` or a mapping with `module`.
    fn action(&self, statement: &Node, action: &Node) -> Option<Finding> {
        let named = action.get("module").unwrap_or(action);
        self.module(named.text()?.split_whitespace().next()?, named, statement, action)
    }

    fn module(&self, name: &str, named: &Node, statement: &Node, options: &Node) -> Option<Finding> {
        let span = self.span_of(name, named)?;
        let (collection, short) = name.rsplit_once('.').unwrap_or(("", name));
        if let Some(ours) = counterparts::of_module(name) {
            let subject = if name == "k8s" { Subject::BareTask } else { Subject::Task(ours) };
            let register = statement.get("register").and_then(Node::text);
            let task = Task { module: ours, options: [Some(options), statement.get("args")], register };
            let finding = Finding {
                remarks: differences::of(&task),
                registered: task.registered(),
                ..Finding::new(&span, subject)
            };
            let need = if ours == STATUS { Need::Client } else { Need::Collection };
            let finding = finding.renamed_to(counterparts::full_name(ours)).counted_as(short, need);
            let is_doubtful = collection.is_empty()
                && statement.get("args").is_none()
                && !looks_like_options(ours, options);
            let doubt = vec![(Verdict::Stays, "this may be data, and no task".into())];
            return Some(if is_doubtful {
                Finding { remarks: doubt, usage: None, ..finding }
            } else {
                finding
            });
        }
        let (subject, need, why) = match (counterparts::advice_for_left_out(name), collection, short) {
            (Some(advice), ..) => {
                (Subject::Other, Need::Collection, format!("needs kubernetes.core. {advice}"))
            }
            _ if OPENSHIFT.contains(&collection) => (
                Subject::OpenShiftTask,
                Need::Collection,
                "is OpenShift's own, and needs kubernetes.core".into(),
            ),
            (_, "kubernetes.core" | "community.kubernetes", _)
            | (_, "kubevirt.core" | "redhat.openshift_virtualization", _)
            | (_, "", "kubevirt_vm" | "kubevirt_vm_info" | "kubevirt_vmi_info") => {
                (Subject::Other, Need::Collection, "needs kubernetes.core".into())
            }
            (_, "", _) if is_openshifts(short) => (
                Subject::OpenShiftTask,
                Need::Collection,
                "is OpenShift's own, and needs kubernetes.core".into(),
            ),
            (.., "k8s_event") => (
                Subject::Other,
                Need::Client,
                "needs Python's Kubernetes client. Write the Event as a manifest".into(),
            ),
            _ => return None,
        };
        let row = if subject == Subject::OpenShiftTask { name } else { short };
        Some(Finding::new(&span, subject).counted_as(row, need).with(Verdict::Stays, format!("{name} {why}")))
    }

    fn defaults(&self, name: &str, key: &Node, options: &Node) -> Option<Finding> {
        let span = self.span_of(name, key)?;
        let finding = if let Some(group) = name.strip_prefix("group/") {
            let subject = if group == "k8s" { Subject::BareGroup } else { Subject::Other };
            let group = in_kubernetes_core(group).filter(|group| ["k8s", "helm"].contains(group))?;
            // meta/runtime.yml has these groups. They also serve the tasks that are not renamed.
            Finding::new(&span, subject)
                .renamed_to(format!("group/k8s_template.core.{group}_and_kubernetes_core"))
        } else if let Some(ours) = counterparts::of_module(name) {
            let remarks =
                differences::of(&Task { module: ours, options: [Some(options), None], register: None });
            Finding { remarks, ..Finding::new(&span, Subject::Defaults(ours)) }
                .renamed_to(counterparts::full_name(ours))
        } else {
            name.strip_prefix("kubernetes.core.")?;
            Finding::new(&span, Subject::Other).with(Verdict::Stays, format!("{name} needs kubernetes.core"))
        };
        Some(finding.counted_as("module_defaults", Need::Collection))
    }
}
