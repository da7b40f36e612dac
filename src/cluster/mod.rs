//! All Kubernetes I/O: connection settings, credentials, discovery, requests and their retries.

mod client;
mod credentials;
mod discovery;
mod error;
pub mod kubeconfig;
mod oidc;
mod settings;
mod verbs;
mod watch;

pub use client::{Cluster, Reply};
pub use discovery::{Lookup, ResourceType};
pub use error::{ApiError, Fate};
pub use verbs::{Collection, Write, WriteOptions};
pub use watch::{Change, Watch};
