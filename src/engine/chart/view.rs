//! Reads the cluster for a chart, in batches, and remembers the answers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use cluster::batch::{ONLY_METADATA, OWN_NAMESPACE, PathAnswer, Readings};
use cluster::object::Object;
use serde_json::Value;

use super::answers::Answers;
use crate::engine::release::{self, Records};

/// With fewer objects of one collection than this, they are read one by one.
const WORTH_A_LIST: usize = 8;

/// A function that reads the given API paths from the cluster.
pub type Reader<'a> = &'a mut dyn FnMut(Vec<String>) -> Result<Readings>;

pub struct View<'a> {
    reader: Reader<'a>,
    pub answers: Answers,
}

/// What the cluster holds about a release.
pub struct Stored {
    pub records: Records,
    /// The stage that version 0.2.0 has noted for the release, if its Secret exists.
    pub old_stage: Option<String>,
}

impl<'a> View<'a> {
    /// Reads the release's records, and the discovery that helm always asks for.
    pub fn open(reader: Reader<'a>, release: &str) -> Result<(Self, Stored)> {
        let home = format!("/api/v1/namespaces/{OWN_NAMESPACE}");
        let query = format!("labelSelector={}", release::selector(release).replace('=', "%3D"));
        // Helm keeps its records in Secrets or in ConfigMaps. A long history is large, so most of it is read as metadata.
        let lists =
            |end: &str| ["secrets", "configmaps"].map(|plural| format!("{home}/{plural}?{query}{end}"));
        let (listed, whole) = (lists(ONLY_METADATA), lists(",status!%3Dsuperseded"));
        let old_state = format!("{home}/secrets/{}", release::old_state_name(release));
        let discovery = ["/version", "/api", "/apis", "/api/v1"].map(str::to_owned);
        let paths = [&discovery[..], &listed, &whole, std::slice::from_ref(&old_state)].concat();
        let Readings { namespace, mut answers, .. } = reader(paths)?;

        let mut take = |path: &String| match answers.remove(path) {
            Some(PathAnswer { code: 200, body }) => Ok(body),
            Some(PathAnswer { code: 403, .. }) if path.contains("/configmaps?") => Ok(Value::Null),
            Some(PathAnswer { code: 404, .. }) | None => Ok(Value::Null),
            Some(answer) => {
                bail!("the records of the release cannot be read: {}", answer.body.text("/message"))
            }
        };
        let (listed, whole) = ([take(&listed[0])?, take(&listed[1])?], [take(&whole[0])?, take(&whole[1])?]);
        let records = Records::read(items_of(&listed), items_of(&whole))?;
        let old_stage = take(&old_state)?.annotation("k8s-template/stage").map(str::to_owned);
        Ok((Self { reader, answers: Answers { by_path: answers, namespace } }, Stored { records, old_stage }))
    }

    /// Reads the paths that have not been read yet.
    pub fn read(&mut self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        let unread: BTreeSet<String> =
            paths.into_iter().filter(|path| !self.answers.by_path.contains_key(path)).collect();
        if !unread.is_empty() {
            self.answers.by_path.extend((self.reader)(Vec::from_iter(unread))?.answers);
        }
        Ok(())
    }

    /// Reads the live form of a release's objects, and `more` paths in the same batch.
    pub fn read_objects<'o>(
        &mut self,
        objects: impl Iterator<Item = &'o Value>,
        more: Vec<String>,
    ) -> Result<()> {
        let mut by_collection: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for path in objects.filter_map(|object| self.answers.path_of(object)) {
            if let Some((collection, _)) =
                path.rsplit_once('/').filter(|_| !self.answers.by_path.contains_key(&path))
            {
                by_collection.entry(collection.to_owned()).or_default().push(path.clone());
            }
        }
        let (many, few): (Vec<_>, Vec<_>) =
            by_collection.into_iter().partition(|(_, paths)| paths.len() >= WORTH_A_LIST);
        let singles = few.into_iter().flat_map(|(_, paths)| paths).chain(more);
        let collections = many.iter().map(|(collection, _)| collection.clone()).collect();
        self.read_collections(collections, "app.kubernetes.io/managed-by%3DHelm", singles)?;
        self.read(many.into_iter().flat_map(|(_, paths)| paths))
    }

    /// Reads all objects beside those at `paths`, since a chart that has failed for want of one may want the next.
    pub fn read_siblings(&mut self, paths: &[String]) -> Result<()> {
        let is_object = |path: &&String| {
            self.answers.by_path.get(*path).is_some_and(|answer| !answer.body.name().is_empty())
        };
        let collections =
            paths.iter().filter(is_object).filter_map(|path| Some(path.rsplit_once('/')?.0.to_owned()));
        self.read_collections(collections.collect(), "owner!%3Dhelm,!k8s-template/storage", [].into_iter())
    }

    /// Lists collections, and keeps each item as the answer for its own path.
    fn read_collections(
        &mut self,
        collections: BTreeSet<String>,
        selector: &str,
        more: impl Iterator<Item = String>,
    ) -> Result<()> {
        let list_of = |collection: &String| format!("{collection}?labelSelector={selector}");
        self.read(collections.iter().map(list_of).chain(more))?;
        for collection in &collections {
            let Some(list) = self.answers.by_path.remove(&list_of(collection)).map(|answer| answer.body)
            else {
                continue;
            };
            for mut item in list.items("/items").iter().cloned() {
                (item["apiVersion"], item["kind"]) =
                    (list["apiVersion"].clone(), list.kind().trim_end_matches("List").into());
                self.answers
                    .by_path
                    .entry(format!("{collection}/{}", item.name()))
                    .or_insert(PathAnswer::found(item));
            }
        }
        Ok(())
    }
}

/// The items of a list of Secrets and of a list of ConfigMaps, each with whether it is a ConfigMap.
fn items_of(lists: &[Value; 2]) -> impl Iterator<Item = (&Value, bool)> {
    lists
        .iter()
        .zip([false, true])
        .flat_map(|(list, is_config_map)| list.items("/items").iter().map(move |item| (item, is_config_map)))
}
