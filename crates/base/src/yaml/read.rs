//! Builds JSON values from libyaml's events. Errors never quote a value from the input, which may be a Secret.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::prelude::{BASE64_STANDARD, Engine};
use libyaml_safer::{EventData, Parser, ScalarStyle};
use regex::{Captures, Regex};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::excerpt::excerpt;
use super::{advice, scalar};
use crate::limits;

/// The documents of one YAML text, and what the reader noticed about them.
#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct Stream {
    pub documents: Vec<Value>,
    /// The line at which each document starts.
    pub starts: Vec<usize>,
    pub repeated_keys: Vec<RepeatedKey>,
    /// Whether PyYAML might read the text differently: with other types, shared nodes or another key order.
    pub differs_from_pyyaml: bool,
}

/// A key that is written twice in one mapping.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct RepeatedKey {
    /// The line of the second occurrence.
    pub line: usize,
    pub key: String,
    /// Whether the mapping is a whole document, or an item of a top-level list or of a top-level `items` list.
    pub is_top_level: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}{excerpt}")]
pub struct Error {
    pub line: usize,
    /// The line at which the unfinished quoted string, bracket or key began. The mistake is more likely there than at
    /// `line`.
    pub opened_at: Option<usize>,
    problem: String,
    excerpt: String,
}

const MALFORMED: &str = "the YAML here or just after is malformed";

struct Problem {
    line: usize,
    opened_at: Option<usize>,
    what: String,
}

/// Selects the rules to follow where programs read the same YAML differently.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Manifest,
    /// Helm's rules for values files: `y` and `n` are booleans, and `1e3` is a number.
    Helm,
    /// Ansible's rules for variables. Scalars have PyYAML's types, and `!unsafe` works. A key that is a number, a boolean
    /// or null keeps its type: it is stored as [`TYPED_KEY`] followed by the key in JSON.
    Variables,
}

pub const TYPED_KEY: char = '\0';
/// The only key of a mapping that stands for a text which must never be rendered.
pub const UNSAFE_KEY: &str = "\0unsafe";

/// Marks every string in a variable's value as plain text, as Ansible's tag `!unsafe` does.
pub fn as_unsafe(value: Value) -> Value {
    match value {
        Value::String(_) => Map::from_iter([(UNSAFE_KEY.to_owned(), value)]).into(),
        Value::Array(items) => items.into_iter().map(as_unsafe).collect(),
        Value::Object(map) if !map.contains_key(UNSAFE_KEY) => {
            map.into_iter().map(|(key, child)| (key, as_unsafe(child))).collect()
        }
        other => other,
    }
}

pub fn read(text: &str) -> Result<Stream, Error> {
    read_as(text, Dialect::Manifest)
}

pub fn read_as(text: &str, dialect: Dialect) -> Result<Stream, Error> {
    let mut text = Cow::Borrowed(text);
    // YAML treats CR, LF and CRLF alike. Converting them all to LF makes our line numbers match the parser's.
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    // Files that were concatenated may each have a byte order mark, so one can start any line.
    if text.contains('\u{feff}') {
        text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n").into();
    }
    let mut is_padded = false;
    loop {
        let problem = match Reader::new(&text, is_padded, dialect).stream() {
            Ok(stream) => return Ok(stream),
            Err(problem) => problem,
        };
        // The parser fails on a block scalar whose last line has no line break.
        if problem.what == MALFORMED && !text.ends_with('\n') {
            text.to_mut().push('\n');
            is_padded = true;
            continue;
        }
        match join_surrogates(&text, &problem) {
            Some(mended) => text = mended.into(),
            None => {
                let Problem { line, opened_at, mut what } = problem;
                if text.lines().take(line).skip(line.saturating_sub(3)).any(|near| near.contains('\u{a0}')) {
                    what += "; there is a no-break space nearby, which YAML does not take for a space";
                }
                return Err(Error { line, opened_at, problem: what, excerpt: excerpt(&text, line) });
            }
        }
    }
}

