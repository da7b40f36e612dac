//! Keeps our record of a chart's release: a Secret that says which stage the release is in.

use std::cell::Cell;

use cluster::{ResourceType, Validation, Verb, WriteRequest};

use super::recorder::Recorder;
use super::sender::Sender;
use crate::engine::failure::Failure;
use crate::engine::manifest::release;
use crate::engine::manifest::release::ReleaseStage;
use crate::engine::plan::ReleasePlan;
use crate::engine::plan::removal::deletion_checks::Permit;

const MANAGER: &str = "k8s_template-chart";

pub struct ChartRecord<'a> {
    plan: ReleasePlan,
    sender: &'a Sender<'a>,
    recorder: &'a Recorder<'a>,
    /// The stage that the record currently holds. `None` if there is no record.
    stage: Cell<Option<ReleaseStage>>,
}

impl<'a> ChartRecord<'a> {
    pub fn new(plan: ReleasePlan, sender: &'a Sender<'a>, recorder: &'a Recorder<'a>) -> Self {
        Self { stage: Cell::new(plan.release.stage), plan, sender, recorder }
    }

    /// Records that the pre hooks have succeeded.
    pub async fn begin(&self) -> Result<(), Failure> {
        self.move_to(self.plan.under_way).await
    }

    /// Records that the post hooks have succeeded.
    pub async fn conclude(&self) -> Result<(), Failure> {
        self.move_to(self.plan.at_last).await
    }

    /// Puts the record back to its original stage, after a rollback has undone everything.
    pub async fn restore(&self) -> Result<(), Failure> {
        self.move_to(self.plan.release.stage).await
    }

    async fn move_to(&self, stage: Option<ReleaseStage>) -> Result<(), Failure> {
        if stage == self.stage.get() {
            return Ok(());
        }
        let release = &self.plan.release;
        let secrets = ResourceType::known("v1", "Secret", "secrets", true);
        let (collection, name) = (secrets.within(&release.namespace), &release::record_name(&release.name));
        let sent = async {
            if let Some(body) = &stage.map(|stage| release.record(stage)) {
                let (verb, validation) = (Verb::Apply { force: true }, Validation::Strict);
                self.sender
                    .writer
                    .write(WriteRequest { collection, name, verb, body, manager: MANAGER, validation })
                    .await?;
            } else if let Some(record) = self.sender.cluster().fetch(collection, name).await? {
                self.sender.delete(collection, name, &Permit::for_record(&record)).await?;
            }
            Ok(())
        };
        sent.await.map_err(|failure: Failure| {
            failure.during(&format!(
                "the Secret {name} in {}, the record of the release, cannot be written",
                release.namespace
            ))
        })?;
        self.stage.set(stage);
        self.recorder.note_changed_set();
        Ok(())
    }
}
