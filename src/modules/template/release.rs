//! The Helm release of a task on the task's host: what its record will hold, and where to find it without a chart.

use cluster::object::Id;
use cluster::{Cluster, Selectors};

use super::Arguments;
use crate::engine::failure::{Code, Failure};
use crate::engine::manifest::{self, Document, Part, Preparation};
use crate::engine::plan::set::parent;
use crate::engine::release::{self, Head, RecordReference, Records, Release};

/// Completes the record from the final documents, and fails if Helm could not store it.
pub fn settle(
    release: &mut Release,
    documents: &[Document],
    arguments: &Arguments,
    note: Option<&str>,
) -> Result<(), Failure> {
    if arguments.append_hash && arguments.revision.is_none() {
        let how = Preparation {
            rules: &arguments.rules,
            will_be_written: false,
            append_hash: true,
            restart_on_config: false,
            default_namespace: &release.namespace.clone(),
        };
        release.settle(&manifest::prepare(documents.to_vec(), how, &mut Vec::new())?)?;
    } else if arguments.revision.is_none() {
        release.settle(documents)?;
    }
    release.describe(note);
    if let Some(record) = release.record.as_ref().filter(|_| release.is_new()) {
        record.check_size(&release.name)?;
    }
    Ok(())
}

async fn read_records(cluster: &Cluster<'_>, name: &str, namespace: &str) -> Result<Records, Failure> {
    let selector = release::selector(name);
    for is_config_map in [false, true] {
        let resource = Head { is_config_map, ..Head::default() }.resource();
        let stored = match cluster.list(resource.within(namespace), Selectors::labels(&selector)).await {
            Err(error) if error.is(403) && is_config_map => Vec::new(),
            listed => listed
                .map_err(|error| Failure::from(error).during("The records of the release cannot be read"))?,
        };
        if !stored.is_empty() {
            return Ok(Records::read([].into_iter(), stored.iter().map(|record| (record, is_config_map)))?);
        }
    }
    Ok(Records::default())
}

/// For the removal of a set by its name alone: the release that its latest revision has, with its objects and hooks.
pub async fn of_set(
    cluster: &Cluster<'_>,
    name: &str,
    namespace: &str,
) -> Result<Option<(Release, Vec<Document>)>, Failure> {
    let Some((set, parent)) = parent::find(cluster, name, namespace).await? else { return Ok(None) };
    let history = set.read(&parent)?.history;
    let Some(reference) = history.latest().and_then(|latest| latest.release.as_ref()) else {
        return Ok(None);
    };
    let records = read_records(cluster, &reference.release, namespace).await?;
    if !records.is_ours() {
        return Ok(None);
    }
    let (release, pieces) = Release::for_removal(&reference.release, namespace, &records)?;
    Ok(Some((release, release::documents(pieces, namespace, &reference.release))))
}

/// Gives the chart's `documents` of a revision their content, from the Helm record that the revision refers to.
pub async fn going_back(
    cluster: &Cluster<'_>,
    reference: &RecordReference,
    namespace: &str,
    documents: &mut [Document],
) -> Result<Release, Failure> {
    let RecordReference { release: name, version, .. } = reference;
    let records = read_records(cluster, name, namespace).await?;
    let is_gone = || {
        let message = format!(
            "Revision {version} of the Helm release '{name}' is gone, and held the chart's objects. Go back to another, or \
             deploy from the chart"
        );
        Failure::new(Code::NotFound, message)
    };
    let record = records.find(reference).ok_or_else(is_gone)?;
    let pieces = record.applied().resources()?;
    for document in documents.iter_mut().filter(|document| document.part == Part::Chart) {
        let id = Id::of(&document.object);
        let found = pieces.iter().find(|piece| release::is_about(&piece.object, namespace, &id));
        document.object = found.ok_or_else(is_gone)?.object.clone();
        document.file_name = Some(release::file_name(namespace, name));
    }
    Ok(Release::going_back(name, namespace, &records, record.clone())?)
}
