//! All Kubernetes I/O: connection settings, credentials, discovery, requests and their retries.
//!
//! It knows nothing of requests, plans or reports.

mod aggregated;
mod attempt;
pub mod batch;
mod cache;
mod client;
mod collection;
mod connection;
mod credentials;
mod discovery;
mod error;
#[cfg(test)]
pub mod fake;
pub mod kubeconfig;
mod oidc;
mod operator;
mod read;
mod request_log;
mod resource_type;
mod retry;
mod sealed;
mod service;
mod session;
mod settings;
mod subresources;
#[cfg(test)]
mod tests;
mod watch;
mod write;

pub use cache::{CacheEntry, SessionCache};
pub use client::{Access, Cluster};
pub use collection::{Collection, Selectors};
pub use connection::Connection;
pub use discovery::{Lookup, api_path};
pub use error::{ApiError, WriteState};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
pub use read::PAGE_SIZE;
pub use resource_type::ResourceType;
pub use watch::{ObjectEvent, Watch};
pub use write::{NO_VERSION, Stored, Validation, Verb, WriteRequest, Writer};
