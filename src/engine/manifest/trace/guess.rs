//! Infers where a document starts in a template that Ansible rendered, if the template's literal lines leave no doubt.

use super::is_separator;

/// Returns the line of `template` at which `document` starts, or `None` if that is not certain. `start` is the line at
/// which it starts in `output`.
pub fn start_in_template(template: &str, output: &str, start: usize, document: &str) -> Option<usize> {
    let tags: Vec<&str> = template
        .split("{%")
        .skip(1)
        .filter_map(|tag| tag.trim_start_matches(['-', '+']).split_whitespace().next())
        .collect();
    let has_tag = |names: &[&str]| tags.iter().any(|tag| names.contains(tag));
    let prints_documents = template.lines().any(|line| line.starts_with("{{"));
    if prints_documents || has_tag(&["include", "import", "from", "extends"]) {
        return None;
    }
    let places = |text: &str, wanted: &str| -> Vec<usize> {
        (1..)
            .zip(text.lines())
            .filter(|(_, line)| line.trim_end() == wanted.trim_end())
            .map(|(number, _)| number)
            .collect()
    };
    let first = document.lines().next()?;
    let key = first.split_inclusive(':').next()?;
    if template.lines().any(|line| line.starts_with(key) && line.contains('{')) {
        return None;
    }
    let (written, printed) = (places(template, first), places(output, first));
    if written.len() == printed.len() && !has_tag(&["for", "macro"]) {
        return written.get(printed.iter().position(|line| *line == start)?).copied();
    }
    let kind = document.lines().find(|line| line.starts_with("kind:"))?;
    let has_open_kind = template.lines().any(|line| line.starts_with("kind:") && line.contains('{'));
    let [kind_line] = places(template, kind)[..] else { return None };
    let lines: Vec<&str> = template.lines().collect();
    let is_beside = |line: &usize| {
        !lines[*line.min(&kind_line)..*line.max(&kind_line)].iter().any(|between| is_separator(between))
    };
    let [only] = Vec::from_iter(written.into_iter().filter(is_beside))[..] else { return None };
    (!has_open_kind).then_some(only)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sure_start_is_given() {
        let (a, b) = ("apiVersion: v1\nkind: A\n", "apiVersion: v1\nkind: B\n");
        let output = format!("{a}---\n{a}---\n{b}");
        for (template, start, document, expected) in [
            (format!("{{# note #}}\n{output}"), 4, a, Some(5)),
            (format!("{{% for x in y %}}\n{a}---\n{{% endfor %}}\n{b}"), 4, a, Some(2)),
            (format!("{{% for x in y %}}\n{a}---\n{{% endfor %}}\n{b}"), 7, b, Some(6)),
            (format!("{{% for x in y %}}\n{a}---\n{a}{{% endfor %}}\n---\n{b}"), 4, a, None),
            (format!("{{% include 'a' %}}\n{b}"), 1, a, None),
        ] {
            assert_eq!(start_in_template(&template, &output, start, document), expected, "{template}");
        }
    }
}
