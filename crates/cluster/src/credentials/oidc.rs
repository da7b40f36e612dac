//! kubectl's `oidc` auth provider: an ID token that is refreshed when it has expired.
//!
//! A provider may accept each refresh token only once. So new tokens are saved to the kubeconfig, and Ansible's forks
//! take a lock to refresh one at a time.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use base::{atomic_file, text};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::{Request, header};
use serde_json::{Value, json};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::settings::{ConnectionSettings, pem};
use super::{Earlier, kubeconfig};
use crate::object::Object;
use crate::transport;
use crate::transport::{Client, Proxy, Tls, Transport};

type Config = HashMap<String, String>;

/// The name of each token in a kubeconfig, and its name in the provider's response.
const TOKENS: [(&str, &str); 2] = [("id-token", "id_token"), ("refresh-token", "refresh_token")];

fn is_current(token: &str) -> bool {
    let expiry = || {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
        serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()
    };
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    !token.is_empty() && expiry().is_none_or(|expiry| expiry > now + 10)
}

/// Returns current tokens, refreshing them if necessary. The result always has an `id-token`.
pub async fn tokens(config: &Config, settings: &ConnectionSettings, earlier: Earlier<'_>) -> Result<Value> {
    let configured = json!(config);
    let mut known = match earlier {
        Earlier::Issued(tokens) | Earlier::Spent(Some(tokens)) => tokens.clone(),
        _ => configured.clone(),
    };
    if is_current(known.text("/id-token")) && !matches!(earlier, Earlier::Spent(_)) {
        return Ok(known);
    }
    let home = settings.selection.files.iter().find(|file| saved_in(file, settings).is_some());
    let _turn = match home.and_then(|file| Some(file.canonicalize().ok()?.parent()?.to_owned())) {
        Some(folder) => tokio::task::spawn_blocking(move || lock(&folder)).await?,
        None => None,
    };
    let saved = home.and_then(|file| saved_in(file, settings));
    if let Some(newer) = saved.clone().filter(|saved| *saved != configured && *saved != known) {
        known = newer;
        if is_current(known.text("/id-token")) {
            return Ok(known);
        }
    }
    let answer = refresh(config, known.text("/refresh-token"), settings).await?;
    for (key, name) in TOKENS.into_iter().filter(|(_, name)| answer[name].is_string()) {
        known[key] = answer[name].clone();
    }
    match (home.zip(saved), settings.persists_tokens) {
        (Some((file, old)), Some(true)) => save(file, &old, &known)?,
        // Unless `persist_config` is set, a failure to save is ignored. A mounted file may be read-only, and this task
        // already has its token.
        (Some((file, old)), None) => drop(save(file, &old, &known)),
        _ => {}
    }
    Ok(known)
}

/// Locks the kubeconfig's folder. A lock on the file would not work, because saving replaces the file.
fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|folder| folder.lock().is_ok())
}

/// Reads the user's auth provider settings from the file again, since another fork may have changed them.
fn saved_in(file: &Path, settings: &ConnectionSettings) -> Option<Value> {
    let config = kubeconfig::parse(&text::read_text(file).ok()?, &std::path::absolute(file).ok()?).ok()?;
    let user = config.items("/users").iter().find(|user| user["name"] == *settings.selection.user_name)?;
    let mut saved = user["user"]["auth-provider"]["config"].as_object()?.clone();
    saved.retain(|_, value| value.as_str().is_some_and(|text| !text.is_empty()));
    Some(saved.into())
}

/// Replaces the tokens in the kubeconfig's text, so that everything else stays as its owner wrote it.
fn save(file: &Path, old: &Value, new: &Value) -> Result<()> {
    let swaps = TOKENS.iter().filter_map(|(key, _)| old[key].as_str().zip(new[key].as_str()));
    let text = swaps.fold(text::read_text(file)?, |text, (old, new)| text.replace(old, new));
    atomic_file::replace(file, &text, 0o600)
}

async fn refresh(config: &Config, refresh_token: &str, settings: &ConnectionSettings) -> Result<Value> {
    let setting = |key: &str| config.get(key).map(String::as_str);
    let required =
        |key: &str| setting(key).with_context(|| format!("the kubeconfig has no {key}. Log in again"));
    let (issuer, id, _) = (
        required("idp-issuer-url")?.trim_end_matches('/'),
        required("client-id")?,
        required("refresh-token")?,
    );
    let roots = pem(
        "provider's authority",
        setting("idp-certificate-authority-data"),
        setting("idp-certificate-authority"),
    )?;
    let proxy = Proxy::from_environment(&issuer.parse()?, &settings.environment, None)?;
    let client = Client::new(&Tls { roots, ..Tls::system(&settings.environment) }, proxy)?;
    let ask = async |request: http::request::Builder, body: String| {
        let response = client.send(request.body(body.into())?).await;
        let response = response.map_err(|error| anyhow!("{issuer}: {}", error))?;
        if !response.status().is_success() {
            bail!("{issuer} answered {}. Log in again", response.status());
        }
        serde_json::from_slice::<Value>(&transport::read_body(response).await?)
            .ok()
            .with_context(|| format!("{issuer} sent no JSON"))
    };
    let provider =
        ask(Request::get(format!("{issuer}/.well-known/openid-configuration")), String::new()).await?;
    let post = || {
        Request::post(provider.text("/token_endpoint"))
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
    };
    let form = |client: &[(&str, &str)]| {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        Serializer::new(String::new()).extend_pairs(grant).extend_pairs(client).finish()
    };
    // A provider may accept the client secret only in the header or only in the form. Like Go's oauth2, we try both.
    let answer = match setting("client-secret") {
        None => ask(post(), form(&[("client_id", id)])).await?,
        Some(secret) => {
            let credentials =
                [id, secret].map(|part| String::from_iter(byte_serialize(part.as_bytes()))).join(":");
            match ask(
                post().header(header::AUTHORIZATION, transport::basic_authorization(&credentials)?),
                form(&[]),
            )
            .await
            {
                Err(_) => ask(post(), form(&[("client_id", id), ("client_secret", secret)])).await?,
                Ok(answer) => answer,
            }
        }
    };
    if answer.text("/id_token").is_empty() {
        bail!("{issuer} sent no ID token");
    }
    Ok(answer)
}
