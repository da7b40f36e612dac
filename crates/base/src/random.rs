//! Generates random strings that are safe to use as secrets.

use anyhow::{Result, anyhow};

/// Letters and digits need no escaping in a URL, a shell or a configuration file.
const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
/// 32 characters of this alphabet hold 190 bits of entropy.
const LENGTH: usize = 32;

/// Returns a random string, drawn from the operating system's random source.
pub fn text() -> Result<String> {
    let mut text = String::new();
    while text.len() < LENGTH {
        let mut bytes = [0; LENGTH];
        getrandom::fill(&mut bytes)
            .map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
        // The alphabet has 62 characters. Skipping the values 62 and 63 keeps all characters equally likely.
        let characters = bytes.iter().filter_map(|byte| ALPHABET.get(usize::from(byte % 64)));
        text.extend(characters.map(|&character| char::from(character)));
    }
    text.truncate(LENGTH);
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_plain_and_never_the_same() {
        let (a, b) = (text().unwrap(), text().unwrap());
        assert!(a != b && a.len() == 32 && a.chars().all(|c| c.is_ascii_alphanumeric()));
    }
}
