//! `k8s-template migrate`: prints the renames as a diff, or makes them, and lists what needs a look.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use base::atomic_file;

use super::terminal::{Terminal, print, print_aside};
use crate::frontend::migrate;
use crate::frontend::migrate::{Migration, Note, Survey, Totals, Verdict};

const PROGRESS_EVERY: usize = 1000;

pub fn run(paths: &[PathBuf], writes: bool, trusts_bare_name: bool) -> ExitCode {
    let progress = |done: usize, all: usize| {
        if all > PROGRESS_EVERY && done.is_multiple_of(PROGRESS_EVERY) {
            print_aside(&format!("Read {done} of {all} files."));
        }
    };
    match migrate::survey(paths, trusts_bare_name, &progress).and_then(|survey| carry_out(&survey, writes)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_aside(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn carry_out(survey: &Survey, writes: bool) -> Result<()> {
    let changes: Vec<&Migration> =
        survey.migrations.iter().filter(|migration| migration.renames > 0).collect();
    let terminal = Terminal::new();
    for Migration { path, before, after, .. } in &changes {
        let path = path.display().to_string();
        terminal.diff(
            &similar::TextDiff::from_lines(before, after).unified_diff().header(&path, &path).to_string(),
        );
    }
    for Migration { path, notes, .. } in &survey.migrations {
        for Note { line, verdict, text } in notes {
            let verdict = match verdict {
                Verdict::Stays => "stays",
                Verdict::Differs => "differs",
                Verdict::NotRead => "not read",
            };
            print(&format!("{}:{line}: {verdict}: {text}\n", path.display()));
        }
    }
    survey.unread.iter().for_each(|(path, why)| print(&format!("{}: left alone: {why}\n", path.display())));
    if !changes.is_empty() && survey.may_lack_plays {
        print(
            "If a play that was not read gives these tasks module_defaults, migrate it too, or they lose those.\n",
        );
    }
    if writes {
        write(&changes)?;
    }
    print_totals(&survey.totals);
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let names = count(changes.iter().map(|change| change.renames).sum(), "name");
    print(&match (changes.is_empty(), writes) {
        (true, _) => format!("Nothing to rename in {}.\n", count(survey.migrations.len(), "file")),
        (false, true) => format!("Changed {names} in {}.\n", count(changes.len(), "file")),
        (false, false) => format!("--write would change {names} in {}.\n", count(changes.len(), "file")),
    });
    let once = if writes || changes.is_empty() { "" } else { "after that, " };
    print(&format!("Verdict: {once}{}\n", survey.totals.verdict()));
    Ok(())
}

fn print_totals(totals: &Totals) {
    let Some(width) = totals.by_name.keys().map(String::len).max() else { return };
    print(&format!("\n{:width$}  renamed  stays\n", ""));
    for (name, count) in &totals.by_name {
        print(&format!("{name:width$}  {:7}  {:5}\n", count.renamed, count.staying));
    }
    print("\n");
}

/// Writes all files or none. Tasks that were renamed without their `module_defaults` might run against another cluster.
fn write(changes: &[&Migration]) -> Result<()> {
    let replace = |path: &PathBuf, text: &str| {
        atomic_file::replace(path, text, path.metadata()?.permissions().mode() & 0o7777)
    };
    for (done, Migration { path, after, .. }) in changes.iter().enumerate() {
        if let Err(error) = replace(path, after) {
            for Migration { path, before, .. } in &changes[..done] {
                replace(path, before)
                    .with_context(|| format!("{error:#}. And {} cannot be changed back", path.display()))?;
            }
            return Err(
                error.context(format!("no file was changed, since {} cannot be written", path.display()))
            );
        }
    }
    Ok(())
}