/// Replaces escaped surrogate pairs with the characters that they stand for. JSON, and therefore `to_json`, escapes an
/// emoji as such a pair, which libyaml rejects. Only the rejected line is rewritten, because elsewhere the same
/// characters may be literal text. Returns `None` if there is nothing to replace.
fn join_surrogates(text: &str, problem: &Problem) -> Option<String> {
    if !problem.what.contains("invalid Unicode character escape") {
        return None;
    }
    let pair = Regex::new(r"\\\\|\\u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})").ok()?;
    let join = |found: &Captures| {
        let unit = |index| u16::from_str_radix(found.get(index)?.as_str(), 16).ok();
        let joined = unit(1).zip(unit(2)).map(|(high, low)| String::from_utf16_lossy(&[high, low]));
        joined.unwrap_or_else(|| found[0].to_owned())
    };
    let mended: String = (1..)
        .zip(text.split_inclusive('\n'))
        .map(|(number, line)| if number == problem.line { pair.replace_all(line, join) } else { line.into() })
        .collect();
    (mended != text).then_some(mended)
}

/// How much a node costs to copy.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let add = |sum: Size, (key, child): (usize, &Value)| {
            let child = Size::of(child);
            let depth = sum.depth.max(child.depth + 1);
            Size { nodes: sum.nodes + child.nodes, bytes: sum.bytes + key + child.bytes, depth }
        };
        let own = Size { nodes: 1, bytes: value.as_str().map_or(0, str::len), depth: 0 };
        match value {
            Value::Array(items) => items.iter().map(|item| (0, item)).fold(own, add),
            Value::Object(map) => map.iter().map(|(key, child)| (key.len(), child)).fold(own, add),
            _ => own,
        }
    }
}

