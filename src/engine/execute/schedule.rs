//! Runs steps concurrently, each after the steps that it depends on.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

/// Runs `work` for each index, up to `limit` at once. Among the steps that are ready, the lowest index starts first. A
/// dependency that is not in `indexes` counts as done.
pub async fn run(
    indexes: &[usize],
    follows: impl Fn(usize) -> Vec<usize>,
    limit: usize,
    work: impl AsyncFn(usize),
) {
    let mut awaited: HashMap<usize, usize> = indexes.iter().map(|&index| (index, 0)).collect();
    let mut followers: HashMap<usize, Vec<usize>> = HashMap::new();
    for &index in indexes {
        let earlier: Vec<usize> =
            follows(index).into_iter().filter(|other| awaited.contains_key(other)).collect();
        awaited.insert(index, earlier.len());
        earlier.into_iter().for_each(|other| followers.entry(other).or_default().push(index));
    }
    let mut free: BTreeSet<usize> = indexes.iter().copied().filter(|index| awaited[index] == 0).collect();
    let (mut running, work) = (FuturesUnordered::new(), &work);
    loop {
        while running.len() < limit
            && let Some(index) = free.pop_first()
        {
            running.push(async move {
                work(index).await;
                index
            });
        }
        let Some(done) = running.next().await else { return };
        for follower in followers.remove(&done).unwrap_or_default() {
            let count = awaited.entry(follower).or_insert(1);
            *count -= 1;
            if *count == 0 {
                free.insert(follower);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_step_starts_when_what_it_follows_has_ended() {
        let run_with = |limit| {
            let log = RefCell::new(Vec::new());
            let follows = |index: usize| [vec![2, 9], vec![], vec![], vec![1]][index].clone();
            let work = async |index| {
                log.borrow_mut().push(format!("+{index}"));
                tokio::task::yield_now().await;
                log.borrow_mut().push(format!("-{index}"));
            };
            futures::executor::block_on(run(&[0, 1, 2, 3], follows, limit, work));
            log.take().join(" ")
        };
        assert_eq!(run_with(1), "+1 -1 +2 -2 +0 -0 +3 -3");
        let log = run_with(4);
        let place = |event| log.find(event).unwrap();
        assert!(
            log.starts_with("+1 +2 -") && place("-2") < place("+0") && place("-1") < place("+3"),
            "{log}"
        );
    }
}
