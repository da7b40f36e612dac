//! The option `chart`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use cluster::transport;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

/// Helm's limit on the length of a release name.
const LONGEST_RELEASE: usize = 53;

// This does not derive `Debug`, because the values may hold passwords.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chart {
    #[serde(rename = "ref")]
    pub reference: String,
    pub repo_url: Option<String>,
    pub version: Option<String>,
    pub release: Option<String>,
    pub values_files: Vec<String>,
    pub values: Value,
    pub take_over: bool,
    pub username: Option<String>,
    pub password: Option<String>,
    pub dependency_update: bool,
    pub hooks: bool,
    pub ca_cert: Option<String>,
    pub plain_http: bool,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Only the module `helm` sets this.
    #[serde(default)]
    pub like_helm: LikeHelm,
}

/// Where the module `helm` follows the program, and the option `chart` does not.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LikeHelm {
    pub continues_any_release: bool,
    /// The values of the latest record lie beneath the task's.
    pub reuses_values: bool,
    pub skips_crds: bool,
    pub program: Option<PathBuf>,
    pub skips_tls_verify: bool,
    pub flags_for_rendering: Vec<String>,
}

impl Chart {
    /// Normalizes and validates the option. An empty string counts as not set, as it does for the other options.
    pub fn settle(&mut self) -> Result<()> {
        let Self { repo_url, version, release, ca_cert, kube_version, username, password, .. } = self;
        for option in [repo_url, version, release, ca_cert, kube_version, username, password] {
            option.take_if(|text| text.is_empty());
        }
        if self.reference.is_empty() {
            bail!(
                "The option 'chart.ref' is missing or empty. Name a folder, an archive, an OCI reference or a chart."
            );
        }
        self.take_login_from_url();
        if self.username.is_some() != self.password.is_some() {
            bail!("The options 'chart.username' and 'chart.password' need each other.");
        }
        self.release_name().map(drop)
    }

    /// Moves a user and password out of the URL, which would otherwise show them in helm's arguments.
    fn take_login_from_url(&mut self) {
        let address = self.repo_url.as_mut().unwrap_or(&mut self.reference);
        let Ok(mut url) = Url::parse(address) else { return };
        let Some(login) = transport::credentials_in(&url) else { return };
        let (username, password) = login.split_once(':').unwrap_or((&login, ""));
        if url.set_username("").and(url.set_password(None)).is_ok() {
            *address = url.into();
            self.username.get_or_insert(username.into());
            self.password.get_or_insert(password.into());
        }
    }

    pub fn login(&self) -> Option<(&str, &str)> {
        self.username.as_deref().zip(self.password.as_deref())
    }

    /// The name of the release: `release`, or else a name derived from `ref`. The name is stored in clusters, so the
    /// way it is derived must never change.
    pub fn release_name(&self) -> Result<&str> {
        let name = self.release.as_deref().unwrap_or_else(|| last_part(&self.reference));
        let is_label = |part: &str| {
            part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
                && !part.is_empty()
                && part.trim_matches('-') == part
        };
        if name.len() > LONGEST_RELEASE || !name.split('.').all(is_label) {
            bail!(
                "'{name}' cannot name a release. Set chart.release to at most {LONGEST_RELEASE} lower-case letters, \
                 digits, '-' and '.'."
            );
        }
        Ok(name)
    }
}

/// The chart's name in `reference`. The version is left out, so that an upgrade keeps the same release name.
fn last_part(reference: &str) -> &str {
    let path = reference.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let file = path.rsplit('/').next().unwrap_or_default().split([':', '@']).next().unwrap_or_default();
    let stem = file.trim_end_matches(".tgz").trim_end_matches(".tar.gz");
    let starts_version = |(at, _): &(usize, &str)| {
        let major = stem[at + 1..].trim_start_matches('v').split_once('.');
        major.is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    stem.match_indices('-').find(starts_version).map_or(stem, |(at, _)| &stem[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_release_has_no_version() {
        for (reference, expected) in [
            ("charts/redis/", "redis"),
            ("files/kube-2-way-1.2.3-rc.1.tgz", "kube-2-way"),
            ("https://u:p@r.test/cert-manager-v1.15.0.tgz?token=a/b", "cert-manager"),
            ("oci://r.test:5000/charts/redis:20.1.0", "redis"),
            ("oci://r.test/redis@sha256:ab", "redis"),
            ("bitnami/redis", "redis"),
        ] {
            assert_eq!(last_part(reference), expected);
        }
    }
}
