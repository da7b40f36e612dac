//! TLS with OpenSSL, set up to accept what kubectl accepts: X.509 v1 certificates, and any certificate as a trust
//! anchor.

use std::path::PathBuf;

use anyhow::{Context, Result};
use base::environment::Environment;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslMode, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};

#[derive(Clone, Default)]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    pub roots: Option<Vec<u8>>,
    pub system_roots: Option<PathBuf>,
    /// Folders with more trusted certificates, separated by `:` as in `SSL_CERT_DIR`.
    pub root_folders: Option<String>,
    /// The client's certificate chain and private key, both in PEM.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
    /// The name to expect in the server's certificate, if it is not the URL's host.
    pub server_name: Option<String>,
    pub is_unverified: bool,
}

impl Tls {
    pub fn system(environment: &Environment) -> Self {
        Self {
            system_roots: environment.get("SSL_CERT_FILE").map(PathBuf::from),
            root_folders: environment.get("SSL_CERT_DIR"),
            ..Self::default()
        }
    }

    fn bundle(&self) -> Option<PathBuf> {
        self.system_roots.clone().or_else(|| openssl_probe::probe().cert_file)
    }

    /// Lists the files in `root_folders`. Like Go, we accept any file name, whereas OpenSSL reads only hashed names.
    fn loose_roots(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.root_folders.iter().flat_map(std::env::split_paths);
        folders.flat_map(std::fs::read_dir).flatten().flatten().map(|file| file.path())
    }

    pub fn context(&self) -> Result<SslContext> {
        // We avoid `SslConnector`, which always parses the system's roots. That takes longer than most tasks do.
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        context.set_mode(
            SslMode::AUTO_RETRY | SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE,
        );
        // Level 1 allows 1024-bit RSA keys, which Go accepts too.
        context.set_security_level(1);
        context.set_verify(if self.is_unverified { SslVerifyMode::NONE } else { SslVerifyMode::PEER });
        context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
        match &self.roots {
            _ if self.is_unverified => {}
            Some(pem) => {
                for root in certificates(pem).context("the certificate authority is not a PEM certificate")? {
                    context.cert_store_mut().add_cert(root)?;
                }
            }
            None => {
                if let Some(file) = self.bundle() {
                    context
                        .set_ca_file(&file)
                        .ok()
                        .with_context(|| format!("{} holds no certificates", file.display()))?;
                }
                for root in
                    self.loose_roots().filter_map(|file| certificates(&std::fs::read(file).ok()?)).flatten()
                {
                    context.cert_store_mut().add_cert(root)?;
                }
            }
        }
        if let Some((chain, key)) = &self.identity {
            let mut chain =
                certificates(chain).context("the client certificate is not a PEM certificate")?.into_iter();
            chain.next().map_or(Ok(()), |leaf| context.set_certificate(&leaf))?;
            chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer))?;
            // An empty passphrase keeps OpenSSL from asking for one on the terminal.
            let key = PKey::private_key_from_pem_passphrase(key, b"")
                .ok()
                .context("the client key is not an unencrypted PEM key")?;
            let fits = context.set_private_key(&key).and_then(|()| context.check_private_key());
            fits.ok().context("the client key does not belong to the client certificate")?;
        }
        Ok(context.build())
    }
}

/// Has OpenSSL fill its tables of algorithms. That is a sixth of a small task, and can be done while templates render.
pub fn warm_up() {
    let _ = SslContext::builder(SslMethod::tls_client());
}

/// Like Go, it passes over a block that cannot be parsed.
fn certificates(pem: &[u8]) -> Option<Vec<X509>> {
    const BEGIN: &str = "-----BEGIN ";
    let text = String::from_utf8_lossy(pem);
    let blocks = text
        .split(BEGIN)
        .skip(1)
        .filter_map(|block| X509::from_pem(format!("{BEGIN}{block}").as_bytes()).ok());
    Some(Vec::from_iter(blocks)).filter(|certificates| !certificates.is_empty())
}

/// A session that accepts only a certificate for `name`.
pub fn session(context: &SslContext, name: &str) -> Result<Ssl> {
    // A certificate never has the final dot of a fully qualified name.
    let (mut ssl, name) = (Ssl::new(context)?, name.trim_end_matches('.'));
    ssl.param_mut().set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
    match name.parse() {
        Ok(address) => ssl.param_mut().set_ip(address)?,
        Err(_) => ssl.set_hostname(name).and_then(|()| ssl.param_mut().set_host(name))?,
    }
    Ok(ssl)
}
