//! What every part of k8s_template needs: limits, text, YAML, masking and the end of the process.
//!
//! It knows neither Kubernetes nor Jinja.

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
