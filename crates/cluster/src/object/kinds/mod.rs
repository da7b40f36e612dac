//! Logic that is specific to some kinds: Pods, ConfigMaps, Secrets and OpenShift Projects.

pub mod generated;
pub mod pods;
pub mod project;
pub mod references;
pub mod repeated;
pub mod secret;
pub mod secret_values;
pub mod suspects;
