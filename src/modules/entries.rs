//! Hands a call's entries for the plan and for the role `manifests` to the plugin, once the call has ended.

use serde_json::json;

use super::Context;
use crate::engine::frontend::Application;
use crate::engine::manifest::hashed;
use crate::engine::report::{ModuleResult, Notice};
use crate::engine::review::Reach;
use crate::engine::review::notes::{self, Call, Note};

pub fn hand_over<Output>(context: &Context, result: &mut ModuleResult<Output>) {
    let review = &context.task.invocation.review;
    let role_call = review.application.as_ref().map(|call| (call.position, call.stage, call.is_rehearsal));
    let note = json!(Note {
        task_id: review.task_id.clone(),
        host: review.host.clone(),
        role_call,
        ..context.reviewer.note.take()
    });
    if let Some(call) = review.application.as_ref().filter(|_| review.reach == Reach::Predictable) {
        context.tell(Notice::Ledger { page: notes::page_of(call), entry: note.clone() });
    }
    if review.is_recorded {
        context.tell(Notice::Ledger { page: notes::DRAFT.into(), entry: json!(for_plan(context, result)) });
    }
    if result.failed {
        return;
    }
    if review.application.as_ref().is_some_and(Application::is_silent) {
        // The real call gives the same warnings.
        result.warnings.clear();
    } else if review.is_noted {
        context.tell(Notice::Ledger { page: notes::NOTES.into(), entry: note });
    }
}

fn for_plan<Output>(context: &Context, result: &ModuleResult<Output>) -> Call {
    let review = &context.task.invocation.review;
    let mut call = Call {
        task: review.task.clone(),
        host: review.host.clone(),
        is_unpredictable: review.reach == Reach::Unpredictable,
        is_hidden: review.no_log,
        failure: result.failed.then(|| result.msg.clone().unwrap_or_default()),
        warnings: result.warnings.clone(),
        ..context.reviewer.call.take()
    };
    // Under `show_secrets` nothing is masked, and neither is what a command has printed.
    if call.is_hidden || call.is_unpredictable || context.secrets.are_shown {
        (call.diffs, call.warnings) = (Vec::new(), Vec::new());
        call.failure
            .iter_mut()
            .for_each(|message| *message = "The message may hold secrets. See the log.".into());
    }
    let ids = call.changes.iter_mut().map(|change| &mut change.id);
    let diffs = call.diffs.iter_mut().flat_map(|(title, diff)| [title, diff]);
    ids.chain(diffs).chain(&mut call.warnings).chain(&mut call.failure).for_each(hashed::mask_hashes);
    call
}
