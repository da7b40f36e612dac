//! Manifests as people write them: their normal form, and their common mistakes.

pub mod decode_errors;
pub mod misplaced_keys;
pub mod normalize;
pub mod unknown_fields;
