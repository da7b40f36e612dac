//! Arguments come in here, and results go out: for Ansible, and for the command line.

pub mod ansible;
pub mod cli;
pub mod migrate;
