//! All Kubernetes I/O: connection settings, credentials, discovery, requests and their retries.
//!
//! It knows nothing of requests, plans or reports.

mod aggregated;
pub mod batch;
mod client;
mod connection;
mod credentials;
mod discovery;
mod entries;
mod error;
pub mod kubeconfig;
mod memory;
mod oidc;
mod operator;
mod read;
mod resource_type;
mod sealed;
mod settings;
mod watch;
mod write;

pub use client::{Access, Cluster};
pub use connection::Connection;
pub use discovery::{Lookup, api_path};
pub use error::{ApiError, WriteState};
pub use memory::{Memento, Memory};
pub use read::Collection;
pub use resource_type::ResourceType;
pub use watch::{Change, Watch};
pub use write::{DeleteOptions, NO_VERSION, Preconditions, Stored, Validation, Verb, WriteRequest, Writer};
