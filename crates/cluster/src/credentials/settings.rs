//! Works out where to connect and as whom, with kubernetes.core's precedence.

use std::path::Path;

use anyhow::{Context, Result, bail};
use base::environment::Environment;
use base::masking::Secrets;
use base::text;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

use super::kubeconfig;
use super::kubeconfig::Selection;
use crate::transport::{Proxy, Tls};
use crate::{Connection, transport};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct ConnectionSettings {
    pub server: Url,
    pub selection: Selection,
    /// The TLS settings without the client certificate, which is added with the other credentials.
    pub tls: Tls,
    pub proxy: Option<Proxy>,
    pub headers: HeaderMap,
    pub wants_compression: bool,
    /// The option `persist_config`. If it is `None`, refreshed OIDC tokens are saved where that is possible.
    pub persists_tokens: Option<bool>,
    pub is_from_command_line: bool,
    pub environment: Environment,
}

/// Fills each option that is not set from its `K8S_AUTH_*` variable, or that of its alias.
fn with_variables(mut options: Connection, environment: &Environment) -> Connection {
    let variable =
        |names: &str| names.split(' ').find_map(|name| environment.get(&format!("K8S_AUTH_{name}")));
    let flag =
        |names| variable(names).map(|text| !matches!(text.to_lowercase().as_str(), "0" | "false" | "no"));
    let headers = options.proxy_headers.get_or_insert_default();
    for (option, names) in [
        (&mut options.context, "CONTEXT"),
        (&mut options.host, "HOST"),
        (&mut options.api_key, "API_KEY"),
        (&mut options.username, "USERNAME"),
        (&mut options.password, "PASSWORD"),
        (&mut options.ca_cert, "CA_CERT SSL_CA_CERT"),
        (&mut options.client_cert, "CLIENT_CERT CERT_FILE"),
        (&mut options.client_key, "CLIENT_KEY KEY_FILE"),
        (&mut options.proxy, "PROXY"),
        (&mut options.no_proxy, "NO_PROXY"),
        (&mut options.impersonate_user, "IMPERSONATE_USER"),
        (&mut headers.proxy_basic_auth, "PROXY_HEADERS_PROXY_BASIC_AUTH"),
        (&mut headers.basic_auth, "PROXY_HEADERS_BASIC_AUTH"),
        (&mut headers.user_agent, "PROXY_HEADERS_USER_AGENT"),
    ] {
        *option = option.take().or_else(|| variable(names));
    }
    let groups = || {
        Some(
            variable("IMPERSONATE_GROUPS")?
                .split(',')
                .filter(|group| !group.is_empty())
                .map(Into::into)
                .collect(),
        )
    };
    Connection {
        kubeconfig: options.kubeconfig.or_else(|| variable("KUBECONFIG").map(Into::into)),
        validate_certs: options.validate_certs.or_else(|| flag("VALIDATE_CERTS VERIFY_SSL")),
        persist_config: options.persist_config.or_else(|| flag("PERSIST_CONFIG")),
        impersonate_groups: options.impersonate_groups.or_else(groups),
        ..options
    }
}

fn in_cluster(environment: &Environment) -> Option<Selection> {
    let (host, port) =
        (environment.get("KUBERNETES_SERVICE_HOST")?, environment.get("KUBERNETES_SERVICE_PORT")?);
    let mut selection = Selection::default();
    selection.user.token_file =
        Some(format!("{SERVICE_ACCOUNT}/token")).filter(|token| Path::new(token).is_file());
    selection.user.token_file.as_ref()?;
    selection.cluster.server = Some(if host.contains(':') {
        format!("https://[{host}]:{port}")
    } else {
        format!("https://{host}:{port}")
    });
    selection.cluster.certificate_authority = Some(format!("{SERVICE_ACCOUNT}/ca.crt"));
    selection.namespace =
        std::fs::read_to_string(format!("{SERVICE_ACCOUNT}/namespace")).ok().map(|name| name.trim().into());
    Some(selection)
}

