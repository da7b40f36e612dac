//! Says what the parser's complaints usually mean. The values in an excerpt are masked, so the reader cannot see that.

/// Returns sentences to add to the complaint. `begun` is the line on which the construct began that could not be read.
pub fn for_syntax_error(complaint: &str, begun: usize, is_at_tab: bool) -> String {
    let says = |words: &str| complaint.contains(words);
    if is_at_tab || says("tab character") {
        ". Indent with spaces, and not with tabs".into()
    } else if says("cannot start any token") {
        ". Put quotes around a value that starts with @, % or `".into()
    } else if says("mapping values are not allowed") {
        ". Put quotes around a value that has ': ' in it, or indent this key like the one above".into()
    } else if says("could not find expected ':'") {
        format!(
            ". Line {begun} is no 'key: value'. Add the colon and a space, or indent it as a part of the value above"
        )
    } else if says("expected ',' or") {
        format!(". The bracket that opens on line {begun} is not closed, or a comma is missing")
    } else if says("unexpected end of stream") || says("unexpected document indicator") {
        format!(". The quote that opens on line {begun} is not closed")
    } else if says("escape character") || says("hexdecimal") {
        ". In double quotes, a backslash starts an escape. Double it, or use single quotes".into()
    } else if says("expected key") || says("expected '-' indicator") {
        ". Line it up with the other keys of its mapping, or with the other dashes of its list. Or remove the text that \
         follows a closing quote or bracket"
            .into()
    } else {
        String::new()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_is_of_use_without_the_values() {
        for (text, advice) in [
            ("a:\n\tb: hunter2", "at column 1. Indent with spaces"),
            ("a: @hunter2", "at column 4. Put quotes around"),
            ("a: hunter2: x", "has ': ' in it"),
            ("a: 1\nb = hunter2\nc: 3", "Line 2 is no 'key: value'"),
            ("a: 1\nb: [hunter2\nc: 3", "opens on line 2 is not closed"),
            ("a: 1\nb: 'hunter2\nc: 3", "The quote that opens on line 2"),
            ("a: \"hunter2\\q\"", "a backslash starts an escape"),
            ("a:\n  - b: 1\n   c: hunter2", "Line it up with the other keys of its mapping"),
            ("a: 'hunter2' x", "follows a closing quote"),
        ] {
            let message = crate::yaml::read(text).err().unwrap().to_string();
            assert!(message.contains(advice) && !message.contains("hunter2"), "{message}");
        }
    }
}
