//! Writes YAML with every multi-line string as a block scalar, so that a diff can show just the line that changed.

use base::{json, yaml};
use cluster::object;
use serde_json::Value;

/// Writes `value` as YAML. The normal emitter is not enough, because it puts a string on one quoted line if the string
/// has a tab, a carriage return or a trailing space on any line.
pub fn write(mut value: Value) -> String {
    let plain = yaml::write(&value);
    if !plain.contains("\\n") {
        return plain;
    }
    let stand_in =
        (0..).map(|number| format!("lines{number}x")).find(|word| !plain.contains(word)).unwrap_or_default();
    let mut texts = Vec::new();
    object::each_text(&mut value, &mut |text| {
        if text.trim().contains('\n') {
            texts.push(std::mem::replace(text, stand_in.clone()));
        }
    });
    let mut texts = texts.iter();
    let expand = |line: &str| match line.strip_suffix(&stand_in).and_then(|lead| Some((lead, texts.next()?)))
    {
        Some((lead, text)) => block(lead, text),
        None => format!("{line}\n"),
    };
    yaml::write(&value).lines().map(expand).collect()
}

/// Writes `text` as a block scalar. `lead` is the part of the line before the value.
fn block(lead: &str, text: &str) -> String {
    let key = lead.trim_start_matches([' ', '-']);
    let indent = " ".repeat(if key.is_empty() { lead.len() } else { lead.len() - key.len() + 2 });
    let ending = match text.len() - text.trim_end_matches('\n').len() {
        0 => "-",
        1 => "",
        _ => "+",
    };
    let width = if text.starts_with([' ', '\t', '\n']) { "2" } else { "" };
    let visible = json::escape(text, |c| c.is_control() && !matches!(c, '\n' | '\t'));
    let lines = visible
        .lines()
        .map(|line| if line.is_empty() { "\n".to_owned() } else { format!("{indent}{line}\n") });
    format!("{lead}|{width}{ending}\n{}", String::from_iter(lines))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn awkward_texts_stand_by_line_and_read_back_the_same() {
        for text in ["a \n\tb\n", " a\nb ", "a\t\n\nb\n\n"] {
            let value = json!({"data": {"k": text}, "list": [text, {"k": text}], "z": "lines0x"});
            let written = write(value.clone());
            assert!(!written.contains("\\n"), "{written}");
            assert_eq!(yaml::read(&written).unwrap().documents, [value]);
        }
    }
}
