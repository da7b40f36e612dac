//! A `kube::Client` with the credentials that it was made with, and their renewal.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base::masking::Secrets;
use http::header;
use jiff::Timestamp;
use serde_json::Value;

use super::error::{ApiError, ErrorKind};
use super::request_log::RequestLog;
use super::service::Endpoint;
use crate::credentials;
use crate::credentials::Earlier;
use crate::credentials::settings::ConnectionSettings;
use crate::transport::{Network, Tls};

pub struct Session {
    pub client: kube::Client,
    /// The credentials that an exec plugin or OIDC provider issued, if any.
    pub issued: Option<Value>,
    /// When the credentials expire. It is `None` if they had already expired when they were issued, so that a wrong
    /// clock does not make us run the plugin for every request.
    expiry: Option<Timestamp>,
}

/// Everything that is needed to open a session.
pub struct Login<'a> {
    pub settings: ConnectionSettings,
    pub secrets: &'a Secrets,
    pub timeout: Duration,
    pub network: Arc<dyn Network>,
    pub log: RequestLog,
}

impl Login<'_> {
    async fn open(&self, earlier: Earlier<'_>) -> Result<Rc<Session>> {
        let settings = &self.settings;
        let credentials = credentials::obtain(settings, self.secrets, self.timeout, earlier).await?;
        let tls = Tls { identity: credentials.identity, ..settings.tls.clone() };
        let mut headers = settings.headers.clone();
        if let Some(authorization) = credentials.authorization {
            headers.insert(header::AUTHORIZATION, authorization);
        }
        let endpoint = Endpoint {
            server: settings.server.clone(),
            headers,
            transport: self.network.transport(&tls, settings.proxy.clone())?,
            log: self.log.clone(),
        };
        let expiry = credentials.issued.as_ref().and_then(credentials::expiry);
        Ok(Rc::new(Session {
            client: endpoint.into_client(settings.default_namespace()),
            issued: credentials.issued,
            expiry: expiry.filter(|expiry| *expiry > Timestamp::now()),
        }))
    }
}

/// Holds the current session, and replaces it when its credentials expire or are refused.
pub struct Sessions<'a> {
    pub login: Login<'a>,
    current: RefCell<Rc<Session>>,
    /// This lock is held during a renewal, so that many concurrent 401s run the credential plugin only once.
    renewal: tokio::sync::Mutex<()>,
}

impl<'a> Sessions<'a> {
    pub async fn start(login: Login<'a>, earlier: Earlier<'_>) -> Result<Self> {
        let current = RefCell::new(login.open(earlier).await?);
        Ok(Self { login, current, renewal: Default::default() })
    }

    /// Returns the current session, even if it has expired.
    pub fn latest(&self) -> Rc<Session> {
        self.current.borrow().clone()
    }

    pub async fn unexpired(&self) -> Result<Rc<Session>, ApiError> {
        let session = self.latest();
        if session.expiry.is_some_and(|expiry| expiry <= Timestamp::now()) {
            self.renew(&session).await?;
        }
        Ok(self.latest())
    }

    pub fn can_renew(&self) -> bool {
        credentials::can_refresh(&self.login.settings)
    }

    /// Opens a session with new credentials, unless another request has already replaced `refused`.
    pub async fn renew(&self, refused: &Rc<Session>) -> Result<(), ApiError> {
        let _one_at_a_time = self.renewal.lock().await;
        if Rc::ptr_eq(refused, &self.latest()) {
            let renewed = self.login.open(Earlier::Spent(refused.issued.as_ref())).await;
            let renewed =
                renewed.map_err(|error| ApiError::new(ErrorKind::Unauthorized, format!("{error:#}")))?;
            self.current.replace(renewed);
        }
        Ok(())
    }
}
