//! Who owns which field of an object, according to its `managedFields`.

pub mod displaced;
pub mod drift;
pub mod fields;
pub mod leave;
pub mod managers;
pub mod pattern;
pub mod simulate;
pub mod takeover;
pub mod undo;
pub mod walk;
