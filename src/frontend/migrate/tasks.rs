//! Walks plays, blocks and tasks, and finds the names of kubernetes.core's modules in them.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use base::yaml::outline::Node;

use super::differences::Task;
use super::{Finding, Module, Subject, Verdict, differences, lookups};

/// The action group, defined in meta/runtime.yml, that has both our modules and kubernetes.core's. With it, tasks that
/// are not renamed keep their `module_defaults`.
const GROUP: &str = "group/k8s_template.core.k8s_and_kubernetes_core";
const NESTED: [&str; 7] = ["tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always"];
const INCLUDES: &str = "include include_tasks import_tasks import_playbook";
/// The options that mark a mapping as a task's arguments. A task has one of them, unless it gets it from elsewhere.
const SUBJECTS: &str = "kind definition resource_definition inline src template state namespace name";
const OPENSHIFT: [&str; 2] = ["community.okd", "redhat.openshift"];
const WITHOUT_COUNTERPART: &str = "k8s_exec k8s_cp k8s_drain k8s_log k8s_scale k8s_service k8s_taint k8s_rollback \
    k8s_json_patch k8s_cluster_info helm helm_info helm_plugin helm_plugin_info helm_pull helm_registry_auth \
    helm_repository helm_template";

/// Returns the name without its collection, or `None` if it belongs to a collection that cannot mean kubernetes.core.
pub fn in_kubernetes_core(name: &str) -> Option<&str> {
    match name.rsplit_once('.') {
        None => Some(name),
        Some(("kubernetes.core" | "community.kubernetes" | "ansible.builtin" | "ansible.legacy", short)) => {
            Some(short)
        }
        Some(_) => None,
    }
}

fn counterpart(name: &str) -> Option<(Module, &'static str)> {
    match in_kubernetes_core(name)? {
        "k8s" => Some((Module::K8s, "k8s_template.core.k8s_template")),
        "k8s_info" | "k8s_facts" => Some((Module::Info, "k8s_template.core.k8s_info")),
        _ => None,
    }
}

fn looks_like_options(node: &Node) -> bool {
    let mut keys = node.entries().map(|(name, ..)| name).peekable();
    match node.text() {
        Some(text) => text.is_empty() || text.contains(['=', '{']),
        None if keys.peek().is_none() => node.items().is_empty(),
        None => keys.any(|key| SUBJECTS.split(' ').any(|known| known == key)),
    }
}

pub fn find(text: &str, documents: &[Rc<Node>]) -> Vec<Finding> {
    let mut walk = Walk { text, findings: Vec::new(), seen: HashSet::new() };
    for document in documents {
        // A role's meta/main.yml has `collections` and `dependencies` at its top level.
        walk.collections(document);
        walk.roles(document.get("dependencies"));
        let mut waiting: Vec<&Rc<Node>> = document.items().iter().collect();
        while let Some(statement) = waiting.pop() {
            if walk.seen.insert(Rc::as_ptr(statement)) {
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
            let mark = |subject| Some(Finding::new(&key.span, subject, None));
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
            self.findings.push(Finding::new(&role.span, Subject::Role(name.into()), None));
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
            self.findings.push(Finding::new(&node.span, Subject::OpenShiftFirst, None));
        }
    }

    /// Handles `action` and `local_action`, whose value is a string such as `k8s kind=Pod` or a mapping with `module`.
    fn action(&self, statement: &Node, action: &Node) -> Option<Finding> {
        let named = action.get("module").unwrap_or(action);
        self.module(named.text()?.split_whitespace().next()?, named, statement, action)
    }

    fn module(&self, name: &str, named: &Node, statement: &Node, options: &Node) -> Option<Finding> {
        let span = self.span_of(name, named)?;
        if let Some((module, new_name)) = counterpart(name) {
            let subject = if name == "k8s" { Subject::BareTask } else { Subject::Task(module) };
            let register = statement.get("register").and_then(Node::text);
            let task = Task { options: [Some(options), statement.get("args")], register };
            let remarks = if module == Module::K8s { differences::of(&task) } else { Vec::new() };
            let registered_secret = task.registered_secret().filter(|_| module == Module::K8s);
            let finding =
                Finding { remarks, registered_secret, ..Finding::new(&span, subject, Some(new_name)) };
            let is_doubtful =
                !name.contains('.') && statement.get("args").is_none() && !looks_like_options(options);
            return Some(if is_doubtful {
                finding.with(Verdict::Stays, "this may be data, and no task")
            } else {
                finding
            });
        }
        let (collection, short) = name.rsplit_once('.').unwrap_or(("", name));
        let is_known =
            in_kubernetes_core(name).is_some() && WITHOUT_COUNTERPART.split(' ').any(|known| known == short);
        let (subject, why) = match short {
            _ if OPENSHIFT.contains(&collection) => {
                (Subject::OpenShiftTask, "is OpenShift's own, and needs kubernetes.core")
            }
            _ if is_known || collection == "kubernetes.core" => (Subject::Other, "needs kubernetes.core"),
            "k8s_status" | "k8s_event" => (Subject::Other, "needs Python's Kubernetes client"),
            _ => return None,
        };
        Some(Finding::new(&span, subject, None).with(Verdict::Stays, format!("{name} {why}")))
    }

    fn defaults(&self, name: &str, key: &Node, options: &Node) -> Option<Finding> {
        let span = self.span_of(name, key)?;
        if let Some(group) = name.strip_prefix("group/") {
            let subject = if group == "k8s" { Subject::BareGroup } else { Subject::Other };
            return (in_kubernetes_core(group)? == "k8s").then(|| Finding::new(&span, subject, Some(GROUP)));
        }
        let (module, new_name) = counterpart(name)?;
        let task = Task { options: [Some(options), None], register: None };
        let remarks = if module == Module::K8s { differences::of(&task) } else { Vec::new() };
        Some(Finding { remarks, ..Finding::new(&span, Subject::Defaults(module), Some(new_name)) })
    }
}
