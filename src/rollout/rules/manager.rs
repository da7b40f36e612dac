//! The name of our field manager. Clusters remember it: how it is made must never change.

use crate::request::Request;

pub const PREFIX: &str = "k8s_template/";
/// The server's limit, in bytes.
const LONGEST: usize = 128;

pub fn name(request: &Request, file_name: Option<&str>) -> String {
    let options = &request.options;
    if let Some(chosen) =
        options.server_side_apply.as_ref().and_then(|settings| settings.field_manager.clone())
    {
        return chosen;
    }
    // A role that is included by its path has that path as its name.
    let role =
        request.circumstances.role.as_deref().and_then(|role| role.rsplit('/').find(|part| !part.is_empty()));
    fitted(&match (&options.apply_set, options.field_scope.as_deref().or(role), file_name) {
        (Some(set), ..) => format!("{PREFIX}{set}"),
        (None, Some(role), Some(file)) => format!("{PREFIX}{role}/{file}"),
        (None, None, Some(file)) => format!("{PREFIX}{file}"),
        (None, Some(scope), None) if options.field_scope.is_some() => format!("{PREFIX}{scope}/inline"),
        (None, _, None) => format!("{PREFIX}inline"),
    })
}

fn fitted(name: &str) -> String {
    let printable: String =
        name.chars().map(|c| if c.is_control() || c.is_whitespace() && c != ' ' { '_' } else { c }).collect();
    if printable.len() <= LONGEST {
        return printable;
    }
    let digest = hex::encode(&openssl::sha::sha256(name.as_bytes())[..8]);
    format!("{}-{digest}", &printable[..printable.floor_char_boundary(LONGEST - digest.len() - 1)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|end| fitted(&format!("{}{end}", "é".repeat(100))));
        assert!(a.len() <= LONGEST && a != b);
    }
}
