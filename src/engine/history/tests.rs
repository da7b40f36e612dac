use super::*;

fn places() -> impl Iterator<Item = Place> {
    (1..).map(|number| Place::new(Purpose::Revision, "shop", "app", number))
}

/// One revision for each letter: `d` is deployed, `f` has failed, and `k` was killed.
fn history(runs: &str, limit: usize) -> History {
    let mut history = History::default();
    for (number, run) in (1..).zip(runs.chars()) {
        history.begin(Revision { number, ..Revision::default() }, limit, 1, places());
        if run != 'k' {
            history.end(run == 'd');
            history.trim(limit);
        }
    }
    history
}

fn numbers(history: &History) -> Vec<u64> {
    history.revisions.iter().map(|revision| revision.number).collect()
}

#[test]
fn the_oldest_go_but_never_the_last_success() {
    for (runs, limit, kept) in [
        ("dddd", 2, vec![3, 4]),
        ("dfff", 2, vec![1, 4]),
        ("dffd", 2, vec![1, 4]),
        ("ddk", 1, vec![2, 3]),
        ("ddd", 1, vec![3]),
    ] {
        assert_eq!(numbers(&history(runs, limit)), kept, "{runs}");
    }
}

#[test]
fn secrets_are_used_again() {
    let history = history("dddddddd", 3);
    assert_eq!(history.secrets, places().take(3).collect());
    assert!(history.unused_secrets().is_empty());
}

#[test]
fn previous_is_the_newest_success_before_the_latest() {
    for (runs, expected) in [("d", None), ("fd", None), ("dd", Some(1)), ("ddf", Some(2)), ("dfkd", Some(1))]
    {
        assert_eq!(history(runs, 10).previous(None).map(|revision| revision.number), expected, "{runs}");
    }
}

#[test]
fn a_step_back_is_not_undone_by_its_retry_or_by_the_next_host() {
    for (runs, task, expected) in
        [("ddk", None, 1), ("ddf", None, 1), ("ddd", Some("ours"), 1), ("ddd", Some("next"), 2)]
    {
        let mut history = history(runs, 10);
        history.revisions[2].restores = Some(Restores { number: 1, as_previous: true });
        history.last_call = Some(Call { task: "ours".into(), pass: String::new(), members: String::new() });
        assert_eq!(history.previous(task).unwrap().number, expected, "{runs} {task:?}");
    }
}

#[test]
fn a_revision_is_superseded_only_by_a_success() {
    use Status::*;
    let history = history("dkdfk", 10);
    let statuses =
        |is_alive| Vec::from_iter(history.revisions.iter().map(|one| history.status_of(one, is_alive)));
    assert_eq!(statuses(true), [Superseded, Interrupted, Deployed, Failed, Running]);
    assert_eq!(statuses(false)[4], Interrupted);
}
