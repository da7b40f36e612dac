//! The API stub: a server on loopback that takes the API server's place and answers helm's reads from memory.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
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

struct ApiStub<'a> {
    answers: &'a BTreeMap<String, PathAnswer>,
    /// A random prefix that every request path must have. Other users of this machine can reach the port, but they do
    /// not know the prefix.
    secret: &'a str,
    missed: RefCell<BTreeSet<String>>,
}

/// Runs the stub for as long as `work` runs, and passes `work` the stub's URL. Returns the result of `work`, and the
/// API paths that were requested but are not in `answers`.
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
            let stub = ApiStub { answers, secret, missed: RefCell::default() };
            transport::run(&transport::Tcp, stub.listen(listener, stopped))
                .map(|()| Vec::from_iter(stub.missed.take()))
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
        let refusal = match request.uri().path().strip_prefix(self.secret) {
            Some(path) if request.method() == Method::GET => match self.answers.get(path) {
                Some(answer) => return response(answer),
                None => {
                    self.missed.borrow_mut().extend(path.starts_with("/api").then(|| path.to_owned()));
                    PathAnswer::refused(404, "NotFound", "not found")
                }
            },
            _ => PathAnswer::refused(403, "Forbidden", "only reads are answered"),
        };
        response(&refusal)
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
        let stub = ApiStub { answers: &answers, secret: "/s", missed: RefCell::default() };
        for (method, path, code) in [
            ("GET", "/s/api?timeout=1s", 200),
            ("GET", "/api", 403),
            ("POST", "/s/api", 403),
            ("GET", "/s/api/v1", 404),
        ] {
            let request = Request::builder().method(method).uri(path).body(()).unwrap();
            assert_eq!(stub.respond(&request).status(), code, "{method} {path}");
        }
        assert_eq!(Vec::from_iter(stub.missed.take()), ["/api/v1"]);
    }
}
