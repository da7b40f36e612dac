//! Reads a long text of many documents on two cores.

use super::ODD_BREAKS;
use super::read::{CommentedValue, Dialect, RepeatedKey, Stream, read_as};
use crate::limits;

/// A shorter text is read sooner than a thread is started.
const WORTH_A_THREAD: usize = 16 << 10;

/// Nothing where the text must be read whole, as it must for any error.
pub fn read(text: &str) -> Option<Stream> {
    if text.len() < WORTH_A_THREAD {
        return None;
    }
    let (first, second) = split(text)?;
    read_both(first, second)
}

/// Nothing goes on past a line of `---`, not even a quoted or a block scalar.
fn split(text: &str) -> Option<(&str, &str)> {
    let middle = text.floor_char_boundary(text.len() / 2);
    let cut = middle + text[middle..].find("\n---\n")? + 1;
    // Any break but a line feed would shift the second half's lines.
    Some(text.split_at(cut)).filter(|(first, _)| !first.contains('\r') && !first.contains(ODD_BREAKS))
}

fn read_both(first: &str, second: &str) -> Option<Stream> {
    let (earlier, later) = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
        let later = thread.spawn_scoped(scope, || read_as(second, Dialect::Manifest)).ok()?;
        Some((read_as(first, Dialect::Manifest).ok()?, later.join().ok()?.ok()?))
    })?;
    // The limits are for the whole text.
    let may_pass_a_limit = earlier.documents.len() + later.documents.len() > limits::DOCUMENTS
        || earlier.has_anchors && later.has_anchors;
    (!may_pass_a_limit).then(|| join(earlier, later, first.matches('\n').count()))
}

fn join(mut stream: Stream, later: Stream, lines_before: usize) -> Stream {
    let Stream { documents, starts, repeated_keys, commented_data, differs_from_pyyaml, has_anchors } = later;
    let documents_before = stream.documents.len();
    stream.documents.extend(documents);
    stream.starts.extend(starts.into_iter().map(|line| lines_before + line));
    stream
        .repeated_keys
        .extend(repeated_keys.into_iter().map(|key| RepeatedKey { line: lines_before + key.line, ..key }));
    stream.commented_data.extend(commented_data.into_iter().map(|value| CommentedValue {
        document: documents_before + value.document,
        line: lines_before + value.line,
        ..value
    }));
    stream.differs_from_pyyaml |= differs_from_pyyaml;
    stream.has_anchors |= has_anchors;
    stream
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn in_halves(text: &str) -> Option<Stream> {
        split(text).and_then(|(first, second)| read_both(first, second))
    }

    #[test]
    fn halves_are_joined_unless_the_whole_could_differ() {
        let later = "---\ndata:\n  k: 1\n  k: &a v # cut";
        for (earlier, is_joined) in [
            ("a: 1\n---\n---\nb: é\n", true),
            ("a: |+\n  text\n\n", true),
            ("a: 1\n...\n", true),
            ("a: 'open\n", false),
            ("a: &a 1\n", false),
            ("a: 1\n...\n%YAML 1.1\n", false),
            ("a: 1\rb: 2\n", false),
            ("a: 'x\u{2028}y'\n", false),
        ] {
            let text = format!("#{}\n{earlier}{later}", " ".repeat(30));
            let cut = text.len() - later.len();
            let padded = format!("{text}{}", " ".repeat(2 * (cut - 1) - text.len()));
            assert_eq!(
                in_halves(&padded),
                read_as(&padded, Dialect::Manifest).ok().filter(|_| is_joined),
                "{earlier}"
            );
        }
    }

    #[test]
    fn the_limit_on_documents_is_for_both_halves() {
        let text = |documents| "---\n1\n".repeat(documents);
        assert_eq!(read(&text(limits::DOCUMENTS)).unwrap().documents.len(), limits::DOCUMENTS);
        assert!(read(&text(limits::DOCUMENTS + 1)).is_none());
    }

    const LINES: [&str; 19] = [
        "---",
        "---",
        "---",
        "...",
        "",
        "a: 1",
        "a: é",
        "b: |",
        "b: |+",
        "  text",
        "data:",
        "  k: v # c",
        "c: &x 1",
        "d: *x",
        "e: '",
        "'",
        "f: [",
        "--- >",
        "\u{feff}g: 2",
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_halves_give_is_what_the_whole_gives(lines in prop::collection::vec(prop::sample::select(&LINES[..]), 0..12)) {
            let text = lines.join("\n");
            if let Some(joined) = in_halves(&text) {
                prop_assert_eq!(Some(joined), read_as(&text, Dialect::Manifest).ok());
            }
        }
    }
}
