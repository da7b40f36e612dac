//! Bounds on input, set far above real use. docs/connecting.md lists them.

/// Bytes of manifest text in one task, and of any one value in a template.
pub const TEXT_BYTES: usize = 256 << 20;
/// Documents in one task.
pub const DOCUMENTS: usize = 50_000;
/// Levels of nesting, in YAML and in template values.
pub const NESTING: usize = 200;
/// Includes inside includes. Python's own limit stops Ansible before this.
pub const INCLUDES: usize = 500;
/// Nodes that YAML aliases may copy in one file.
pub const ALIAS_NODES: usize = 1_000_000;
/// Items of one list or dictionary in a template.
pub const ITEMS: usize = 2_000_000;
/// Statements and loop items in one rendering.
pub const STEPS: usize = 10_000_000;
