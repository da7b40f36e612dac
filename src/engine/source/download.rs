//! Downloads a `src` that is a URL.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base::environment::Environment;
use cluster::transport::{
    Client, Proxy, Tls, Transport, basic_authorization, credentials_in, printable, read_body, run,
};
use http::{Request, header};
use url::Url;

/// Fetches a manifest, following redirects. Returns the URL in printable form, and the content.
pub fn download(url: &str, environment: &Environment, seconds: u64) -> Result<(String, Vec<u8>)> {
    let mut url = Url::parse(url).context("src is not a valid URL")?;
    let label = printable(&url);
    let fetch = async {
        for _ in 0..10 {
            if !matches!(url.scheme(), "http" | "https") {
                bail!("only http and https are supported");
            }
            let mut get = Request::get(format!(
                "{}{}",
                url.origin().ascii_serialization(),
                &url[url::Position::BeforePath..url::Position::AfterQuery]
            ));
            if let Some(authorization) = credentials_in(&url) {
                get = get.header(header::AUTHORIZATION, basic_authorization(&authorization)?);
            }
            let client =
                Client::new(&Tls::system(environment), Proxy::from_environment(&url, environment, None)?)?;
            let response = client.send(get.body(Default::default())?).await?;
            match response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => url = url.join(location.to_str()?)?,
                None if response.status().is_success() => return Ok(read_body(response).await?),
                None => bail!("the server answered {}", response.status()),
            }
            if label.starts_with("https") && url.scheme() != "https" {
                bail!("it redirects from HTTPS to plain HTTP");
            }
        }
        bail!("it redirects too often")
    };
    let fetched = run(&cluster::transport::Tcp, async {
        Ok(tokio::time::timeout(Duration::from_secs(seconds), fetch).await)
    })?;
    let content = fetched.unwrap_or_else(|_| Err(anyhow!("no answer within request_timeout ({seconds} s)")));
    Ok((label.clone(), content.with_context(|| format!("{label} cannot be fetched"))?))
}
