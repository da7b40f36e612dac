//! Encrypts the output of a remote command, because Ansible prints that output at `-vvv`.

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use serde::Serialize;
use serde::de::DeserializeOwned;

const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

pub type Key = [u8; 32];

pub fn seal(content: &impl Serialize, key: &Key) -> Option<String> {
    let (mut nonce, mut tag) = ([0; NONCE_BYTES], [0; TAG_BYTES]);
    getrandom::fill(&mut nonce).ok()?;
    let plain = serde_json::to_vec(content).ok()?;
    let secret = encrypt_aead(Cipher::aes_256_gcm(), key, Some(&nonce), &[], &plain, &mut tag).ok()?;
    Some(BASE64_STANDARD.encode([&nonce[..], &tag, &secret].concat()))
}

pub fn unseal<T: DeserializeOwned>(sealed: &str, key: &Key) -> Option<T> {
    let bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (nonce, rest) = bytes.split_at_checked(NONCE_BYTES)?;
    let (tag, secret) = rest.split_at_checked(TAG_BYTES)?;
    let plain = decrypt_aead(Cipher::aes_256_gcm(), key, Some(nonce), &[], secret, tag).ok()?;
    serde_json::from_value(base::json::parse(&plain).ok()?).ok()
}
