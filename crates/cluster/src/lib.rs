//! All Kubernetes I/O: connection settings, credentials, discovery, requests and their retries.
//!
//! It knows nothing of requests, plans or reports.

pub mod batch;
mod cache;
mod client;
mod collection;
mod credentials;
mod discovery;
#[cfg(any(test, feature = "testing"))]
pub mod fake;
pub mod object;
mod operator;
mod read;
mod sealed;
mod subresources;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod transport;
mod watch;
mod write;

pub use cache::{CacheEntry, SessionCache};
pub use client::error::{ApiError, WriteState};
pub use client::{Access, Cluster};
pub use collection::{Collection, Selectors};
pub use credentials::connection::Connection;
pub use credentials::kubeconfig;
pub use discovery::resource_type::ResourceType;
pub use discovery::{Lookup, api_path};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
pub use read::PAGE_SIZE;
pub use watch::{ObjectEvent, Watch};
pub use write::{NO_VERSION, Stored, Validation, Verb, WriteRequest, Writer};
