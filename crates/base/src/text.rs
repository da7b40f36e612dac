//! Reads text files, in UTF-8 or UTF-16 and with or without a byte order mark.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

use crate::limits;

pub const STANDARD_INPUT: &str = "/dev/stdin";

pub fn read_bounded(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limits::TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limits::TEXT_BYTES {
        bail!("it is larger than the limit of 256 MiB");
    }
    Ok(bytes)
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    // /dev/stdin cannot be opened by its path if standard input is a socket.
    if path == STANDARD_INPUT {
        read_bounded(std::io::stdin())
    } else {
        read_bounded(std::fs::File::open(path)?)
    }
}

pub fn is_vault(bytes: &[u8]) -> bool {
    bytes.starts_with(b"$ANSIBLE_VAULT;")
}

pub fn is_vault_file(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && std::fs::File::open(path).and_then(|file| file.take(32).read_to_end(&mut start)).is_ok()
        && is_vault(&start)
}

/// Whether a string that should be a path looks like a file's content instead, such as a key in PEM or base64.
pub fn is_content(path: &str) -> bool {
    let looks_random = |word: &str| {
        // Base64 switches between upper case, lower case and digits very often. File names seldom do.
        let class = |byte: &u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
        let changes = word.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count();
        word.len() >= 60 && changes * 3 > word.len()
    };
    let mut words = path.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    path.trim().contains('\n')
        || path.contains("-----BEGIN")
        || words.any(looks_random) && !Path::new(path).exists()
}

/// Returns the path to show in a message, or a placeholder if it looks like content, which may be a secret.
pub fn shown_path(path: &str) -> &str {
    if is_content(path) { "(not shown: it looks like content, where a path is needed)" } else { path }
}

/// Reads a text file that Ansible does not decrypt for us. A Vault file is an error.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_file(path)?;
    if is_vault(&bytes) {
        bail!("it is a Vault file, which cannot be decrypted here");
    }
    decode(bytes)
}

/// Decodes UTF-8, or UTF-16 if the bytes start with its byte order mark.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    let (text, encoding, is_broken) = encoding_rs::UTF_8.decode(&bytes);
    if is_broken {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        bail!("line {line} is not valid {}. Save the file as UTF-8", encoding.name());
    }
    if text.contains('\0') {
        bail!(
            "it holds NUL bytes, as binary files and UTF-16 without a byte order mark do. Save it as UTF-8"
        );
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn keys_are_told_from_paths() {
        let key =
            openssl::pkey::PKey::private_key_from_raw_bytes(&[0x5a; 32], openssl::pkey::Id::ED25519).unwrap();
        let (pem, der) = (key.private_key_to_pem_pkcs8().unwrap(), key.private_key_to_der().unwrap());
        let config = BASE64_STANDARD
            .encode("apiVersion: v1\nkind: Config\nusers:\n- name: admin\n  user:\n    token: abc\n");
        for content in [
            String::from_utf8(pem.clone()).unwrap(),
            BASE64_STANDARD.encode(pem),
            BASE64_STANDARD.encode(der),
            config,
        ] {
            assert!(is_content(&content), "{content}");
        }
        for path in
            ["client.key", "/home/Alice/Projects/Platform2024/Clusters/ProductionEast/certificates/AdminKey"]
        {
            assert!(!is_content(path), "{path}");
        }
    }
}
