//! Exponential backoff for all retry loops. Each loop decides for itself which errors are worth another attempt.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A series of pauses that double from 50 ms up to one second, and end at a deadline.
pub struct Backoff {
    next: Duration,
    deadline: Instant,
}

impl Backoff {
    pub fn until(deadline: Instant) -> Self {
        Self { next: FIRST_PAUSE, deadline }
    }

    pub fn within(time: Duration) -> Self {
        Self::until(Instant::now() + time)
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }

    /// The length of the next pause, for a caller that sleeps by itself.
    pub fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(LONGEST_PAUSE);
        pause
    }

    /// Sleeps for the next pause, but not past the deadline. Returns `false` at once if the deadline has passed.
    pub async fn pause(&mut self) -> bool {
        if self.is_over() {
            return false;
        }
        let end = Instant::now() + self.next_pause();
        sleep_until(end.min(self.deadline)).await;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_and_the_last_attempt_is_at_the_deadline() {
        let start = Instant::now();
        let mut backoff = Backoff::within(Duration::from_secs(4));
        let mut attempts = Vec::new();
        while backoff.pause().await {
            attempts.push(start.elapsed().as_millis());
        }
        assert_eq!(attempts, [50, 150, 350, 750, 1550, 2550, 3550, 4000]);
    }
}
