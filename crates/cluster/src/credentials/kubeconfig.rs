//! Reads and merges kubeconfigs. No error quotes their content.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use base::environment::Environment;
use base::suggest::did_you_mean;
use base::text::read_text;
use base::{text, yaml};
use kube::config::{AuthInfo, Cluster};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::object::Object;
use crate::object::kinds::pods::each_string;

const FILE_REFERENCES: [&str; 6] = [
    "clusters.cluster.certificate-authority",
    "users.user.client-certificate",
    "users.user.client-key",
    "users.user.tokenFile",
    "users.user.auth-provider.config.idp-certificate-authority",
    "users.user.exec.command",
];

pub const DEFAULT: &str = "~/.kube/config";

/// The cluster, user and namespace that one kubeconfig context selects.
#[derive(Default)]
pub struct Selection {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub user_name: String,
    pub namespace: Option<String>,
    /// The kubeconfig files that were read.
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Whether `text` is the content of a kubeconfig rather than a path. Content must never be shown in a message.
pub fn is_content(text: &str) -> bool {
    text.contains('\n') || text.starts_with('{')
}

/// Splits the `kubeconfig` option into single kubeconfigs: paths, inline text and mappings.
pub fn parts(option: &Value) -> Vec<Value> {
    match option {
        Value::Array(items) => items.iter().flat_map(parts).collect(),
        Value::String(paths) if !is_content(paths) => {
            paths.split(':').filter(|path| !path.is_empty()).map(Value::from).collect()
        }
        other => vec![other.clone()],
    }
}

/// Parses one kubeconfig, and resolves its relative paths against the folder of `path`.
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

/// Several kubeconfigs, each with its name for messages. The first to define an entry wins, as in kubectl.
struct Merged(Vec<(String, Value)>);

impl Merged {
    fn entries(&self, what: &str) -> impl Iterator<Item = (&String, &Value)> {
        let list = format!("/{what}s");
        self.0
            .iter()
            .flat_map(move |(file, config)| config.items(&list).iter().map(move |entry| (file, entry)))
    }

    /// Deserializes the context, cluster or user with this name. Other entries are not checked, so that an invalid
    /// entry for another cluster does no harm.
    fn entry<T: DeserializeOwned>(&self, what: &str, name: &str) -> Result<T> {
        let Some((file, entry)) = self.entries(what).find(|(_, entry)| entry["name"] == name) else {
            let names: Vec<&str> = self.entries(what).map(|(_, entry)| entry.text("/name")).collect();
            let hint = did_you_mean(name, names.iter().copied());
            bail!("the kubeconfig has no {what} '{name}'.{hint} It has: {}", names.join(", "));
        };
        let mut content = if entry[what].is_null() { json!({}) } else { entry[what].clone() };
        drop_unset(&mut content);
        // kubectl accepts an extension without content, and kube's type does not.
        if let Some(Value::Array(extensions)) = content.get_mut("extensions") {
            extensions.retain(|named| !named["extension"].is_null());
        }
        serde_path_to_error::deserialize(content).map_err(|error| {
            let field = error.path();
            anyhow!("the kubeconfig {file} is not valid: in the {what} '{name}', '{field}' is incomplete or has the wrong type")
        })
    }
}

/// Removes nulls and empty strings, which kubectl treats as "not set".
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, child| !child.is_null() && child != "");
            map.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_unset);
        }
        _ => {}
    }
}

/// Loads the kubeconfigs in `option`. It also returns the files that were read, and those that do not exist.
fn load(option: &Value, environment: &Environment) -> Result<(Merged, Vec<PathBuf>, Vec<String>)> {
    let (mut configs, mut files, mut missing) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts(option) {
        let (name, config) = match part {
            Value::String(text) if is_content(&text) => ("option".into(), parse(&text, Path::new("option"))?),
            Value::String(path) => {
                let path = environment.path(&path);
                let name = path.display().to_string();
                if path.try_exists().is_ok_and(|exists| !exists) {
                    missing.push(text::shown_path(&name).to_owned());
                    continue;
                }
                let text = read_text(&path)
                    .with_context(|| format!("the kubeconfig {} cannot be read", text::shown_path(&name)))?;
                files.push(path.clone());
                (name, parse(&text, &std::path::absolute(path)?)?)
            }
            mapping => ("option".into(), mapping),
        };
        let is_list = |key: &&str| matches!(config[key], Value::Null | Value::Array(_));
        if !config.is_object() || !["clusters", "contexts", "users"].iter().all(is_list) {
            bail!(
                "the kubeconfig {name} is not valid: it must be a mapping with lists of clusters, contexts and users"
            );
        }
        configs.push((name, config));
    }
    if configs.is_empty() {
        let missing = missing.join(", ");
        bail!("no kubeconfig was found at {missing}. Set the option kubeconfig, or host with credentials");
    }
    Ok((Merged(configs), files, missing))
}

pub fn select(option: Option<&Value>, context: Option<&str>, environment: &Environment) -> Result<Selection> {
    let default = || environment.get("KUBECONFIG").unwrap_or_else(|| DEFAULT.into()).into();
    let (merged, files, missing) = load(&option.cloned().unwrap_or_else(default), environment)?;
    let mut current =
        merged.0.iter().map(|(_, config)| config.text("/current-context")).filter(|name| !name.is_empty());
    let name = context
        .or_else(|| current.next())
        .context("the kubeconfig has no current context. Set the option context")?;
    let disagreement = current.next_back().filter(|last| context.is_none() && *last != name).map(|last| {
        format!(
            "The kubeconfigs name different current contexts. This is '{name}', as for kubectl, where \
             kubernetes.core would take '{last}'. Set the option context."
        )
    });
    let missing = missing.iter().filter(|_| option.is_some());
    let missing = missing.map(|file| format!("The kubeconfig {file} does not exist, and is skipped."));
    let context: Value = merged.entry("context", name)?;
    // A missing user is only a warning, because the module's options may supply the credentials.
    let user_name = context.text("/user");
    let user = Some(user_name).filter(|name| merged.entries("user").any(|(_, entry)| entry["name"] == *name));
    let no_user = (user.is_none() && !user_name.is_empty())
        .then(|| format!("The kubeconfig has no user '{user_name}'."));
    Ok(Selection {
        cluster: merged.entry("cluster", context.text("/cluster"))?,
        user: user.map(|user| merged.entry("user", user)).transpose()?.unwrap_or_default(),
        user_name: user_name.to_owned(),
        namespace: context["namespace"].as_str().map(str::to_owned),
        files,
        warnings: missing.chain(disagreement).chain(no_user).collect(),
    })
}
