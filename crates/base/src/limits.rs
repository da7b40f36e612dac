//! Limits on the size of input, set far above what real tasks need. docs/connecting.md lists them.

/// The most bytes of manifest text in one task, and of any one value in a template.
pub const TEXT_BYTES: usize = 256 << 20;
/// The most YAML documents in one task.
pub const DOCUMENTS: usize = 50_000;
/// The most levels of nesting in YAML and in template values.
pub const NESTING: usize = 200;
/// The most levels of nested includes. In Ansible, Python's recursion limit ends the nesting earlier than this.
pub const INCLUDES: usize = 500;
/// The most nodes that YAML aliases may copy in one file.
pub const ALIAS_NODES: usize = 1_000_000;
/// The most items in one list or dictionary in a template.
pub const ITEMS: usize = 2_000_000;
/// The most statements and loop iterations that one rendering may run.
pub const STEPS: usize = 10_000_000;
