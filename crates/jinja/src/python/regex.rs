//! Implements Python's `re` by translating patterns for fancy-regex. Syntax that might behave differently is declined.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::Regex;

use crate::fault::{Fault, Result};

#[derive(Clone, Copy)]
pub struct Flags {
    pub ignore_case: bool,
    pub multiline: bool,
}

/// One match: the range of each group, the whole match first.
pub type Groups = Vec<Option<std::ops::Range<usize>>>;

pub struct Pattern {
    regex: Rc<Regex>,
    /// Whether the pattern may match the empty string where a longer match also exists. After an empty match, Python
    /// looks for that longer match at the same position, which this code does not do.
    may_prefer_empty: bool,
}

thread_local! {
    static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
}

impl Pattern {
    /// Compiles `pattern`. Use the result only on `subject`, because the translation depends on the subject.
    pub fn new(pattern: &str, flags: Flags, subject: &str) -> Result<Self> {
        let translated = translate(pattern, flags, subject).ok_or(Fault::Declined)?;
        let regex = COMPILED.with_borrow_mut(|compiled| {
            if let Some(regex) = compiled.get(&translated) {
                return Ok(regex.clone());
            }
            let regex = Rc::new(Regex::new(&translated).map_err(|_| Fault::Declined)?);
            if compiled.len() < 256 {
                compiled.insert(translated, regex.clone());
            }
            Ok(regex)
        })?;
        Ok(Self {
            regex,
            may_prefer_empty: ["|", "*?", "??", "}?"].iter().any(|part| pattern.contains(part)),
        })
    }

    pub fn group_count(&self) -> usize {
        self.regex.captures_len() - 1
    }

    /// The number of a group given by number or name.
    pub fn group(&self, name: &str) -> Result<usize> {
        let number = name.parse().ok().filter(|number| *number <= self.group_count());
        number
            .or_else(|| self.regex.capture_names().position(|known| known == Some(name)))
            .ok_or(Fault::Declined)
    }

    /// Up to `limit` matches, from left to right.
    pub fn matches(&self, subject: &str, limit: usize) -> Result<Vec<Groups>> {
        let (mut all, mut start) = (Vec::new(), 0);
        while all.len() < limit && start <= subject.len() {
            let Some(found) = self.regex.captures_from_pos(subject, start).map_err(|_| Fault::Declined)?
            else {
                break;
            };
            let groups: Groups = found.iter().map(|group| group.map(|group| group.range())).collect();
            let whole = groups[0].clone().unwrap_or_default();
            if whole.is_empty() && self.may_prefer_empty && limit > 1 {
                return Err(Fault::Declined);
            }
            let next_char = subject[whole.end..].chars().next().map_or(1, char::len_utf8);
            start = whole.end + if whole.is_empty() { next_char } else { 0 };
            all.push(groups);
            crate::value::check_items(all.len())?;
        }
        Ok(all)
    }
}

fn translate(pattern: &str, mut flags: Flags, subject: &str) -> Option<String> {
    // Regex engines disagree on repeating something that can be empty, and on consecutive quantifiers.
    const DOUBTFUL: [&str; 18] = [
        "*)*", "*)+", "*){", "?)*", "?)+", "?){", "|)", "(|", "*+", "++", "?+", "}+", "**", "+*", "?*", "{,",
        "--", "()",
    ];
    let mut rest = pattern;
    let mut dot_all = false;
    if let Some((letters, after)) = rest.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && letters.chars().all(|letter| "ims".contains(letter))
    {
        flags.ignore_case |= letters.contains('i');
        flags.multiline |= letters.contains('m');
        (dot_all, rest) = (letters.contains('s'), after);
    }
    // With only plain ASCII in the subject, Python's Unicode classes equal the ASCII ones.
    let is_plain = subject.chars().all(|c| c.is_ascii() && !('\x1c'..='\x1f').contains(&c));
    if DOUBTFUL.iter().any(|part| rest.contains(part)) || flags.ignore_case && !(is_plain && rest.is_ascii())
    {
        return None;
    }
    let letters = [(flags.ignore_case, "(?i)"), (flags.multiline, "(?m)"), (dot_all, "(?s)")];
    let mut out: String = letters.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| *flag).collect();
    let literal = |c: char| format!("\\x{{{:x}}}", u32::from(c));
    let mut in_class = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => {
                let escaped = rest.chars().next()?;
                rest = &rest[escaped.len_utf8()..];
                out += &match escaped {
                    'd' if is_plain => "[0-9]".into(),
                    'D' if is_plain => "[^0-9]".into(),
                    'w' if is_plain => "[0-9A-Za-z_]".into(),
                    'W' if is_plain => "[^0-9A-Za-z_]".into(),
                    's' if is_plain => "[ \\t-\\r]".into(),
                    'S' if is_plain => "[^ \\t-\\r]".into(),
                    'b' if is_plain && !in_class => "\\b".into(),
                    'A' if !in_class => "\\A".into(),
                    'Z' if !in_class => "\\z".into(),
                    'n' | 'r' | 't' => format!("\\{escaped}"),
                    _ if !escaped.is_alphanumeric() => literal(escaped),
                    _ => return None,
                };
                if in_class && escaped.is_alphabetic() && rest.starts_with('-') && !rest.starts_with("-]") {
                    return None;
                }
            }
            '[' | '&' | '~' if in_class => out += &literal(c),
            '[' if rest.starts_with(']') || rest.starts_with("^]") => return None,
            '[' | ']' => {
                out += &if c == ']' && !in_class { literal(c) } else { c.to_string() };
                in_class = c == '[';
            }
            _ if in_class => out.push(c),
            '$' if !flags.multiline && subject.ends_with('\n') => out += "(?=\\n?\\z)",
            '(' if rest.starts_with('?')
                && !["?:", "?=", "?!", "?<=", "?<!", "?P<"].iter().any(|kind| rest.starts_with(kind)) =>
            {
                return None;
            }
            '{' => match rest.split_once('}') {
                Some((bounds, after))
                    if !bounds.is_empty() && bounds.chars().all(|c| c.is_ascii_digit() || c == ',') =>
                {
                    out += &format!("{{{bounds}}}");
                    rest = after;
                }
                _ => out += &literal(c),
            },
            '}' => out += &literal(c),
            _ => out.push(c),
        }
    }
    Some(out)
}
