//! The modules that stand in for kubernetes.core's Helm modules. As there, helm and all files are on the task's host.

mod release;
mod repository;
mod template;
mod values;

pub use release::{HelmModule, UNSUPPORTED};
pub use repository::RepositoryModule;
pub use template::HelmTemplateModule;
