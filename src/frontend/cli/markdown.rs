//! Comments for a pull request, and that of `diff -o markdown`. All text that is not ours is escaped or in code
//! blocks.

use crate::engine::report::{Diff, TaskResult};

/// The size limit of a comment, in bytes. GitHub allows 65,536 characters, so the user has room to add a few lines.
pub const LONGEST: usize = 60_000;
/// The size limit for each of the summary, the error and the warnings.
const LONGEST_PART: usize = 15_000;
/// The room that is reserved for the markup around a diff, and for the final note.
const MARGIN: usize = 300;

/// Puts `text` in a code block whose fence is longer than any run of backticks in it. Lines that do not fit into `room`
/// are replaced with a note of how many there are.
pub fn fenced(language: &str, text: &str, room: usize) -> String {
    let ticks = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let (fence, mut used) = ("`".repeat(3.max(ticks + 1)), 0);
    let room = room.saturating_sub(2 * fence.len());
    let fits = |line: &&str| {
        used += line.len() + 1;
        used <= room
    };
    let kept: Vec<&str> = text.lines().take_while(fits).collect();
    let note = match text.lines().count() - kept.len() {
        0 => String::new(),
        count => format!("{count} more lines do not fit into a comment.\n\n"),
    };
    if kept.is_empty() { note } else { format!("{fence}{language}\n{}\n{fence}\n\n{note}", kept.join("\n")) }
}

/// Escapes text with character references, so that it cannot form Markdown, HTML or an @mention.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || "./-".contains(c) { c.to_string() } else { format!("&#{};", u32::from(c)) }
    };
    text.chars().map(escape).collect()
}

pub fn comment(result: &TaskResult) -> String {
    let mut text = String::from("### Kubernetes plan\n\n");
    if let Some(message) = result.msg.as_ref().filter(|_| result.failed) {
        text += &format!("**It would fail.**\n\n{}", fenced("text", message, LONGEST_PART));
    }
    if let Some(plan) = &result.output.plan {
        text += &fenced("diff", plan.summary.as_deref().unwrap_or_default(), LONGEST_PART);
        if result.changed && !result.failed {
            text += &format!("To apply this plan and no other, approve the digest `{}`.\n\n", plan.digest);
        }
    }
    if !result.warnings.is_empty() {
        text += &format!("**Warnings**\n\n{}", fenced("text", &result.warnings.join("\n"), LONGEST_PART));
    }
    let diffs = result.output.diff.iter().flatten().map(Diff::for_plan);
    with_diffs(text, &Vec::from_iter(diffs), "`k8s-template diff` prints them")
}

/// Adds as many of the diffs as fit, each folded under its title. `elsewhere` says where the others are.
pub fn with_diffs(mut text: String, diffs: &[(String, String)], elsewhere: &str) -> String {
    for (position, (title, diff)) in diffs.iter().enumerate() {
        let (title, remaining) = (escaped(title), diffs.len() - position);
        let room = LONGEST.saturating_sub(text.len() + title.len() + MARGIN);
        if room < MARGIN {
            return text + &format!("{remaining} more diffs do not fit into a comment. {elsewhere}.\n");
        }
        // One huge diff must leave room for those after it.
        let share = room.saturating_sub((remaining - 1) * 2_000).max(room.min(2_000));
        text += &format!(
            "<details><summary><code>{title}</code></summary>\n\n{}</details>\n\n",
            fenced("diff", diff, share)
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_leave_its_block_or_pass_its_room() {
        assert_eq!(fenced("diff", "a\n````\n@all", 99), "`````diff\na\n````\n@all\n`````\n\n");
        assert_eq!(
            fenced("", "one\ntwo\nthree", 14),
            "```\none\ntwo\n```\n\n1 more lines do not fit into a comment.\n\n"
        );
        assert_eq!(escaped("Role/a<b>@c"), "Role/a&#60;b&#62;&#64;c");
    }
}
