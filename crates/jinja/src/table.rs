//! Receives a large value from Ansible one level of nesting at a time, and only as far as the template uses it.
//!
//! plugins/plugin_utils/templating/tables.py is the sender, and explains tables, rows, streams and chunks.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::fault::{Fault, Result};
use crate::session::Session;
use crate::value::{Key, Value};
use crate::wire;

/// The number of values in one chunk. It must match `CHUNK` in plugins/plugin_utils/templating/tables.py.
const CHUNK: usize = 256;

#[derive(Deserialize)]
pub struct Table {
    /// Each row is either a complete value, or the [`Outline`] of a list or dict whose content is fetched later.
    rows: Vec<Json>,
    /// The key lists that the dict rows refer to. Each key comes with the number of the stream that has its values.
    shapes: Vec<Vec<(Json, u64)>>,
    /// The number of the stream that has the items of the list rows.
    rest: Option<u64>,
}

#[derive(Deserialize)]
struct Outline {
    /// For a dict, an index into the table's `shapes`. It is `None` for a list, which has a `length` instead.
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

/// Hands out the values of a table's streams in order. They are lazy: a chunk is fetched when one of its values is
/// first used.
struct Streams<'a> {
    session: &'a Arc<Session>,
    generation: usize,
    /// For each stream, the number of values handed out so far and the chunk that holds the latest one.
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
            // The whole chunk is a marker. Before ansible-core 2.19, one part that fails makes the whole variable fail.
            marker => Ok(marker),
        })
    }
}
