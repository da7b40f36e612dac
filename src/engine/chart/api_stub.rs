//! The API stub: a server on loopback that takes the API server's place and answers helm's reads from memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result, anyhow};
use base::random;
use bytes::Bytes;
use cluster::batch::PathAnswer;
use cluster::transport;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

/// The key in `answers` for helm's search for the records of its release.
pub const RECORDS: &str = "records";

struct ApiStub<'a> {
    answers: &'a BTreeMap<String, PathAnswer>,
    /// A random prefix that every request path must have. Other users of this machine can reach the port, but they do
    /// not know the prefix.
    secret: &'a str,
    requested: RefCell<Vec<String>>,
}

/// Runs the stub for as long as `work` runs, and passes `work` the stub's URL. Returns the result of `work`, and the
/// path of each request. A path that is not in `answers` gets "not found".
pub fn serve<T>(
    answers: &BTreeMap<String, PathAnswer>,
    work: impl FnOnce(&str) -> T,
) -> Result<(T, Vec<String>)> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("no port on loopback can be opened for helm")?;
    listener.set_nonblocking(true)?;
    let secret = &format!("/{}", random::text()?);
    let url = format!("http://{}{secret}", listener.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    std::thread::scope(|scope| {
        let server = scope.spawn(move || {
            let stub = ApiStub { answers, secret, requested: RefCell::default() };
            transport::run(&transport::Tcp, stub.listen(listener, stopped)).map(|()| stub.requested.take())
        });
        let done = work(&url);
        drop(stop);
        Ok((done, server.join().map_err(|_| anyhow!("the API stub for helm has crashed"))??))
    })
}

impl ApiStub<'_> {
    async fn listen(&self, listener: TcpListener, mut stopped: oneshot::Receiver<()>) -> Result<()> {
        let (listener, mut connections) =
            (tokio::net::TcpListener::from_std(listener)?, FuturesUnordered::new());
        loop {
            tokio::select! {
                accepted = listener.accept() => {
                    let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(self.respond(&request))));
                    connections.push(http1::Builder::new().serve_connection(TokioIo::new(accepted?.0), service));
                }
                Some(_) = connections.next() => {}
                _ = &mut stopped => return Ok(()),
            }
        }
    }

    fn respond<Body>(&self, request: &Request<Body>) -> Response<Full<Bytes>> {
        let path = request.uri().path().strip_prefix(self.secret).filter(|_| request.method() == Method::GET);
        let Some(mut path) = path else {
            return response(&PathAnswer::refused(403, "Forbidden", "only reads are answered"));
        };
        if request.uri().query().is_some_and(|query| query.contains("owner%3Dhelm")) {
            path = RECORDS;
        }
        self.requested.borrow_mut().extend(path.starts_with("/api").then(|| path.to_owned()));
        response(self.answers.get(path).unwrap_or(&PathAnswer::refused(404, "NotFound", "not found")))
    }
}

fn response(answer: &PathAnswer) -> Response<Full<Bytes>> {
    let mut response = Response::new(answer.body.to_string().into());
    *response.status_mut() = StatusCode::from_u16(answer.code).unwrap_or(StatusCode::BAD_GATEWAY);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reads_below_the_secret_path_are_answered() {
        let answers = [("/api".to_owned(), PathAnswer::found("known".into()))].into();
        let stub = ApiStub { answers: &answers, secret: "/s", requested: RefCell::default() };
        for (method, path, code) in [
            ("GET", "/s/api?timeout=1s", 200),
            ("GET", "/api", 403),
            ("POST", "/s/api", 403),
            ("GET", "/s/api/v1", 404),
        ] {
            let request = Request::builder().method(method).uri(path).body(()).unwrap();
            assert_eq!(stub.respond(&request).status(), code, "{method} {path}");
        }
        assert_eq!(stub.requested.take(), ["/api", "/api/v1"]);
    }
}
