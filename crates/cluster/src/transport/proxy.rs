//! Decides which proxy, if any, to use for a server.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, Uri, header};
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use url::Url;

#[derive(Clone)]
pub struct Proxy {
    /// The proxy's address, without credentials.
    pub uri: Uri,
    /// The credentials from the proxy's URL, as `user:password`.
    pub credentials: Option<String>,
    pub headers: HeaderMap,
}

impl Proxy {
    /// Parses the proxy's URL. Returns `None` if `no_proxy` matches the server.
    pub fn unless_excluded(proxy: &str, server: &Url, no_proxy: Option<&str>) -> Result<Option<Self>> {
        let url = parse(proxy)?;
        let port = url.port_or_known_default().unwrap_or(1080);
        let uri: Uri = format!("{}://{}:{port}", url.scheme(), url.host_str().unwrap_or_default()).parse()?;
        // hyper's matcher does not support ports, and its `*` does not match IP addresses, so we handle both here.
        let server_port = format!(":{}", server.port_or_known_default().unwrap_or_default());
        let entries = no_proxy.unwrap_or_default().split(',').map(str::trim);
        let entries: Vec<&str> =
            entries.map(|entry| entry.strip_suffix(&server_port).unwrap_or(entry)).collect();
        let hosts = entries.iter().map(|entry| entry.trim_start_matches('*')).collect::<Vec<_>>().join(",");
        let matcher = Matcher::builder().all(uri.to_string()).no(hosts).build();
        if entries.contains(&"*") || matcher.intercept(&super::printable(server).parse()?).is_none() {
            return Ok(None);
        }
        let credentials = credentials_in(&url);
        let mut headers = HeaderMap::new();
        if let Some(credentials) = &credentials {
            headers.insert(header::PROXY_AUTHORIZATION, basic_authorization(credentials)?);
        }
        Ok(Some(Self { uri, credentials, headers }))
    }

    pub fn from_environment(
        server: &Url,
        environment: &Environment,
        no_proxy: Option<&str>,
    ) -> Result<Option<Self>> {
        match environment.in_either_case(&format!("{}_proxy", server.scheme())) {
            // Never use it for a loopback address: even a local proxy may forward to another machine's loopback.
            Some(proxy) if !is_loopback(server) => Self::unless_excluded(
                &proxy,
                server,
                no_proxy.or(environment.in_either_case("no_proxy").as_deref()),
            ),
            _ => Ok(None),
        }
    }

    pub fn is_socks(&self) -> bool {
        self.uri.scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
    }

    /// Whether requests for `target` are handed to the proxy, rather than sent through a tunnel.
    pub fn forwards(&self, target: &Uri) -> bool {
        target.scheme_str() == Some("http") && !self.is_socks()
    }
}

fn parse(proxy: &str) -> Result<Url> {
    let scheme = if proxy.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{proxy}")).context("the proxy is not a valid URL")?;
    if !matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") {
        bail!("the proxy must be an http, https or socks5 URL");
    }
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub fn credentials_in(url: &Url) -> Option<String> {
    let joined = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (joined != ":").then(|| percent_decode_str(&joined).decode_utf8_lossy().into_owned())
}

pub fn basic_authorization(credentials: &str) -> Result<HeaderValue> {
    Ok(format!("Basic {}", BASE64_STANDARD.encode(credentials)).parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variables_are_not_for_loopback() {
        let variables = serde_json::json!({"HTTPS_PROXY": "127.0.0.1:3128", "NO_PROXY": "other.test"});
        let environment = serde_json::from_value(variables).unwrap();
        for (server, is_used) in
            [("https://api.test", true), ("https://other.test", false), ("https://127.0.0.1:6443", false)]
        {
            assert_eq!(
                Proxy::from_environment(&server.parse().unwrap(), &environment, None).unwrap().is_some(),
                is_used
            );
        }
    }

    #[test]
    fn no_proxy_takes_domains_ranges_and_ports() {
        let is_direct = |server: &str, no_proxy| {
            Proxy::unless_excluded("proxy.test:3128", &server.parse().unwrap(), Some(no_proxy))
                .unwrap()
                .is_none()
        };
        assert!(is_direct("https://api.corp.test:6443", "other.test, .corp.test"));
        assert!(is_direct("https://api.corp.test:6443", "*.corp.test"));
        assert!(is_direct("https://api.corp.test:6443", "api.corp.test:6443"));
        assert!(is_direct("https://192.0.2.7", "192.0.2.0/24") && is_direct("https://192.0.2.7", "*"));
        assert!(!is_direct("https://api.corp.test:6443", "api.corp.test:443,orp.test"));
    }
}
