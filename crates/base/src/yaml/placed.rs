//! Finds where a YAML text has its scalars, and the comments, anchors, tags and stray keys that become part of no value.

use std::collections::HashSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};

/// Text that is written next to a value and is not part of it. All positions are byte offsets.
#[derive(Debug, PartialEq)]
pub struct Dropped {
    /// What YAML takes the text for, such as "a comment".
    pub what: &'static str,
    pub start: usize,
    /// Where the value is written. It is empty if the dropped text is all there is.
    pub value: Range<usize>,
}

#[derive(Default)]
pub struct Placed {
    pub dropped: Vec<Dropped>,
    /// The scalars that have neither quotes nor a tag, so that their text decides their type.
    pub plain_scalars: Vec<Range<usize>>,
}

/// Returns `None` if the text is not valid YAML.
pub fn read(text: &str) -> Option<Placed> {
    // The parser fails on a block scalar whose last line has no line break.
    let padded = format!("{text}\n");
    let events = events(&padded)?;
    let aliased: HashSet<&str> = (events.iter())
        .filter_map(|event| match &event.data {
            EventData::Alias { anchor } => Some(anchor.as_str()),
            _ => None,
        })
        .collect();
    let range = |event: &Event| {
        let [start, end] = [event.start_mark, event.end_mark].map(|mark| text.len().min(mark.index as usize));
        start..end
    };
    let mut placed = Placed::default();
    for (index, (event, next)) in events.iter().zip(events.iter().skip(1)).enumerate() {
        let EventData::Scalar { anchor, tag, style, .. } = &event.data else { continue };
        let value = range(event);
        let mut note = |what, start| placed.dropped.push(Dropped { what, start, value: value.clone() });
        match (anchor, tag.as_deref()) {
            (Some(anchor), _) if !aliased.contains(anchor.as_str()) => note("an anchor", value.start),
            // `to_yaml` writes bytes with this tag.
            (_, Some(tag)) if tag != "tag:yaml.org,2002:binary" => note("a tag", value.start),
            _ => {}
        }
        let gap = text.get(value.end..range(next).start.max(value.end))?;
        // After a colon, the scalar is a key, and the comment cuts nothing off it.
        if let Some(hash) = gap.find('#').filter(|hash| !gap[..*hash].contains(':')) {
            note("a comment", value.end + hash);
        }
        // In `{a: b,c}`, the text `c` is a key without a colon or a value.
        let has_no_value = |key: &Event, value: &Event| {
            let is_empty = matches!(value.data, EventData::Scalar { .. }) && range(value).is_empty();
            is_empty && text.get(range(key).end..range(value).start).is_some_and(|gap| !gap.contains(':'))
        };
        if gap.starts_with(',') && events.get(index + 2).is_some_and(|after| has_no_value(next, after)) {
            note("another key", value.end);
        }
        if *style == ScalarStyle::Plain && anchor.is_none() && tag.is_none() && !value.is_empty() {
            placed.plain_scalars.push(value);
        }
    }
    Some(placed)
}

fn events(text: &str) -> Option<Vec<Event>> {
    let (mut parser, mut events) = (Parser::new(), Vec::new());
    parser.set_input(text.as_bytes());
    loop {
        // libyaml-safer panics on a few inputs that the C libyaml handles.
        let event = catch_unwind(AssertUnwindSafe(|| parser.parse())).ok()?.ok()?;
        let is_last = matches!(event.data, EventData::StreamEnd);
        events.push(event);
        if is_last {
            return Some(events);
        }
    }
}
