//! Gets a user's token or certificate: from the kubeconfig, a file, an exec plugin or an OIDC provider.

pub mod connection;
mod exec_plugin;
pub mod kubeconfig;
pub mod oidc;
pub mod settings;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base::masking::Secrets;
use base::text;
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use settings::{ConnectionSettings, pem};

use crate::object::Object;
use crate::transport;

#[derive(Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// The `status` of a plugin's answer, or an OIDC provider's tokens.
    pub issued: Option<Value>,
}

/// The credentials that we had before, if any.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier<'a> {
    None,
    Issued(&'a Value),
    /// The server has just refused the credentials, or they have expired.
    Spent(Option<&'a Value>),
}

pub fn expiry(issued: &Value) -> Option<Timestamp> {
    issued.text("/expirationTimestamp").parse().ok()
}

/// Whether issued credentials are valid for at least ten more seconds. The margin is needed because an expired
/// certificate fails the TLS handshake, so no 401 would trigger a renewal.
fn is_still_good(issued: &Value, now: Timestamp) -> bool {
    const MARGIN: Duration = Duration::from_secs(10);
    let expiry = issued.text("/expirationTimestamp");
    expiry.is_empty() || expiry.parse::<Timestamp>().is_ok_and(|expiry| expiry > now + MARGIN)
}

/// Whether the credentials come from a source that may give new ones when asked again.
pub fn can_refresh(settings: &ConnectionSettings) -> bool {
    let user = &settings.selection.user;
    user.exec.is_some() || user.token_file.is_some() || user.auth_provider.is_some()
}

/// The client certificate chain and key from the kubeconfig or the options, as opposed to those from a plugin.
fn own_certificate(user: &AuthInfo) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let chain = pem(
        "client certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let key = pem("client key", exposed(&user.client_key_data), user.client_key.as_deref())?;
    if chain.is_some() != key.is_some() {
        bail!("a client certificate and its key must be given together");
    }
    Ok(chain.zip(key))
}

pub async fn obtain(
    settings: &ConnectionSettings,
    secrets: &Secrets,
    timeout: Duration,
    earlier: Earlier<'_>,
) -> Result<Credentials> {
    let user = &settings.selection.user;
    let (mut identity, mut issued) = (own_certificate(user)?, None);
    let given = exposed(&user.token).filter(|token| !token.is_empty()).map(str::to_owned);
    let token = match (&user.token_file, &user.exec, &user.auth_provider) {
        (Some(file), ..) => {
            let read = std::fs::read_to_string(file)
                .with_context(|| format!("the token file {} cannot be read", text::shown_path(file)));
            Some(read.or_else(|error| given.ok_or(error))?)
        }
        _ if given.is_some() => given,
        // As in client-go, any other credential takes precedence over an exec plugin.
        (_, Some(_), _) if identity.is_some() || user.password.is_some() => None,
        (_, Some(exec), _) => {
            let status: &Value = issued.insert(match earlier {
                Earlier::Issued(status) if is_still_good(status, Timestamp::now()) => status.clone(),
                _ => exec_plugin::run(exec, settings, timeout).await?,
            });
            let field = |name| Some(status.text(name).to_owned()).filter(|text| !text.is_empty());
            let certificate = field("/clientCertificateData").zip(field("/clientKeyData"));
            identity = certificate.map(|(chain, key)| (chain.into(), key.into()));
            if identity.is_none() && field("/token").is_none() {
                let program = exec.command.as_deref().unwrap_or_default();
                bail!("the credential plugin {program} gave neither a token nor a certificate with its key");
            }
            field("/token")
        }
        (.., Some(provider)) if provider.name == "oidc" => {
            provider
                .config
                .iter()
                .filter(|(key, _)| key.contains("token") || key.contains("secret"))
                .for_each(|(_, value)| secrets.learn_credential(value));
            let tokens =
                tokio::time::timeout(timeout, oidc::tokens(&provider.config, settings, earlier)).await;
            let tokens = tokens.unwrap_or_else(|_| Err(anyhow!("no answer in time")));
            Some(
                issued
                    .insert(tokens.context("the OIDC token cannot be refreshed")?)
                    .text("/id-token")
                    .to_owned(),
            )
        }
        (.., Some(provider)) => {
            bail!("the auth provider '{}' is gone from kubectl too. Use its exec plugin", provider.name)
        }
        _ => None,
    };
    let authorization = match (token, &user.username, exposed(&user.password)) {
        (Some(token), ..) => {
            secrets.learn_credential(token.trim());
            Some(
                format!("Bearer {}", token.trim())
                    .parse()
                    .context("the token holds characters that no token has")?,
            )
        }
        (None, Some(name), Some(password)) => {
            secrets.learn_credential(password);
            Some(transport::basic_authorization(&format!("{name}:{password}"))?)
        }
        _ => None,
    };
    Ok(Credentials { authorization, identity, issued })
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}
