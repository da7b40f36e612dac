//! The boundary between a client and the network. Tests put a fake cluster behind it.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use tokio::runtime::{Builder, Runtime};
use tower::BoxError;

use super::{Client, Proxy, Tls};

pub type ResponseBody = UnsyncBoxBody<Bytes, BoxError>;

/// Sends one HTTP request once. It neither retries nor follows redirects.
pub trait Transport: Send + Sync {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'static, Result<Response<ResponseBody>, SendError>>;
}

/// Why a request got no response.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct SendError {
    /// This is `false` if no connection was made, in which case the server has certainly not seen the request.
    pub may_have_arrived: bool,
    pub cause: String,
}

impl SendError {
    /// Whether either side has refused the other's certificate, which another attempt would not change. OpenSSL
    /// reports the server's refusal only as text.
    pub fn is_about_certificate(&self) -> bool {
        self.cause.contains("certificate")
    }
}

/// A factory of transports. A new transport is made whenever credentials are renewed, because they may include a client
/// certificate.
pub trait Network: Send + Sync {
    fn transport(&self, tls: &Tls, proxy: Option<Proxy>) -> Result<Arc<dyn Transport>>;

    /// The runtime for work on this network. A fake one has a clock that skips over waits.
    fn runtime(&self) -> std::io::Result<Runtime> {
        Builder::new_current_thread().enable_all().build()
    }
}

/// Real TCP connections.
pub struct Tcp;

impl Network for Tcp {
    fn transport(&self, tls: &Tls, proxy: Option<Proxy>) -> Result<Arc<dyn Transport>> {
        Ok(Arc::new(Client::new(tls, proxy)?))
    }
}