fn base(options: &Connection, environment: &Environment) -> Result<Selection> {
    let has_credentials = options.api_key.is_some()
        || options.username.is_some() && options.password.is_some()
        || options.client_cert.is_some() && options.client_key.is_some();
    if options.host.is_some() && has_credentials {
        return Ok(Selection::default());
    }
    let variable = environment.get("KUBECONFIG");
    let has_default = || variable.is_some() || environment.path(kubeconfig::DEFAULT).exists();
    let uses_config = options.kubeconfig.is_some()
        || options.context.is_some()
        || options.is_from_command_line && has_default();
    let Some(mut own) = in_cluster(environment).filter(|_| !uses_config) else {
        return kubeconfig::select(options.kubeconfig.as_ref(), options.context.as_deref(), environment);
    };
    let warning = "KUBECONFIG is set, but the Pod's own cluster is used, as in kubernetes.core. To use that file, set the option kubeconfig.";
    own.warnings.extend(variable.map(|_| warning.to_owned()));
    Ok(own)
}

/// Overrides the kubeconfig's settings with the individual options that are set.
fn override_with(selection: &mut Selection, options: &Connection, environment: &Environment) {
    let Selection { cluster, user, .. } = selection;
    let path = |option: &Option<String>| {
        option.as_ref().map(|path| environment.path(path).to_string_lossy().into_owned())
    };
    cluster.server = options.host.clone().or(cluster.server.take());
    cluster.proxy_url = options.proxy.clone().or(cluster.proxy_url.take());
    cluster.insecure_skip_tls_verify =
        options.validate_certs.map(|verify| !verify).or(cluster.insecure_skip_tls_verify);
    if options.ca_cert.is_some() {
        (cluster.certificate_authority, cluster.certificate_authority_data) = (path(&options.ca_cert), None);
    }
    if options.client_cert.is_some() {
        (user.client_certificate, user.client_certificate_data) = (path(&options.client_cert), None);
    }
    if options.client_key.is_some() {
        (user.client_key, user.client_key_data) = (path(&options.client_key), None);
    }
    if let Some(token) = &options.api_key {
        (user.token, user.token_file, user.exec, user.auth_provider) =
            (Some(token.as_str().into()), None, None, None);
    }
    // A token still takes precedence over the user name and password, wherever the token comes from.
    if let Some((name, password)) = options.username.clone().zip(options.password.clone()) {
        (user.username, user.password) = (Some(name), Some(password.into()));
    }
    user.impersonate = options.impersonate_user.clone().or(user.impersonate.take());
    if let Some(groups) = &options.impersonate_groups {
        user.impersonate_groups = Some(groups.clone());
    }
}

/// Loads PEM that a kubeconfig gives either as base64 `data` or as a `file`. `what` names it in errors.
pub fn pem(what: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    match (data.filter(|data| !data.is_empty()), file.filter(|file| !file.is_empty())) {
        (Some(data), _) => {
            let decoded = BASE64_STANDARD.decode(data.split_whitespace().collect::<String>());
            decoded.ok().with_context(|| format!("the {what} in the kubeconfig is not base64")).map(Some)
        }
        (None, Some(file)) if text::is_content(file) => {
            bail!("the {what} must be given as a path, not as its content")
        }
        (None, Some(file)) => {
            std::fs::read(file).with_context(|| format!("the {what} {file} cannot be read")).map(Some)
        }
        (None, None) => Ok(None),
    }
}

