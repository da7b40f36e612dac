//! Everything that talks to a Kubernetes cluster, and what we know about Kubernetes objects.
//!
//! - `object/` is pure logic about objects, such as identity, field ownership, comparison and readiness.
//! - `transport/` is HTTP, TLS and proxies.
//! - `client/` is a `kube::Client` over our own tower service, with retries.
//! - `credentials/` works out where to connect, and as whom.
//! - `discovery/` finds out which kinds the server serves.
//! - `read.rs`, `watch.rs`, `write.rs`, `patch.rs`, `log.rs` and `exec.rs` are the operations on [`Cluster`] and [`Writer`].
//! - `fake/` is an in-memory API server for tests.
//!
//! This crate knows nothing about a module's plans or reports.

pub mod batch;
mod cache;
mod client;
mod collection;
mod credentials;
mod discovery;
mod exec;
#[cfg(any(test, feature = "testing"))]
pub mod fake;
mod log;
pub mod object;
mod operator;
mod patch;
mod read;
mod rights;
mod sealed;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod transport;
mod watch;
mod write;

pub use cache::{CacheEntry, SessionCache};
pub use client::error::{ApiError, WriteState};
pub use client::{Access, Cluster, Destination, PublicSettings};
pub use collection::{Collection, Selectors};
pub use credentials::connection::Connection;
pub use credentials::kubeconfig;
pub use discovery::aggregated::keep_versions;
pub use discovery::resource_type::ResourceType;
pub use discovery::survey::ServedVersion;
pub use discovery::{Lookup, api_path};
pub use exec::{Container, ExecError, Process};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
pub use kube::api::LogParams;
pub use patch::PatchRequest;
pub use read::PAGE_SIZE;
pub use watch::{ObjectEvent, Watch};
pub use write::{NO_VERSION, Stored, Validation, Verb, WriteRequest, Writer};
