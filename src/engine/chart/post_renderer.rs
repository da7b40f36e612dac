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

/// Restores the manifests from a text that holds such a comment.
pub(super) fn unwrap(output: &str) -> Result<String> {
    let (wrapped, _hooks) = (output.split_once(LABEL))
        .and_then(|(_warnings, rest)| rest.split_once('.'))
        .context("helm has not printed what its post-renderer gave it")?;
    text::decode(BASE64_STANDARD.decode(wrapped)?).context("what helm has rendered")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_wrapped_is_one_comment_and_comes_back_as_it_was() {
        for manifests in ["", "---\n# Source: a.yaml\nkind: A\n"] {
            let wrapped = wrap(manifests.as_bytes()).unwrap();
            assert!(base::yaml::read(&wrapped).unwrap().documents.is_empty());
            assert_eq!(unwrap(&format!("warning\n{wrapped}---\nkind: Hook\n")).unwrap(), manifests);
        }
    }
}