impl ConnectionSettings {
    pub fn new(options: &Connection, environment: &Environment, secrets: &Secrets) -> Result<Self> {
        let options = with_variables(options.clone(), environment);
        // Register the credentials for masking first, so that no later error shows them. That includes a client key
        // whose content was given in place of its path.
        let given = [&options.api_key, &options.password].into_iter().flatten();
        let misplaced = options.client_key.iter().filter(|path| text::is_content(path));
        given.chain(misplaced).for_each(|credential| secrets.learn_credential(credential));
        let mut selection = base(&options, environment)?;
        override_with(&mut selection, &options, environment);
        let Selection { cluster, user, .. } = &selection;
        if user.impersonate.is_none() && user.impersonate_groups.iter().flatten().next().is_some() {
            bail!("impersonate_groups needs impersonate_user");
        }
        let server = cluster.server.as_deref().context("the kubeconfig's cluster has no server")?;
        let scheme = if server.contains("://") { "" } else { "https://" };
        let server = Url::parse(&format!("{scheme}{server}")).context("the server's address is not a URL")?;
        let mut proxy = match cluster.proxy_url.as_deref().filter(|proxy| !proxy.is_empty()) {
            Some(proxy) => {
                // kubectl does not apply NO_PROXY to a kubeconfig's `proxy-url`, so we apply it only to the option.
                let inherited = options.proxy.as_ref().and_then(|_| environment.in_either_case("no_proxy"));
                Proxy::unless_excluded(proxy, &server, options.no_proxy.clone().or(inherited).as_deref())?
            }
            None => Proxy::from_environment(&server, environment, options.no_proxy.as_deref())?,
        };
        if let (Some(proxy), Some(given)) = (&mut proxy, &options.proxy_headers) {
            for (name, credentials) in [
                (header::PROXY_AUTHORIZATION, &given.proxy_basic_auth),
                (header::AUTHORIZATION, &given.basic_auth),
            ] {
                if let Some(credentials) = credentials {
                    secrets.learn_credential(credentials);
                    proxy.headers.insert(name, transport::basic_authorization(credentials)?);
                }
            }
            proxy.credentials.iter().for_each(|credentials| secrets.learn_credential(credentials));
            proxy.headers.insert(
                header::USER_AGENT,
                given.user_agent.as_deref().unwrap_or(transport::USER_AGENT).parse()?,
            );
        }
        let tls = Tls {
            roots: pem(
                "certificate authority",
                cluster.certificate_authority_data.as_deref(),
                cluster.certificate_authority.as_deref(),
            )?,
            server_name: cluster.tls_server_name.clone().filter(|name| !name.is_empty()),
            is_unverified: cluster.insecure_skip_tls_verify == Some(true),
            ..Tls::system(environment)
        };
        let headers =
            impersonation(&selection).context("a name to impersonate cannot be sent in a header")?;
        let wants_compression = cluster.disable_compression != Some(true) && !transport::is_loopback(&server);
        Ok(Self {
            server,
            selection,
            tls,
            proxy,
            headers,
            wants_compression,
            is_from_command_line: options.is_from_command_line,
            persists_tokens: options.persist_config,
            environment: environment.clone(),
        })
    }

    /// The key for the session cache. Settings with the same identity lead to the same server, and their credential
    /// plugin returns the same user.
    pub fn identity(&self) -> String {
        let Selection { cluster, user, .. } = &self.selection;
        let mut parts = serde_json::json!([cluster, user.exec, user.auth_provider, self.environment]);
        // kube keeps some of these in hash maps, whose order differs between processes.
        parts.sort_all_objects();
        parts.to_string()
    }

    pub fn default_namespace(&self) -> &str {
        self.selection.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or("default")
    }
}

fn impersonation(Selection { user, .. }: &Selection) -> Result<HeaderMap> {
    let mut wanted: Vec<(String, &String)> = Vec::new();
    wanted.extend(user.impersonate.iter().map(|name| ("user".into(), name)));
    wanted.extend(user.impersonate_uid.iter().map(|uid| ("uid".into(), uid)));
    wanted.extend(user.impersonate_groups.iter().flatten().map(|group| ("group".into(), group)));
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        wanted.extend(
            values
                .iter()
                .map(|value| (format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value)),
        );
    }
    let header = |(name, value): (String, &String)| {
        Ok((HeaderName::try_from(format!("impersonate-{name}"))?, value.parse()?))
    };
    wanted.into_iter().filter(|(_, value)| !value.is_empty()).map(header).collect()
}
