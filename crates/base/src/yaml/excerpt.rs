//! Shows the lines around a YAML error. Every value is masked, because any of them may belong to a Secret.

const LINES_BEFORE: usize = 3;

/// Returns `line` (counted from 1), the three lines before it and the one after it. Only their indentation, list dashes
/// and keys are kept.
pub fn excerpt(text: &str, line: usize) -> String {
    let mut shown = String::new();
    // The indentation of the key whose value may go on over the next lines.
    let mut open_value = None;
    for (number, content) in (1..=line + 1).zip(text.lines()) {
        let body = content.trim_start_matches([' ', '\t']);
        let indent = content.len() - body.len();
        let kept = if body.is_empty() || open_value.is_some_and(|key_indent| indent > key_indent) {
            indent
        } else {
            let entry = body.trim_start_matches("- ");
            let key_indent = content.len() - entry.len();
            let key = key_length(entry);
            open_value = (key > 0 && !entry[key..].trim().is_empty()).then_some(key_indent);
            if entry == "---" { content.len() } else { key_indent + key }
        };
        if number + LINES_BEFORE >= line {
            let (structure, value) = content.split_at(kept);
            let gap = if structure.ends_with(':') { " " } else { "" };
            let blank = if value.trim().is_empty() { String::new() } else { format!("{gap}***") };
            let pointer = if number == line { '>' } else { ' ' };
            let structure: String = structure.replace('\t', "<tab>").chars().take(160).collect();
            shown += &format!("\n{pointer}{number:>5} | {structure}{blank}");
        }
    }
    shown
}

/// The length of the key at the start of `entry`, including its colon, or 0 if there is no key.
fn key_length(entry: &str) -> usize {
    let end = entry.find(|c: char| !c.is_ascii_alphanumeric() && !"_-./".contains(c)).unwrap_or(0);
    let rest = &entry[end..];
    if end > 0 && (rest == ":" || rest.starts_with(": ")) { end + 1 } else { 0 }
}
