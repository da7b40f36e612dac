//! Builds the name of our field manager. Clusters store it in `managedFields`, so the scheme must never change.

use cluster::object::ownership::managers::PREFIX;

use crate::engine::digest::digest;

/// The API server's limit on the length of a field manager's name, in bytes.
const LONGEST: usize = 128;
/// How many hexadecimal digits tell passes apart.
const PASS_DIGITS: usize = 12;

/// What the name of a task's field manager is made of.
#[derive(Default)]
pub struct Naming {
    /// The option `server_side_apply.field_manager`, which overrides the other parts.
    pub chosen: Option<String>,
    pub apply_set: Option<String>,
    pub field_scope: Option<String>,
    /// The role that the task is in.
    pub role: Option<String>,
}

impl Naming {
    /// Returns the field manager for the documents of one file, or for inline documents if `file_name` is `None`.
    pub fn manager(&self, file_name: Option<&str>) -> String {
        self.manager_in(self.apply_set.as_deref(), file_name)
    }

    /// The manager that the same file had before its task was given a set.
    pub fn manager_without_set(&self, file_name: Option<&str>) -> String {
        self.manager_in(None, file_name)
    }

    fn manager_in(&self, set: Option<&str>, file_name: Option<&str>) -> String {
        if let Some(chosen) = &self.chosen {
            return chosen.clone();
        }
        // A role that is included by its path has that path as its name.
        let role = self.role.as_deref().and_then(|role| role.rsplit('/').find(|part| !part.is_empty()));
        let name = match (set, self.field_scope.as_deref().or(role), file_name) {
            (Some(set), ..) => format!("{PREFIX}{set}"),
            // A Helm release has the same field manager, whichever role applies it.
            (None, _, Some(release)) if release.starts_with("charts/") => format!("{PREFIX}{release}"),
            (None, Some(role), Some(file)) => format!("{PREFIX}{role}/{file}"),
            (None, None, Some(file)) => format!("{PREFIX}{file}"),
            (None, Some(scope), None) if self.field_scope.is_some() => format!("{PREFIX}{scope}/inline"),
            (None, _, None) => format!("{PREFIX}inline"),
        };
        fitted(&name, LONGEST)
    }
}

/// The manager of a set that shares an object with a set of the same name in another namespace.
pub fn in_namespace(name: &str, namespace: &str) -> String {
    fitted(&format!("{name}@{namespace}"), LONGEST)
}

/// Returns the field manager of one pass, for when passes set different fields of one object. `key` identifies the
/// pass.
pub fn of_pass(name: &str, key: &str) -> String {
    format!("{}#{}", stem(name), &digest(key)[..PASS_DIGITS])
}

/// The manager under which a rollback writes back the fields of `name`, until it has returned them. If it is cut short,
/// the next apply inherits them. `None` for the manager of a pass.
pub fn while_rolling_back(name: &str) -> Option<String> {
    (name.starts_with(PREFIX) && !name.contains('#')).then(|| of_pass(name, "rollback"))
}

/// Whether `manager` is `name` itself, or the manager of one of its passes.
pub fn belongs_to(manager: &str, name: &str) -> bool {
    let is_pass = |(start, digits): (&str, &str)| digits.len() == PASS_DIGITS && start == stem(name);
    manager == name || manager.rsplit_once('#').is_some_and(is_pass)
}

fn stem(name: &str) -> String {
    fitted(name, LONGEST - PASS_DIGITS - 1)
}

fn fitted(name: &str, longest: usize) -> String {
    let printable: String =
        name.chars().map(|c| if c.is_control() || c.is_whitespace() && c != ' ' { '_' } else { c }).collect();
    if printable.len() <= longest {
        return printable;
    }
    let digest = digest(name);
    format!("{}-{digest}", &printable[..printable.floor_char_boundary(longest - digest.len() - 1)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|end| fitted(&format!("{}{end}", "é".repeat(100)), LONGEST));
        assert!(a.len() <= LONGEST && a != b);
        let pass = of_pass(&a, "key");
        assert!(pass.len() <= LONGEST && belongs_to(&pass, &a) && !belongs_to(&pass, &b));
    }

    #[test]
    fn names_are_those_that_clusters_remember() {
        for (options, role, file, expected) in [
            ("{}", None, Some("app.j2"), "k8s_template/app.j2"),
            ("{}", Some("roles/web/"), Some("app.j2"), "k8s_template/web/app.j2"),
            ("{}", Some("web"), None, "k8s_template/inline"),
            ("{field_scope: s}", Some("web"), Some("app.j2"), "k8s_template/s/app.j2"),
            ("{field_scope: s}", None, None, "k8s_template/s/inline"),
            ("{apply_set: shop, namespace: ns}", Some("web"), Some("app.j2"), "k8s_template/shop"),
            ("{server_side_apply: {field_manager: mine}}", None, None, "mine"),
        ] {
            let naming =
                Naming { role: role.map(str::to_owned), ..crate::testing::plan_options(options).naming };
            assert_eq!(naming.manager(file), expected);
        }
    }
}
