//! Reads and merges kubeconfigs. No error quotes their content.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::Value;

use crate::manifest::{pods::each_string, yaml};
use crate::request::Environment;
use crate::suggest::did_you_mean;
use crate::text::read_text;

const FILE_REFERENCES: [&str; 6] = [
    "clusters.cluster.certificate-authority",
    "users.user.client-certificate",
    "users.user.client-key",
    "users.user.tokenFile",
    "users.user.auth-provider.config.idp-certificate-authority",
    "users.user.exec.command",
];

/// What one context selects.
#[derive(Default)]
pub struct Selection {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
    /// The files that it came from.
    pub files: Vec<PathBuf>,
}

/// Whether this is a kubeconfig's text, and so must never be shown as a path.
pub fn is_content(text: &str) -> bool {
    text.contains('\n') || text.starts_with('{')
}

/// The `kubeconfig` option as a list of single paths and mappings.
pub fn parts(option: &Value) -> Vec<Value> {
    match option {
        Value::Array(items) => items.iter().flat_map(parts).collect(),
        Value::String(paths) if !is_content(paths) => {
            paths.split(':').filter(|path| !path.is_empty()).map(Value::from).collect()
        }
        other => vec![other.clone()],
    }
}

/// Parses one kubeconfig, anchoring its relative paths at the folder of `path`.
pub fn parse(text: &str, path: &Path) -> Result<Value> {
    let stream = yaml::read(text)
        .map_err(|error| anyhow!("the kubeconfig {} is not YAML: {error}", path.display()))?;
    let mut config = stream.documents.into_iter().next().unwrap_or_else(|| serde_json::json!({}));
    for field in FILE_REFERENCES {
        each_string(&mut config, field, &mut |file| {
            let is_on_the_path = field.ends_with("command") && !file.contains('/');
            if let Some(folder) = path.parent().filter(|_| !is_on_the_path && !file.is_empty()) {
                *file = folder.join(&*file).to_string_lossy().into_owned();
            }
        });
    }
    Ok(config)
}

pub fn select(option: Option<&Value>, context: Option<&str>, environment: &Environment) -> Result<Selection> {
    let default = || environment.get("KUBECONFIG").unwrap_or_else(|| "~/.kube/config".into()).into();
    let (mut merged, mut files, mut missing) = (None, Vec::new(), Vec::new());
    for part in parts(&option.cloned().unwrap_or_else(default)) {
        let (name, config) = match part {
            Value::String(text) if is_content(&text) => ("option".into(), parse(&text, Path::new("option"))?),
            Value::String(path) => {
                let path = environment.path(&path);
                let name = path.display().to_string();
                if path.try_exists().is_ok_and(|exists| !exists) {
                    missing.push(name);
                    continue;
                }
                let text =
                    read_text(&path).with_context(|| format!("the kubeconfig {name} cannot be read"))?;
                files.push(path.clone());
                (name, parse(&text, &std::path::absolute(path)?)?)
            }
            mapping => ("option".into(), mapping),
        };
        let config: Kubeconfig = serde_path_to_error::deserialize(config).map_err(|error| {
            anyhow!(
                "the kubeconfig {name} is not valid: a field is missing or has the wrong type at '{}'",
                error.path()
            )
        })?;
        merged = Some(merged.unwrap_or_else(Kubeconfig::default).merge(config)?);
    }
    let Some(config) = merged else {
        bail!(
            "no kubeconfig was found at {}. Set the option kubeconfig, or host with credentials",
            missing.join(", ")
        );
    };
    let names = || config.contexts.iter().map(|context| context.name.as_str());
    let name = context.or(config.current_context.as_deref()).filter(|name| !name.is_empty());
    let name = name.context("the kubeconfig has no current context. Set the option context")?;
    let Some(context) =
        config.contexts.iter().find(|context| context.name == name).and_then(|named| named.context.clone())
    else {
        bail!(
            "the kubeconfig has no context '{name}'.{} It has: {}",
            did_you_mean(name, names()),
            names().collect::<Vec<_>>().join(", ")
        );
    };
    let cluster = config
        .clusters
        .iter()
        .find(|cluster| cluster.name == context.cluster)
        .and_then(|named| named.cluster.clone());
    let cluster = cluster.with_context(|| format!("the kubeconfig has no cluster '{}'", context.cluster))?;
    let user = match context.user.filter(|user| !user.is_empty()) {
        Some(user) => {
            let named = config.auth_infos.iter().find(|named| named.name == user);
            named.with_context(|| format!("the kubeconfig has no user '{user}'"))?.auth_info.clone()
        }
        None => None,
    };
    Ok(Selection { cluster, user: user.unwrap_or_default(), namespace: context.namespace, files })
}
