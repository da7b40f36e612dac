//! Utilities that all parts of k8s_template share: input limits, text files, YAML, masking of secrets, and shutdown.
//!
//! This crate knows nothing about Kubernetes or Jinja.

pub mod atomic_file;
pub mod backoff;
pub mod coerce;
pub mod environment;
pub mod json;
pub mod limits;
pub mod masking;
pub mod random;
pub mod shutdown;
pub mod suggest;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod yaml;
