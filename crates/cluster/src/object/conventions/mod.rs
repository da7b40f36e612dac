//! The labels and annotations that we and other tools write on objects.

pub mod helm;
pub mod labels;
pub mod masked_fields;
