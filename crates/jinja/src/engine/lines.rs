//! Notes which line of a template each line of the output comes from, as it is printed.

use std::sync::Arc;

use crate::Origins;
use crate::engine::lower::Tables;
use crate::fault::Place;

/// For each line, where its first word comes from. A list's dash may be the caller's, so it is no word.
#[derive(Default)]
pub struct Lines {
    finished: Vec<Option<Place>>,
    open: Option<Place>,
    /// What a macro or block has printed last, which may be about to be printed here.
    captured: Option<(Arc<str>, Vec<Place>)>,
}

fn words(line: &str) -> &str {
    line.trim_start_matches([' ', '\t', '-']).trim_end()
}

fn worded(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').map(words).filter(|words| !words.is_empty())
}

impl Lines {
    /// `origin` gets the number of each line in `text` that has a word.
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

    /// The template's own text, which starts at `place`.
    pub fn add_literal(&mut self, text: &str, place: &Place) {
        self.add(text, |number| Some(Place { line: place.line + number, ..place.clone() }));
    }

    /// An expression's value. If that is a macro's output, perhaps indented or trimmed, its lines keep their origins.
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

    /// For when a value that is printed late turns out to have several lines.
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
