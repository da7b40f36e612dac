//! Opens one connection: TCP, then a proxy's tunnel, then TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use openssl::ssl::SslContext;
use openssl::x509::X509VerifyResult;
use tower::{BoxError, Service, ServiceExt};

use super::{Proxy, Tls, root_cause, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

trait Io: Read + Write + Send + Unpin {}
impl<T: Read + Write + Send + Unpin> Io for T {}

pub struct Stream {
    io: Box<dyn Io>,
    is_forwarded: bool,
}

#[derive(Clone)]
pub struct Connector {
    context: SslContext,
    server_name: Option<String>,
    /// The proxy, and the connector that connects to the proxy itself.
    proxy: Option<(Proxy, Box<Connector>)>,
}

impl Connector {
    pub fn new(tls: &Tls, proxy: Option<Proxy>) -> Result<Self> {
        let to_proxy = Tls { identity: None, server_name: None, ..tls.clone() };
        let proxy = proxy
            .map(|proxy| Self::new(&to_proxy, None).map(|connector| (proxy, connector.into())))
            .transpose()?;
        Ok(Self { context: tls.context()?, server_name: tls.server_name.clone(), proxy })
    }

    async fn through(proxy: Proxy, to_proxy: Connector, target: Uri) -> Result<Stream> {
        let failed = |error: &(dyn std::error::Error + 'static)| {
            anyhow!("the proxy {} failed: {}", proxy.uri, root_cause(error))
        };
        if proxy.forwards(&target) {
            let stream = to_proxy.oneshot(proxy.uri.clone()).await.map_err(|error| failed(&*error))?;
            Ok(Stream { is_forwarded: true, ..stream })
        } else if proxy.is_socks() {
            let mut socks = SocksV5::new(proxy.uri.clone(), to_proxy);
            if let Some((user, password)) = proxy.credentials.as_ref().and_then(|both| both.split_once(':')) {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(target).await.map_err(|error| anyhow!("the proxy {} failed: {error}", proxy.uri))
        } else {
            let tunnel = Tunnel::new(proxy.uri.clone(), to_proxy).with_headers(proxy.headers.clone());
            tunnel.oneshot(target).await.map_err(|error| failed(&error))
        }
    }

    async fn connect(self, target: Uri) -> Result<Stream> {
        let plain = match self.proxy {
            Some((proxy, to_proxy)) => Self::through(proxy, *to_proxy, target.clone()).await?,
            None => {
                let mut tcp = HttpConnector::new();
                tcp.enforce_http(false);
                tcp.set_nodelay(true);
                Stream { io: Box::new(tcp.oneshot(target.clone()).await?), is_forwarded: false }
            }
        };
        if target.scheme_str() != Some("https") {
            return Ok(plain);
        }
        let name = self.server_name.as_deref().or(target.host()).unwrap_or_default().trim_matches(['[', ']']);
        let mut secure =
            tokio_openssl::SslStream::new(tls::session(&self.context, name)?, TokioIo::new(plain))?;
        if let Err(error) = Pin::new(&mut secure).connect().await {
            return Err(match secure.ssl().verify_result() {
                X509VerifyResult::OK => anyhow!("the TLS handshake failed: {error}"),
                _ if secure.ssl().verify_mode().is_empty() => anyhow!("the TLS handshake failed: {error}"),
                verdict => anyhow!("its certificate is not trusted for {name} ({verdict})"),
            });
        }
        Ok(Stream { io: Box::new(TokioIo::new(secure)), is_forwarded: false })
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let connecting = self.clone().connect(target);
        Box::pin(async {
            let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
            Ok(connected.map_err(|_| "connecting timed out")??)
        })
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
