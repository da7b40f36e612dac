//! HTTP over OpenSSL, directly or through a proxy. It knows nothing of Kubernetes.

mod body;
mod connector;
mod network;
mod proxy;
mod tls;

use std::time::Duration;

use anyhow::Result;
pub use body::{BodyError, read_body};
use bytes::Bytes;
use connector::Connector;
use futures::future::BoxFuture;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
pub use network::{Network, ResponseBody, SendError, Tcp, Transport};
pub use proxy::{Proxy, basic_authorization, credentials_in, is_loopback};
pub use tls::{Tls, warm_up};
use url::Url;

pub const USER_AGENT: &str = concat!("k8s_template/", env!("CARGO_PKG_VERSION"));

/// The limit on response headers. It is high because the API server sends a header for each warning, until their texts
/// add up to 4,096 characters.
const MOST_HEADERS: usize = 1024;
/// How long an idle connection is kept. A load balancer may silently drop one that has been idle for longer.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

/// Runs `work` to completion on a new runtime, and then closes every connection that it opened, so that a cancelled
/// write cannot reach the server later.
pub fn run<T>(network: &dyn Network, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = network.runtime()?;
    let result = runtime.block_on(work);
    // Do not wait for blocking tasks: a credential plugin or DNS lookup that hangs must not delay the result.
    runtime.shutdown_background();
    result
}

#[derive(Clone)]
pub struct Client {
    inner: legacy::Client<Connector, Full<Bytes>>,
    proxy: Option<Proxy>,
}

impl Client {
    pub fn new(tls: &Tls, proxy: Option<Proxy>) -> Result<Self> {
        let connector = Connector::new(tls, proxy.clone())?;
        let inner = legacy::Client::builder(TokioExecutor::new())
            .http1_max_headers(MOST_HEADERS)
            .pool_idle_timeout(LONGEST_IDLE)
            .build(connector);
        Ok(Self { inner, proxy })
    }
}

impl Transport for Client {
    fn send(
        &self,
        mut request: Request<Bytes>,
    ) -> BoxFuture<'static, Result<Response<ResponseBody>, SendError>> {
        request.headers_mut().insert(header::USER_AGENT, header::HeaderValue::from_static(USER_AGENT));
        // Plain HTTP is forwarded without a CONNECT tunnel, so the request itself must carry the proxy's credentials.
        let proxy = self.proxy.as_ref().filter(|proxy| proxy.forwards(request.uri()));
        if let Some(authorization) = proxy.and_then(|proxy| proxy.headers.get(header::PROXY_AUTHORIZATION)) {
            request.headers_mut().insert(header::PROXY_AUTHORIZATION, authorization.clone());
        }
        let response = self.inner.request(request.map(Full::new));
        Box::pin(async {
            match response.await {
                Ok(response) => Ok(response.map(|body| body.map_err(Into::into).boxed_unsync())),
                Err(error) => {
                    Err(SendError { may_have_arrived: !error.is_connect(), cause: root_cause(&error) })
                }
            }
        })
    }
}

/// The innermost cause of a failure to talk to a server.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// A URL without the parts that may be credentials.
pub fn printable(url: &Url) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!(
        "{}://{}{port}{}",
        url.scheme(),
        url.host_str().unwrap_or_default(),
        url.path().trim_end_matches('/')
    )
}