struct Reader<'a> {
    text: &'a str,
    /// Whether we added the final line break ourselves. If so, it must not become part of a value.
    is_padded: bool,
    dialect: Dialect,
    parser: Parser<&'a [u8]>,
    line: usize,
    /// The keys that lead to the node being read.
    keys: Vec<String>,
    anchors: HashMap<String, (Value, Size)>,
    copied: Size,
    stream: Stream,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, is_padded: bool, dialect: Dialect) -> Self {
        let mut parser = Parser::new();
        parser.set_input(text.as_bytes());
        let (keys, anchors, copied, stream) = Default::default();
        Self { text, is_padded, dialect, parser, line: 1, keys, anchors, copied, stream }
    }

    fn problem(&self, what: impl Into<String>) -> Problem {
        Problem { line: self.line, opened_at: None, what: what.into() }
    }

    fn next(&mut self) -> Result<EventData, Problem> {
        // libyaml-safer panics on a few inputs that the C libyaml handles.
        let Ok(parsed) = catch_unwind(AssertUnwindSafe(|| self.parser.parse())) else {
            return Err(self.problem(MALFORMED));
        };
        let line_of = |mark: libyaml_safer::Mark| mark.line as usize + 1;
        let mut event = parsed.map_err(|error| {
            let context = error.context().zip(error.context_mark());
            let unclosed =
                context.filter(|(context, _)| context.contains("scanning") || context.contains("flow"));
            let opened_at = unclosed.map(|(_, mark)| line_of(mark));
            let (line, column) =
                error.problem_mark().map_or((self.line, 0), |mark| (line_of(mark), mark.column as usize));
            let is_at_tab =
                self.text.lines().nth(line - 1).and_then(|text| text.chars().nth(column)) == Some('\t');
            let begun = context.map_or(line, |(_, mark)| line_of(mark));
            let advice = advice::for_syntax_error(error.problem(), begun, is_at_tab);
            Problem {
                line,
                opened_at,
                what: format!("{}, at column {}{advice}", error.problem(), column + 1),
            }
        })?;
        self.line = line_of(event.start_mark);
        if let EventData::Scalar { value, .. } = &mut event.data
            && self.is_padded
            && event.end_mark.index as usize >= self.text.len()
            && value.ends_with('\n')
        {
            value.pop();
        }
        Ok(event.data)
    }

    fn stream(mut self) -> Result<Stream, Problem> {
        let is_forbidden = |c: char| c.is_control() && !"\t\n\r\u{85}".contains(c);
        if let Some(offset) = self.text.find(is_forbidden) {
            self.line = self.text[..offset].matches('\n').count() + 1;
            return Err(self.problem("control characters are not allowed; escape them in double quotes"));
        }
        loop {
            match self.next()? {
                EventData::StreamEnd => return Ok(self.stream),
                EventData::StreamStart { .. } | EventData::DocumentEnd { .. } => {}
                EventData::DocumentStart { .. } => self.anchors.clear(),
                event => {
                    let (start, document) = (self.line, self.node(event, 0)?);
                    self.stream.starts.extend((!document.is_null()).then_some(start));
                    self.stream.documents.extend(Some(document).filter(|document| !document.is_null()));
                    if self.stream.documents.len() > limits::DOCUMENTS {
                        let limit = limits::DOCUMENTS;
                        return Err(
                            self.problem(format!("more than {limit} documents, the limit for a task"))
                        );
                    }
                }
            }
        }
    }

    fn check_depth(&self, depth: usize) -> Result<(), Problem> {
        if depth > limits::NESTING {
            return Err(self.problem(format!("nesting is deeper than the limit of {}", limits::NESTING)));
        }
        Ok(())
    }

    /// Removes the tag `!unsafe` from the node of a variable, and returns whether it had one.
    fn take_unsafe_tag(&self, event: &mut EventData) -> bool {
        let (EventData::Scalar { tag, .. }
        | EventData::SequenceStart { tag, .. }
        | EventData::MappingStart { tag, .. }) = event
        else {
            return false;
        };
        tag.take_if(|tag| self.dialect == Dialect::Variables && tag == "!unsafe").is_some()
    }

    fn node(&mut self, mut event: EventData, depth: usize) -> Result<Value, Problem> {
        self.check_depth(depth)?;
        let is_unsafe = self.take_unsafe_tag(&mut event);
        let (anchor, value) = match event {
            EventData::Alias { anchor } => return self.alias(&anchor, depth),
            EventData::Scalar { anchor, tag, value, style, .. } => (anchor, self.scalar(value, tag, style)?),
            EventData::SequenceStart { anchor, tag, .. } => {
                self.expect_tag(tag, "tag:yaml.org,2002:seq")?;
                (anchor, self.sequence(depth + 1)?)
            }
            EventData::MappingStart { anchor, tag, .. } => {
                self.expect_tag(tag, "tag:yaml.org,2002:map")?;
                (anchor, self.mapping(depth + 1)?)
            }
            _ => return Err(self.problem("a value is missing")),
        };
        let value = if is_unsafe { as_unsafe(value) } else { value };
        if let Some(anchor) = anchor {
            let size = Size::of(&value);
            self.count_copy(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn count_copy(&mut self, size: Size) -> Result<(), Problem> {
        self.stream.differs_from_pyyaml = true;
        self.copied.nodes += size.nodes;
        self.copied.bytes += size.bytes;
        if self.copied.nodes > limits::ALIAS_NODES || self.copied.bytes > limits::TEXT_BYTES {
            let limit = limits::ALIAS_NODES;
            return Err(self.problem(format!("aliases expand past the limit of {limit} nodes or 256 MiB")));
        }
        Ok(())
    }

    fn alias(&mut self, anchor: &str, depth: usize) -> Result<Value, Problem> {
        let Some(&(_, size)) = self.anchors.get(anchor) else {
            return Err(
                self.problem("an alias has no anchor in its document; quote a value that starts with *")
            );
        };
        self.count_copy(size)?;
        self.check_depth(depth + size.depth)?;
        Ok(self.anchors[anchor].0.clone())
    }

    fn unknown_tag(&self) -> Problem {
        self.problem("a tag is not supported or does not fit its value; quote a value that starts with !")
    }

    fn expect_tag(&self, tag: Option<String>, expected: &str) -> Result<(), Problem> {
        if tag.is_none_or(|tag| tag == expected) { Ok(()) } else { Err(self.unknown_tag()) }
    }

    fn scalar(&mut self, text: String, tag: Option<String>, style: ScalarStyle) -> Result<Value, Problem> {
        let Some(tag) = tag else {
            if style != ScalarStyle::Plain {
                return Ok(text.into());
            }
            let typed = scalar::resolve_in(&text, self.dialect);
            if self.dialect == Dialect::Variables && typed.is_none() && scalar::needs_python(&text) {
                return Err(self
                    .problem("Ansible takes this value for a time or an infinite number; put it in quotes"));
            }
            self.stream.differs_from_pyyaml |= typed.is_some() != scalar::is_typed_in_pyyaml(&text);
            return Ok(typed.unwrap_or_else(|| text.into()));
        };
        self.stream.differs_from_pyyaml = true;
        let value = match tag.strip_prefix("tag:yaml.org,2002:") {
            Some("str" | "timestamp") => Some(text.into()),
            Some("int") => scalar::resolve(&text).filter(|value| value.is_number() && !value.is_f64()),
            Some("float") => scalar::float(&text),
            Some("bool") => scalar::resolve(&text).filter(Value::is_boolean),
            Some("null") => Some(Value::Null),
            Some("binary") => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
                bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Value::from)
            }
            None if tag == "!vault" => {
                return Err(self.problem("a !vault value needs Ansible, as a variable"));
            }
            _ => None,
        };
        value.ok_or_else(|| self.unknown_tag())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                EventData::SequenceEnd => return Ok(items.into()),
                _ if items.len() >= limits::ITEMS => {
                    return Err(self.problem(format!("a list is longer than the limit of {}", limits::ITEMS)));
                }
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn key(&mut self, event: EventData, depth: usize) -> Result<String, Problem> {
        match self.node(event, depth)? {
            Value::String(key) => Ok(key),
            Value::Array(_) | Value::Object(_) => {
                Err(self.problem("a key is a list or mapping; put quotes around a value that starts with {{"))
            }
            other => {
                self.stream.differs_from_pyyaml = true;
                Ok(if self.dialect == Dialect::Variables {
                    format!("{TYPED_KEY}{other}")
                } else {
                    other.to_string()
                })
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut map = Map::new();
        let mut merged_keys = HashSet::new();
        loop {
            let event = self.next()?;
            let is_merge = match &event {
                EventData::MappingEnd => return Ok(map.into()),
                EventData::Scalar { value, style: ScalarStyle::Plain, tag: None, .. } => value == "<<",
                _ => false,
            };
            let (line, key) = (self.line, self.key(event, depth)?);
            let event = self.next()?;
            self.keys.push(key);
            let value = self.node(event, depth)?;
            let key = self.keys.pop().unwrap_or_default();
            if is_merge {
                self.merge(&mut map, &mut merged_keys, value)?;
                continue;
            }
            match map.entry(key) {
                Entry::Vacant(place) => {
                    place.insert(value);
                }
                Entry::Occupied(mut known) => {
                    if !merged_keys.remove(known.key()) {
                        self.note_repeat(known.key(), line);
                    }
                    known.insert(value);
                }
            }
        }
    }

    fn note_repeat(&mut self, key: &str, line: usize) {
        let is_top_level = self.keys.is_empty() || self.keys == ["items"];
        self.stream.repeated_keys.push(RepeatedKey { line, key: key.to_owned(), is_top_level });
        self.stream.differs_from_pyyaml = true;
    }

    /// Applies a `<<` merge key. A mapping's own keys override merged ones. Within one `<<`, earlier items override
    /// later ones. A later `<<` overrides an earlier one.
    fn merge(
        &self,
        map: &mut Map<String, Value>,
        merged: &mut HashSet<String>,
        from: Value,
    ) -> Result<(), Problem> {
        let sources = if let Value::Array(sources) = from { sources } else { vec![from] };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(self.problem("<< takes a mapping or a list of mappings"));
            };
            for (key, value) in source {
                if !map.contains_key(&key) || merged.contains(&key) {
                    merged.insert(key.clone());
                    map.insert(key, value);
                }
            }
        }
        Ok(())
    }
}
