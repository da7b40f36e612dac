//! [`Cluster`], the handle through which one task reads one cluster, and the retrying client behind it.

pub mod attempt;
pub mod error;
pub mod request_log;
pub mod retry;
pub mod service;
pub mod session;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use attempt::Reply;
use base::environment::Environment;
use base::masking::Secrets;
use error::ApiError;
use http::Request;
use request_log::RequestLog;
use retry::{Retry, RetryingClient};
use serde_json::Value;
use session::{Login, Sessions};

use crate::cache::{CacheEntry, Cached, SessionCache, Slot};
use crate::credentials::Earlier;
use crate::credentials::settings::ConnectionSettings;
use crate::discovery::Catalog;
use crate::object::Live;
use crate::object::kinds::secret_values;
use crate::transport::Network;
use crate::{Connection, operator};

/// A handle for reads, watches and dry runs. It cannot change the cluster: that takes a [`super::Writer`].
pub struct Cluster<'a> {
    pub(crate) client: RetryingClient<'a>,
    pub(crate) catalog: Catalog,
    slot: Option<Slot>,
    /// When we run in an operator, the uid of the custom resource that should own the objects we create.
    pub(crate) owner: Option<String>,
    /// Whether a proxy has answered any read from its cache.
    pub(crate) is_behind_a_cache: Cell<bool>,
    /// How the first request to come to an end has ended. It is an error if the server cannot be used at all.
    first_contact: OnceCell<Result<(), ApiError>>,
}

/// Everything that is needed to connect to a cluster.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub connection: &'a Connection,
    pub environment: &'a Environment,
    pub cache: Option<&'a SessionCache>,
    pub network: &'a Arc<dyn Network>,
}

/// Where connection options lead, as far as that is known without a request.
pub struct Destination {
    /// The server's address, and the proxy's if there is one.
    pub route: String,
    /// All settings that decide which cluster answers. It may hold credentials.
    pub settings: String,
    pub default_namespace: String,
}

/// The settings of a connection that are no credentials.
pub struct PublicSettings {
    pub server: String,
    pub proxy: Option<String>,
    pub ca_file: Option<String>,
    pub certificate_file: Option<String>,
    pub is_verified: bool,
}

impl Access<'_> {
    pub fn destination(self, secrets: &Secrets) -> anyhow::Result<Destination> {
        let settings = ConnectionSettings::new(self.connection, self.environment, secrets)?;
        let proxy = settings.proxy.as_ref().map(|proxy| proxy.uri.to_string()).unwrap_or_default();
        Ok(Destination {
            route: format!("{} {proxy}", settings.server),
            settings: settings.identity(),
            default_namespace: settings.default_namespace().to_owned(),
        })
    }
}

impl<'a> Cluster<'a> {
    /// Gathers settings and credentials. Nothing is sent to the API server yet.
    pub async fn connect(access: Access<'_>, secrets: &'a Secrets) -> anyhow::Result<Self> {
        let Access { connection, environment, cache, network } = access;
        let settings = ConnectionSettings::new(connection, environment, secrets)?;
        let slot = cache.map(|cache| cache.slot(&settings.identity()));
        let known = slot.as_ref().map(|slot| slot.known.clone()).unwrap_or_default();
        let owner = settings.selection.user.username.as_deref().and_then(operator::owner_in);
        let login = Login {
            settings,
            secrets,
            timeout: Duration::from_secs(connection.request_timeout),
            network: network.clone(),
            log: RequestLog::open(environment)?,
        };
        let earlier = known.issued.as_ref().map_or(Earlier::None, Earlier::Issued);
        Ok(Self {
            client: RetryingClient::new(Sessions::start(login, earlier).await?),
            catalog: Catalog::remembering(known.kinds),
            slot,
            owner,
            is_behind_a_cache: Cell::new(false),
            first_contact: OnceCell::new(),
        })
    }

    fn login(&self) -> &Login<'a> {
        &self.client.sessions.login
    }

    /// The discovered kinds and issued credentials, for the next item of the task's loop. Returns `None` if there is no
    /// cache or nothing new.
    pub fn cache_entry(&self) -> Option<CacheEntry> {
        let issued = self.client.sessions.latest().issued.clone();
        self.slot.as_ref()?.seal(&Cached { kinds: self.catalog.to_remember(), issued })
    }

    /// Wraps an object from the server in a [`Live`], and registers its Secret values for masking before any message
    /// can quote them.
    pub fn received(&self, object: Value) -> Rc<Live> {
        let live = Live::new(object);
        self.learn_secrets(&live.object);
        Rc::new(live)
    }

    /// Registers the Secret values in `object`, so that later output masks them.
    pub fn learn_secrets(&self, object: &Value) {
        secret_values::learn(self.login().secrets, object);
    }

    pub fn default_namespace(&self) -> &str {
        self.login().settings.default_namespace()
    }

    /// The option `request_timeout`.
    pub fn timeout(&self) -> Duration {
        self.login().timeout
    }

    /// Warnings about the kubeconfig.
    pub fn warnings(&self) -> &[String] {
        &self.login().settings.selection.warnings
    }

    /// Fails if the server has never been usable. That is no fault of the object that happened to be read first.
    pub fn check_contact(&self) -> Result<(), ApiError> {
        self.first_contact.get().cloned().unwrap_or(Ok(()))
    }

    pub fn server(&self) -> String {
        self.client.server()
    }

    pub fn public_settings(&self) -> PublicSettings {
        let ConnectionSettings { selection, proxy, tls, .. } = &self.login().settings;
        PublicSettings {
            server: self.server(),
            proxy: proxy.as_ref().map(|proxy| proxy.uri.to_string()),
            ca_file: selection.cluster.certificate_authority.clone(),
            certificate_file: selection.user.client_certificate.clone(),
            is_verified: !tls.is_unverified,
        }
    }

    pub(crate) async fn call(&self, request: Request<Vec<u8>>, retry: Retry) -> Result<Reply, ApiError> {
        self.check_contact()?;
        let is_plain_read = retry == Retry::Freely && request.method() == "GET";
        let result = self.client.call(request, retry).await;
        let is_unusable = |error: &&ApiError| is_plain_read && error.is_about_the_connection();
        self.first_contact
            .get_or_init(|| result.as_ref().err().filter(is_unusable).cloned().map_or(Ok(()), Err));
        match &result {
            Ok(reply) if reply.is_cached => self.is_behind_a_cache.set(true),
            // A 404 that names no object means that the whole kind is gone.
            Err(error) if error.is_not_found() && error.is_about("") => self.catalog.distrust_cache(),
            _ => {}
        }
        result
    }

    /// Reads a path that is not an object's, such as `/version`.
    pub(crate) async fn get_path(&self, path: &str, retry: Retry) -> Result<Reply, ApiError> {
        self.call(Request::get(path).body(Vec::new()).map_err(ApiError::malformed)?, retry).await
    }
}
