//! Reads files as text, however an editor saved them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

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
    // It cannot be opened by name where it is a socket.
    if path == STANDARD_INPUT {
        read_bounded(std::io::stdin())
    } else {
        read_bounded(std::fs::File::open(path)?)
    }
}

pub fn is_vault(bytes: &[u8]) -> bool {
    bytes.starts_with(b"$ANSIBLE_VAULT;")
}

/// For files that Ansible does not decrypt.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_file(path)?;
    if is_vault(&bytes) {
        bail!("it is a Vault file, which cannot be decrypted here");
    }
    decode(bytes)
}

/// UTF-8, or UTF-16 with a byte order mark.
pub fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, rest) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|_| rest.is_empty()).context("it is broken UTF-16. Save it as UTF-8")
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let line =
                error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            anyhow::anyhow!("line {line} is not valid UTF-8. Save the file as UTF-8")
        })?,
    };
    if text.contains('\0') {
        bail!(
            "it holds NUL bytes, as binary files and UTF-16 without a byte order mark do. Save it as UTF-8"
        );
    }
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}
