//! Records, while a template is rendered, which template line produced each line of the output.

use std::sync::Arc;

use crate::Origins;
use crate::engine::lower::Tables;
use crate::fault::Place;

/// The origin of each output line, which is the place that printed its first word. A leading list dash does not count
/// as a word, because a macro's caller may have printed it.
#[derive(Default)]
pub struct Lines {
    finished: Vec<Option<Place>>,
    open: Option<Place>,
    /// The output of the macro or block that finished last, with the origins of its lines. It may be printed next.
    captured: Option<(Arc<str>, Vec<Place>)>,
}

fn words(line: &str) -> &str {
    line.trim_start_matches([' ', '\t', '-']).trim_end()
}

fn worded(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').map(words).filter(|words| !words.is_empty())
}

impl Lines {
    /// Appends `text`. `origin` is called with the index of each line in `text` that contains a word.
    fn add(&mut self, text: &str, mut origin: impl FnMut(usize) -> Option<Place>) {
        for (number, line) in text.split('\n').enumerate() {
            if number > 0 {
                self.finished.push(self.open.take());
            }
            if !words(line).is_empty() {
                let origin = origin(number);
                self.open = self.open.take().or(origin);
            }
        }
    }

    /// Appends literal text of the template, which starts at `place`.
    pub fn add_literal(&mut self, text: &str, place: &Place) {
        self.add(text, |number| Some(Place { line: place.line + number, ..place.clone() }));
    }

    /// Appends the value of an expression. If the value is a macro's output, even indented or trimmed, its lines keep
    /// their origins in the macro.
    pub fn add_printed(&mut self, text: &str, place: &Place) {
        match self.captured.take().filter(|(captured, _)| worded(captured).eq(worded(text))) {
            Some((_, origins)) => {
                let mut origins = origins.into_iter();
                self.add(text, |_| origins.next());
            }
            None => self.add(text, |_| Some(place.clone())),
        }
    }

    pub fn capture(&mut self, text: Arc<str>, inner: Self) {
        let origins: Vec<Place> = inner.finished.into_iter().chain([inner.open]).flatten().collect();
        self.captured = (origins.len() == worded(&text).count()).then_some((text, origins));
    }

    /// Discards all origins. They are wrong if a value whose printing was deferred turns out to have several lines.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn into_origins(self, tables: Tables) -> Origins {
        let files = tables.files;
        let numbered = |place: Option<Place>| {
            let place = place?;
            Some((files.get_index_of(&place.template)?, place.line))
        };
        let lines = self.finished.into_iter().chain([self.open]).map(numbered).collect();
        Origins::Known { files: files.into_values().collect(), lines }
    }
}
