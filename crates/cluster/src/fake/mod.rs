//! An API server in memory, for tests of our own decisions: what is sent, in which order, and what a fault leads to.
//!
//! It replaces only the network, so everything above the transport is the real code. It implements only the basics of
//! the API. Kubernetes' own behaviour is tested against a real kube-apiserver.

mod ownership;
mod store;

use std::sync::Arc;

use base::environment::Environment;
use base::masking::Secrets;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};
use store::Store;
use tokio::runtime::{Builder, Runtime};

use crate::transport::{Network, Proxy, ResponseBody, SendError, Tls, Transport};
use crate::{Access, Connection, Writer};

pub const SERVER: &str = "https://fake.test";

/// An in-memory API server. Its clones share the same state.
#[derive(Clone, Default)]
pub struct FakeCluster(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    store: Store,
    received: Vec<Request<Bytes>>,
    faults: Vec<Injection>,
}

/// What happens to a request in place of its normal answer.
#[derive(Clone)]
pub enum Fault {
    /// The server refuses it with this code and reason.
    Refuse(u16, &'static str),
    /// The response has this status code, header name and header value, and no `Status` body.
    Header(u16, &'static str, &'static str),
    NoConnection,
    /// The connection breaks before the server has read the request.
    LoseRequest,
    /// The server carries out the request, and then the connection breaks.
    LoseAnswer,
    /// No answer ever comes.
    Stall,
    /// The function runs first and the request is served after it, as if another client had acted just before.
    After(Arc<dyn Fn(&FakeCluster) + Send + Sync>),
}

struct Injection {
    pattern: Regex,
    /// How many matching requests get through first.
    spared: usize,
    times: usize,
    fault: Fault,
}

impl FakeCluster {
    /// The connection options for the fake cluster.
    pub fn connection() -> Value {
        json!({"host": SERVER, "api_key": "fake-token", "request_timeout": 30})
    }

    pub fn network(&self) -> Arc<dyn Network> {
        Arc::new(self.clone())
    }

    pub async fn connect<'a>(&self, secrets: &'a Secrets) -> Writer<'a> {
        self.connect_with(Self::connection(), &Environment::default(), secrets).await.expect("valid options")
    }

    pub async fn connect_with<'a>(
        &self,
        options: Value,
        environment: &Environment,
        secrets: &'a Secrets,
    ) -> anyhow::Result<Writer<'a>> {
        let connection: Connection = serde_json::from_value(options)?;
        let access = Access { connection: &connection, environment, cache: None, network: &self.network() };
        Writer::connect(access, secrets).await
    }

    /// Applies `fault` to the next `times` requests whose `METHOD PATH?QUERY` matches the regular expression.
    pub fn inject(&self, pattern: &str, times: usize, fault: Fault) {
        self.inject_after(0, pattern, times, fault);
    }

    /// The same, but the first `spared` requests that match get through.
    pub fn inject_after(&self, spared: usize, pattern: &str, times: usize, fault: Fault) {
        let pattern = Regex::new(pattern).expect("a valid pattern");
        self.0.lock().faults.push(Injection { pattern, spared, times, fault });
    }

    pub fn clear_faults(&self) {
        self.0.lock().faults.clear();
    }

    pub fn delete(&self, kind: &str, name: &str) {
        self.0.lock().store.remove(kind, name);
    }

    /// Creates an object or merges fields into it, as another field manager.
    pub fn edit(&self, manager: &str, object: Value) {
        self.0.lock().store.edit(manager, object);
    }

    pub fn get(&self, kind: &str, name: &str) -> Option<Value> {
        self.0.lock().store.all(kind).find(|object| object["metadata"]["name"] == name).cloned()
    }

    pub fn names(&self, kind: &str) -> Vec<String> {
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        self.0.lock().store.all(kind).map(name).collect()
    }

    /// Returns the requests received since the last call, and forgets them.
    pub fn take_requests(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.0.lock().received)
    }

    /// Like [`Self::take_requests`], but only real writes, each as its method and the end of its path.
    pub fn take_writes(&self) -> Vec<String> {
        let is_write =
            |request: &Request<Bytes>| request.method() != "GET" && !line_of(request).contains("dryRun");
        let describe = |request: Request<Bytes>| {
            format!("{} {}", request.method(), request.uri().path().rsplit('/').next().unwrap_or_default())
        };
        self.take_requests().into_iter().filter(is_write).map(describe).collect()
    }

    fn fault_for(&self, request: &Request<Bytes>) -> Option<Fault> {
        let mut state = self.0.lock();
        state.received.push(request.clone());
        let line = line_of(request);
        let injection = state.faults.iter_mut().find(|it| it.times > 0 && it.pattern.is_match(&line))?;
        if injection.spared > 0 {
            injection.spared -= 1;
            return None;
        }
        injection.times -= 1;
        Some(injection.fault.clone())
    }

    async fn respond(self, request: Request<Bytes>) -> Result<Response<ResponseBody>, SendError> {
        // On a paused clock, what comes after a request must still be later than what came before.
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        let broken = |may_have_arrived| SendError { may_have_arrived, cause: "an injected fault".into() };
        let serve = || self.0.lock().store.serve(&request);
        let mut response = Response::builder();
        let (code, body) = match self.fault_for(&request) {
            None => serve(),
            Some(Fault::Refuse(code, reason)) => store::refusal(code, reason, reason),
            Some(Fault::Header(code, name, value)) => {
                response = response.header(name, value);
                (code, Value::Null)
            }
            Some(Fault::NoConnection) => return Err(broken(false)),
            Some(Fault::LoseRequest) => return Err(broken(true)),
            Some(Fault::LoseAnswer) => {
                serve();
                return Err(broken(true));
            }
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::After(act)) => {
                act(&self);
                serve()
            }
        };
        let body = Full::new(Bytes::from(body.to_string())).map_err(Into::into).boxed_unsync();
        Ok(response.status(code).body(body).expect("a valid response"))
    }
}

pub fn line_of(request: &Request<Bytes>) -> String {
    format!("{} {}", request.method(), request.uri().path_and_query().map_or("", |path| path.as_str()))
}

impl Transport for FakeCluster {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<ResponseBody>, SendError>> {
        Box::pin(self.clone().respond(request))
    }
}

impl Network for FakeCluster {
    fn transport(&self, _: &Tls, _: Option<Proxy>) -> anyhow::Result<Arc<dyn Transport>> {
        Ok(Arc::new(self.clone()))
    }

    fn runtime(&self) -> std::io::Result<Runtime> {
        Builder::new_current_thread().enable_all().start_paused(true).build()
    }
}
