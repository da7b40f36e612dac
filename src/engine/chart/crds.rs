//! Finds the files in the `crds/` folders of a chart and of the subcharts that its values enable.

use std::collections::HashSet;

use anyhow::{Context, Result};
use cluster::object::{Id, Object};
use serde_json::Value;

use super::files::{File, Files};
use crate::engine::manifest::Part;
use crate::engine::release::{self, Piece};

/// The path under which helm prints each file, and the digest of its content.
pub type CrdFiles = Vec<(String, String)>;

/// The files of the chart itself, from Helm's JSON for a release. That has none of a subchart.
pub fn in_release(release: &Value, files: &Files) -> CrdFiles {
    let is_packed =
        |file: &&File| release.items("/chart/files").iter().any(|packed| packed["name"] == *file.path);
    let own = files.crds().filter(|file| !file.is_of_subchart).filter(is_packed);
    let mut found: CrdFiles = own
        .map(|file| (format!("{}/{}", release.text("/chart/metadata/name"), file.path), file.digest()))
        .collect();
    found.sort();
    found
}

/// Splits the output of `helm template --include-crds` into those files, which come first, and the rest.
///
/// helm copies them whole, so a line that looks like helm's own `# Source:` may be a part of one.
pub fn split_off<'t>(mut output: &'t str, files: &Files) -> (CrdFiles, &'t str) {
    let mut found = CrdFiles::new();
    output = &output[output.find("---\n# Source: ").unwrap_or(0)..];
    while let Some((path, rest)) =
        output.strip_prefix("---\n# Source: ").and_then(|rest| rest.split_once('\n'))
    {
        let is_it = |file: &&File| {
            path.ends_with(&format!("/{}", file.path))
                && rest.as_bytes().starts_with(file.content.trim_ascii_end())
        };
        let Some(file) = files.crds().filter(is_it).max_by_key(|file| file.content.len()) else { break };
        found.push((path.to_owned(), file.digest()));
        output = rest.get(file.content.trim_ascii_end().len()..).unwrap_or_default().trim_start();
    }
    (found, output)
}

/// The objects in those files. If two subcharts have the same CRD, the first one counts.
pub fn pieces(wanted: &CrdFiles, files: &Files) -> Result<Vec<Piece>> {
    let all: Vec<(String, &File)> = files.crds().map(|file| (file.digest(), file)).collect();
    let (mut pieces, mut seen) = (Vec::new(), HashSet::new());
    for (path, digest) in wanted {
        let (_, file) =
            all.iter().find(|(known, _)| known == digest).with_context(|| format!("{path} is missing"))?;
        let objects = release::parse(&String::from_utf8_lossy(&file.content), path, Part::ChartCrds)?;
        pieces.extend(objects.into_iter().filter(|piece| seen.insert(Id::of(&piece.object))));
    }
    Ok(pieces)
}

/// The CRDs in these files. What is wrong with one is reported once it is known to be enabled.
pub fn objects_in<'f>(files: impl Iterator<Item = &'f File>) -> Vec<Value> {
    let parse =
        |file: &File| release::parse(&String::from_utf8_lossy(&file.content), &file.path, Part::ChartCrds);
    files
        .filter_map(|file| parse(file).ok())
        .flatten()
        .map(|piece| piece.object)
        .filter(Value::is_crd)
        .collect()
}
