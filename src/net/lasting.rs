//! What outlasts one piece of work: the runtime, and the latest client with its connections.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::task::{JoinSet, yield_now};

use super::{Client, Proxy, Tls};

/// A connection that has rested longer may have been dropped on the way, or lead to what is no longer meant.
pub const LONGEST_REST: Duration = Duration::from_secs(10);

/// It is never shut down, so a hung credential plugin or name lookup does not hold the result back.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| runtime::Builder::new_current_thread().enable_all().build());
static CONNECTIONS: LazyLock<Mutex<Connections>> = LazyLock::new(Mutex::default);
static LATEST: Mutex<Option<(Settings, Client)>> = Mutex::new(None);

#[derive(Default)]
struct Connections {
    /// Each drives one connection, or makes one.
    tasks: JoinSet<()>,
    last_used: Option<Instant>,
    unanswered: usize,
}

#[derive(PartialEq)]
struct Settings {
    tls: Tls,
    proxy: Option<Proxy>,
    system_roots_changed: Vec<Option<SystemTime>>,
}

pub fn run<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    RUNTIME.as_ref()?.block_on(async {
        // Connections that the server has closed since the last piece of work get to notice it.
        yield_now().await;
        let ended = work.await;
        // And those of watches that are over get to close.
        yield_now().await;
        ended
    })
}

/// The client that was last made here, if it has these very settings.
pub fn shared_client(tls: Tls, proxy: Option<Proxy>) -> Result<Client> {
    let wanted = Settings { system_roots_changed: tls.system_roots_changed(), tls, proxy };
    let mut latest = LATEST.lock();
    if let Some((_, client)) = latest.as_ref().filter(|(settings, _)| *settings == wanted) {
        return Ok(client.clone());
    }
    let client = Client::new(&wanted.tls, wanted.proxy.clone())?;
    *latest = Some((wanted, client.clone()));
    Ok(client)
}

/// For before and after each task. Closes all connections unless they are fresh and quiet: hyper would go on sending
/// a write that was given up, and it could land after a later task has put things right.
pub fn close_doubtful_connections() {
    let mut connections = CONNECTIONS.lock();
    let has_rested = connections.last_used.is_some_and(|since| since.elapsed() > LONGEST_REST);
    if has_rested || connections.unanswered > 0 {
        // That aborts the tasks, which close their sockets once the runtime gets to them.
        *connections = Connections::default();
        drop(connections);
        LATEST.lock().take();
        let _ = run(async { Ok(()) });
    }
}

pub(super) fn note_use() {
    CONNECTIONS.lock().last_used = Some(Instant::now());
}

/// A request stays counted if its future is dropped.
pub(super) async fn counted<T>(request: impl Future<Output = T>) -> T {
    note_use();
    CONNECTIONS.lock().unanswered += 1;
    let answer = request.await;
    let mut connections = CONNECTIONS.lock();
    connections.unanswered = connections.unanswered.saturating_sub(1);
    answer
}

#[derive(Clone)]
pub(super) struct Executor;

impl<Task: Future<Output = ()> + Send + 'static> hyper::rt::Executor<Task> for Executor {
    fn execute(&self, task: Task) {
        let mut connections = CONNECTIONS.lock();
        while connections.tasks.try_join_next().is_some() {}
        connections.tasks.spawn(task);
    }
}
