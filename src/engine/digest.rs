//! The short digest that names are made of. Clusters remember such names, so it must never change.

/// Returns 16 hexadecimal digits.
pub fn digest(text: &str) -> String {
    hex::encode(&openssl::sha::sha256(text.as_bytes())[..8])
}
