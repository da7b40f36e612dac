//! Tells an image reference from the URLs, addresses and labels that look like one.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// An image reference as registries define it. The tag may also hold `$(VERSION)` or the like, which
/// Kubernetes expands.
const REFERENCE: &str = r"(?x)^
    (?:(?<host>(?:[a-zA-Z0-9-]+\.)+(?:[a-zA-Z]{2,}|\d+)(?::\d+)?|[a-zA-Z0-9-]+:\d+|localhost)/)?
    (?<path>[a-z0-9]+(?:[._-]+[a-z0-9]+)*(?:/[a-z0-9]+(?:[._-]+[a-z0-9]+)*)*)
    (?::(?<tag>(?:\w|\$\(\w+\))(?:[\w.-]|\$\(\w+\))*))?
    (?:@(?<digest>sha\d+:[0-9a-f]+))?$";
/// A word, with an optional `name=` before it. A URL counts as one word, including its query.
const WORD: &str = r#"(?:(?<name>[\w.-]+)=["']?)?(?<word>\w+://[^\s,"']*|(?:[\w./:@+~%*-]|\$\(\w+\))+)"#;

/// A taint such as `example.com/gpu:NoSchedule` looks like an image with one of these as its tag.
const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

static PATTERNS: LazyLock<[Regex; 2]> =
    LazyLock::new(|| [REFERENCE, WORD].map(|pattern| Regex::new(pattern).expect("the pattern is constant")));

/// How strongly the context of a text, such as its field's name, suggests that the text is an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    /// There is no hint. To count as an image, the text needs a registry, and a tag or digest.
    None,
    /// The name contains `image`, as `IMAGE_OF_SHELL` does. The text needs a `/`, and a tag or digest.
    Possible,
    /// The name is one like `sidecarImage`. Its value could be `true`, so the text needs a `/`, a tag or a digest.
    Likely,
    /// The field is `image` itself, so any valid reference counts.
    Certain,
}

impl Hint {
    /// Derives the hint from the name of a field, flag or environment variable.
    pub fn of(name: &str) -> Self {
        let letters = name.replace(['-', '_', '.'], "").to_lowercase();
        let endings = ["image", "images", "imagename", "imageref", "imagerepository"];
        let is_likely =
            endings.iter().any(|end| letters.ends_with(end)) || letters.starts_with("relatedimage");
        match is_likely {
            true => Self::Likely,
            false if letters.contains("image") => Self::Possible,
            false => Self::None,
        }
    }
}

/// Whether the text names a picture, a media type or a virtual machine's disk, rather than a container image.
fn is_another_sort_of_image(text: &str) -> bool {
    const EXTENSIONS: &str = "png jpg jpeg gif svg webp ico qcow2 iso img raw vmdk ova";
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
    EXTENSIONS.split(' ').any(|known| known == extension)
        || text.starts_with("image/")
        || text.starts_with("projects/")
}

pub fn is_image(text: &str, hint: Hint) -> bool {
    let [reference, _] = &*PATTERNS;
    let Some(parts) = reference.captures(text) else { return false };
    let part = |name| parts.name(name).map(|part| part.as_str());
    let is_pinned = part("tag").or(part("digest")).is_some();
    let is_label =
        part("host").is_some_and(|host| host == "kubernetes.io" || host.ends_with(".kubernetes.io"));
    let is_taint = part("tag").is_some_and(|tag| TAINT_EFFECTS.contains(&tag));
    match hint {
        _ if !is_pinned && is_another_sort_of_image(text) => false,
        Hint::Certain => true,
        Hint::Likely => is_pinned || text.contains('/'),
        Hint::Possible => is_pinned && text.contains('/') && !is_label && !is_taint,
        Hint::None => part("host").is_some() && is_pinned && !is_label && !is_taint,
    }
}

/// Calls `visit` on each image in a command-line argument or an environment variable's value. `hint` applies to the
/// words that have no `name=` with a hint of its own.
pub fn each_image_in(text: &mut String, hint: Hint, visit: &mut dyn FnMut(&mut String)) {
    let [_, words] = &*PATTERNS;
    let rewritten = words.replace_all(text, |found: &Captures| {
        let mut word = found["word"].to_owned();
        let lead = found[0].strip_suffix(&word).unwrap_or_default();
        let named = found.name("name").map_or(Hint::None, |name| Hint::of(name.as_str()));
        if is_image(&word, if named == Hint::None { hint } else { named }) {
            visit(&mut word);
        }
        format!("{lead}{word}")
    });
    *text = rewritten.into_owned();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_found_in_text_and_their_look_alikes_are_not() {
        for (text, name, expected) in [
            ("--reloader=quay.io/a/b:v1", "", "--reloader=<quay.io/a/b:v1>"),
            ("r.test:5000/a@sha256:ab", "", "<r.test:5000/a@sha256:ab>"),
            (
                "1.0=quay.io/a:1\n2.0=quay.io/a:2,gcr.io/b:3",
                "",
                "1.0=<quay.io/a:1>\n2.0=<quay.io/a:2>,<gcr.io/b:3>",
            ),
            (r#"{"x":"quay.io/a:1"}"#, "", r#"{"x":"<quay.io/a:1>"}"#),
            ("run quay.io/a:$(TAG) now", "", "run <quay.io/a:$(TAG)> now"),
            ("--base-image=quay.io/a/b", "", "--base-image=<quay.io/a/b>"),
            ("busybox:1", "RELATED_IMAGE_SHELL", "<busybox:1>"),
            ("true", "PULL_IMAGE", "true"),
            ("a/b:1", "DEFAULT_IMAGE_SNAP", "<a/b:1>"),
            ("shop/login", "IMAGE_PULL_SECRET", "shop/login"),
            ("img/logo.png,image/jpeg", "LOGO_IMAGE", "img/logo.png,image/jpeg"),
            ("https://quay.io/a:1", "LOGO_IMAGE", "https://quay.io/a:1"),
        ] {
            let mut text = text.to_owned();
            each_image_in(&mut text, Hint::of(name), &mut |image| *image = format!("<{image}>"));
            assert_eq!(text, expected);
        }
        for text in [
            "--url=https://quay.io/a/b:v1",
            "https://a.test/?from=quay.io/a:1",
            "oci://ghcr.io/chart:1",
            "user:secret@db.test:5432/shop:1",
            "db.test:5432/shop",
            "redis:6379",
            "github.com/a/b",
            "/etc/conf.d/a:ro",
            "--taint=example.com/gpu:NoSchedule",
            "app.kubernetes.io/name:web",
            "10.0.0.0/8",
        ] {
            each_image_in(&mut text.to_owned(), Hint::None, &mut |image| panic!("{image} in {text}"));
        }
    }
}
