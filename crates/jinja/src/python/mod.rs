//! The parts of Python that templates lean on. Each function covers the common cases exactly, and declines
//! the rest.

pub mod compare;
pub mod format;
pub mod json;
pub mod methods;
pub mod operators;
pub mod print;
pub mod regex;
pub mod strings;
