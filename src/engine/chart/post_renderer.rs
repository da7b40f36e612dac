//! A post-renderer that hides the rendered objects from Helm 3 by encoding them in a YAML comment.
//!
//! After rendering, helm repeats API discovery for each object and requests each by name. That takes four times as long
//! as the rendering, and the plan does the same work anyway. So this binary acts as helm's post-renderer, and returns
//! no object for helm to check.

use std::io::Read;

use anyhow::{Context, Result};
use base::text;
use base64::prelude::{BASE64_STANDARD, Engine};

const LABEL: &str = "# k8s-template wrapped ";

/// Encodes the manifests as one YAML comment, which the post-renderer prints. That is all the post-renderer does.
pub fn wrap(mut manifests: impl Read) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    manifests.read_to_end(&mut bytes)?;
    Ok(format!("{LABEL}{}.\n", BASE64_STANDARD.encode(bytes)))
}

/// Restores what helm would have printed without the post-renderer. Hooks do not pass through a post-renderer, so they
/// follow the comment in plain text.
pub(super) fn unwrap(output: &str) -> Result<String> {
    let (wrapped, hooks) = (output.split_once(LABEL))
        .and_then(|(_warnings, rest)| rest.split_once(".\n"))
        .context("helm has not printed what its post-renderer gave it")?;
    let manifests = text::decode(BASE64_STANDARD.decode(wrapped)?).context("what helm has rendered")?;
    Ok(format!("{}\n{hooks}", manifests.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_output_is_one_comment_and_unwraps_to_what_went_in() {
        let hook = "---\n# Source: a/templates/hook.yaml\nkind: Job\n";
        for manifests in
            ["", "---\n# Source: a/templates/a.yaml\nkind: A\ntext: \"é\u{2028}\r.\n\"", LABEL.trim()]
        {
            let wrapped = wrap(manifests.as_bytes()).unwrap();
            assert!(base::yaml::read(&wrapped).unwrap().documents.is_empty(), "{wrapped}");
            assert_eq!(unwrap(&format!("{wrapped}{hook}")).unwrap(), format!("{manifests}\n{hook}"));
        }
    }

    #[test]
    fn output_that_is_not_wrapped_is_not_taken_for_an_empty_chart() {
        assert!(unwrap("").is_err());
    }
}
