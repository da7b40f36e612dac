//! Parses YAML into a tree that records the position of each node, so that a caller can edit the text without changing
//! its layout.

use std::collections::HashMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use libyaml_safer::{Event, EventData, Parser};

use crate::limits;

pub struct Node {
    /// The node's byte range in the text. For a list or a mapping, only the start is meaningful.
    pub span: Range<usize>,
    content: Content,
}

enum Content {
    Text(String),
    List(Vec<Arc<Node>>),
    /// The key node and the value node of each entry, including the entries that `<<` merges in.
    Mapping(IndexMap<String, (Arc<Node>, Arc<Node>)>),
}

#[derive(Default)]
pub struct Outline {
    pub documents: Vec<Arc<Node>>,
    /// The byte range of every scalar value that is not under an `!unsafe` tag, with the key of the innermost mapping
    /// entry that contains it.
    pub texts: Vec<(String, Range<usize>)>,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Arc<Self>] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// The entries of a mapping, each as the key's text, the key's node and the value's node.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Arc<Self>, &Arc<Self>)> {
        let entries = if let Content::Mapping(entries) = &self.content { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(name, (key, value))| (name.as_str(), key, value))
    }

    pub fn get(&self, wanted: &str) -> Option<&Self> {
        self.entries().find(|(name, ..)| *name == wanted).map(|(.., value)| &**value)
    }
}

pub fn read(text: &str) -> Result<Outline> {
    let body = text.trim_start_matches('\u{feff}');
    // The parser fails on a block scalar whose last line has no line break.
    let padded = format!("{body}\n");
    let mut parser = Parser::new();
    parser.set_input(padded.as_bytes());
    let bounds = text.len() - body.len()..text.len();
    let mut reader = Reader { parser, bounds, anchors: HashMap::new(), outline: Outline::default() };
    loop {
        let event = reader.next()?;
        match event.data {
            EventData::StreamEnd => return Ok(reader.outline),
            EventData::StreamStart { .. }
            | EventData::DocumentStart { .. }
            | EventData::DocumentEnd { .. } => {}
            _ => {
                let document = reader.node(event, Some(""), 0)?;
                reader.outline.documents.push(document);
            }
        }
    }
}

struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    /// The byte range of the original text that the parser reads. It excludes a leading byte order mark.
    bounds: Range<usize>,
    anchors: HashMap<String, Arc<Node>>,
    outline: Outline,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event> {
        // libyaml-safer panics on a few inputs that the C libyaml handles.
        let parsed =
            catch_unwind(AssertUnwindSafe(|| self.parser.parse())).ok().context("the YAML is malformed")?;
        parsed.map_err(|error| {
            anyhow!("line {}: {}", error.problem_mark().map_or(0, |mark| mark.line) + 1, error.problem())
        })
    }

    /// Reads one node. `key` is the mapping key that the node is under. It is `None` if Ansible would not template the
    /// node, because the node is itself a key or is under an `!unsafe` tag.
    fn node(&mut self, event: Event, key: Option<&str>, depth: usize) -> Result<Arc<Node>> {
        if depth > limits::NESTING {
            bail!("nesting is deeper than the limit of {}", limits::NESTING);
        }
        let place =
            |mark: libyaml_safer::Mark| (self.bounds.start + mark.index as usize).min(self.bounds.end);
        let span = place(event.start_mark)..place(event.end_mark);
        let key_under = |tag: Option<String>| key.filter(|_| tag.as_deref() != Some("!unsafe"));
        let (anchor, content) = match event.data {
            EventData::Alias { anchor } => {
                let line = event.start_mark.line + 1;
                return self
                    .anchors
                    .get(&anchor)
                    .cloned()
                    .with_context(|| format!("line {line}: an alias has no anchor"));
            }
            EventData::Scalar { anchor, tag, value, .. } => {
                self.outline.texts.extend(key_under(tag).map(|key| (key.to_owned(), span.clone())));
                (anchor, Content::Text(value))
            }
            EventData::SequenceStart { anchor, tag, .. } => (anchor, self.list(key_under(tag), depth + 1)?),
            EventData::MappingStart { anchor, tag, .. } => {
                (anchor, self.mapping(key_under(tag).is_some(), depth + 1)?)
            }
            _ => bail!("a value is missing"),
        };
        let node = Arc::new(Node { span, content });
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn list(&mut self, key: Option<&str>, depth: usize) -> Result<Content> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event { data: EventData::SequenceEnd, .. } => return Ok(Content::List(items)),
                event => items.push(self.node(event, key, depth)?),
            }
        }
    }

    fn mapping(&mut self, holds_templates: bool, depth: usize) -> Result<Content> {
        let mut entries = IndexMap::new();
        loop {
            let key = match self.next()? {
                Event { data: EventData::MappingEnd, .. } => return Ok(Content::Mapping(entries)),
                event => self.node(event, None, depth)?,
            };
            let (name, event) = (key.text().unwrap_or_default().to_owned(), self.next()?);
            let value = self.node(event, holds_templates.then_some(&name), depth)?;
            if name != "<<" {
                entries.insert(name, (key, value));
                continue;
            }
            for (name, key, value) in value.items().iter().chain([&value]).flat_map(|merged| merged.entries())
            {
                entries.entry(name.to_owned()).or_insert_with(|| (key.clone(), value.clone()));
            }
        }
    }
}
