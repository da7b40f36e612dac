//! A large value, which comes one level at a time and only as far as it is used.
//!
//! plugins/plugin_utils/templating/tables.py is the other end, and explains the form.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::value::{Key, Value};
use crate::wire;

/// As in plugins/plugin_utils/templating/tables.py.
const CHUNK: usize = 256;

#[derive(Deserialize)]
pub struct Table {
    /// Each is a whole value, or an [`Outline`].
    rows: Vec<Json>,
    /// The keys of dicts, each with the stream that has its values.
    shapes: Vec<Vec<(Json, u64)>>,
    /// The stream with the items of lists.
    rest: Option<u64>,
}

#[derive(Deserialize)]
struct Outline {
    /// For a dict. A list has a `length`.
    shape: Option<usize>,
    #[serde(default)]
    length: usize,
    handle: Option<u64>,
}

impl Table {
    pub fn into_rows(self, session: &Arc<Session>, generation: usize) -> Result<Vec<Value>> {
        let field = |(key, stream)| Ok((wire::key(key, session)?, stream));
        let shapes: Vec<Vec<(Key, u64)>> = self
            .shapes
            .into_iter()
            .map(|shape| shape.into_iter().map(field).collect())
            .collect::<Result<_>>()?;
        let mut streams = Streams { session, generation, read: HashMap::new() };
        let row = |row: Json| {
            if row.get("shape").is_none() && row.get("length").is_none() {
                return wire::decode(row, session, generation);
            }
            let Outline { shape, length, handle } =
                Outline::deserialize(row).map_err(|_| wire::malformed())?;
            let value = match shape {
                Some(number) => {
                    let fields = shapes.get(number).ok_or_else(wire::malformed)?;
                    Value::dict(
                        fields.iter().map(|(key, stream)| (key.clone(), streams.next(*stream))).collect(),
                    )
                }
                None => {
                    let stream = self.rest.ok_or_else(wire::malformed)?;
                    (0..length).map(|_| streams.next(stream)).collect()
                }
            };
            Ok(value.known_as(handle))
        };
        self.rows.into_iter().map(row).collect()
    }
}

/// Deals out the values of a table's streams, in order and without asking for them yet.
struct Streams<'a> {
    session: &'a Arc<Session>,
    generation: usize,
    /// Of each stream, how many values are dealt out, and the chunk with the latest.
    read: HashMap<u64, (usize, Value)>,
}

impl Streams<'_> {
    fn next(&mut self, stream: u64) -> Value {
        let (count, chunk) = self.read.entry(stream).or_insert((0, Value::None));
        let (number, index, generation) = (*count / CHUNK, *count % CHUNK, self.generation);
        *count += 1;
        if index == 0 {
            *chunk = wire::lazy(self.session, generation, move |session| {
                wire::decode(session.ask(|templar| templar.chunk(stream, number))?, session, generation + 1)
            });
        }
        let chunk = chunk.clone();
        Value::lazy(move || match chunk.force()? {
            Value::List(rows) => {
                let row = rows.lock().get(index).cloned();
                row.ok_or(Fault::Declined)?.force()
            }
            // Before ansible-core 2.19, one broken part breaks a whole variable.
            marker => Ok(marker),
        })
    }
}
