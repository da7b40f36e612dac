//! The tower service under `kube::Client`. It adds the server's address and the credentials to each request, and
//! follows redirects.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, header};
use kube::client::Body;
use url::Url;

use super::attempt::AttemptError;
use super::error::{ApiError, ErrorKind};
use super::request_log::RequestLog;
use crate::transport;
use crate::transport::{ResponseBody, Transport};

const MOST_REDIRECTS: usize = 10;

/// The address of one API server, with one user's credentials and the transport that reaches it.
pub struct Endpoint {
    pub server: Url,
    /// The headers that authenticate and impersonate.
    pub headers: HeaderMap,
    pub transport: Arc<dyn Transport>,
    pub log: RequestLog,
}

impl Endpoint {
    /// Wraps the endpoint in a `kube::Client`. Errors from this service come out of the client as
    /// `kube::Error::Service`, with an [`AttemptError`] inside.
    pub fn into_client(self, default_namespace: &str) -> kube::Client {
        let endpoint = Arc::new(self);
        let service = tower::service_fn(move |request| endpoint.clone().serve(request));
        kube::Client::new(service, default_namespace)
    }

    async fn serve(self: Arc<Self>, request: Request<Body>) -> Result<Response<ResponseBody>, AttemptError> {
        let (parts, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(malformed)?;
        let mut line = self.log.begin(&parts.method, &parts.uri);
        let response = self.follow_redirects(Request::from_parts(parts, body)).await;
        line.outcome = match &response {
            Ok(response) => response.status().as_str().to_owned(),
            Err(failed) => failed.error.reason().to_owned(),
        };
        response
    }

    /// Sends the request and follows redirects. It refuses a redirect to another origin, because that origin would
    /// receive the credentials.
    async fn follow_redirects(
        &self,
        mut request: Request<Bytes>,
    ) -> Result<Response<ResponseBody>, AttemptError> {
        let server = transport::printable(&self.server);
        let mut url = format!("{server}{}", request.uri());
        request.headers_mut().extend(self.headers.clone());
        for _ in 0..MOST_REDIRECTS {
            *request.uri_mut() = url.parse().map_err(malformed)?;
            let sent = self.transport.send(request.clone()).await;
            let response = sent.map_err(|error| AttemptError::no_response(&server, &error))?;
            let Some(next) = redirect_target(&url, request.method(), &response) else { return Ok(response) };
            if next.origin() != self.server.origin() {
                let origin = next.origin().ascii_serialization();
                let message = format!(
                    "{server} redirects to {origin}, which is not sent the credentials. If that is the API server, connect to it"
                );
                return Err(bad_redirect(response.status().as_u16(), message));
            }
            url = next.into();
        }
        Err(bad_redirect(307, format!("{server} redirects again and again")))
    }
}

/// The URL that the response redirects to. Returns `None` if it is not a redirect, or if following it would turn a
/// write into a GET.
fn redirect_target(url: &str, method: &Method, response: &Response<ResponseBody>) -> Option<Url> {
    let code = response.status().as_u16();
    let keeps_method = matches!(code, 307 | 308) || matches!(code, 301..=303) && method == Method::GET;
    if !keeps_method {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    Url::parse(url).ok()?.join(location).ok()
}

fn bad_redirect(code: u16, message: String) -> AttemptError {
    AttemptError::permanent(ApiError::new(ErrorKind::BadGateway(Some(code)), message))
}

fn malformed(error: impl std::fmt::Display) -> AttemptError {
    AttemptError::permanent(ApiError::malformed(error))
}
