//! Reads and writes YAML in a way that agrees with both PyYAML and kubectl.

mod advice;
mod excerpt;
pub mod outline;
pub mod placed;
mod read;
mod scalar;
mod write;

pub use read::{Dialect, RepeatedKey, Stream, TYPED_KEY, UNSAFE_KEY, as_unsafe, read, read_as};
pub use scalar::{is_typed_in_pyyaml, is_typed_only_in};
pub use write::{Layout, emit, write};

/// The characters other than line feed and carriage return that YAML treats as line breaks.
pub const ODD_BREAKS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{json_values, seeded};

    fn one(text: &str) -> serde_json::Value {
        read(text).unwrap().documents.remove(0)
    }

    #[test]
    fn json_with_surrogate_pairs_and_tabs_is_read() {
        assert_eq!(one("{\n\t\"a\": \"\\ud83d\\ude00\"\n}"), json!({"a": "😀"}));
    }

    #[test]
    fn a_block_scalar_may_end_the_text() {
        for (header, expected) in [("|", "é\nb"), ("|+", "é\nb"), ("|-", "é\nb"), (">", "é b")] {
            assert_eq!(one(&format!("u: |\n  é\nv: {header}\n  é\n  b")), json!({"u": "é\n", "v": expected}));
        }
    }

    #[test]
    fn carriage_returns_and_no_break_spaces_do_not_mislead() {
        assert_eq!(one("v: |\r  a\r"), json!({"v": "a\n"}));
        assert!(read("a:\u{a0}1\nb: 2\n").err().unwrap().to_string().contains("no-break space"));
    }

    #[test]
    fn a_flow_mapping_may_close_at_the_margin() {
        assert_eq!(one("a:\n  b: {\n\"c\": 1\n}\n"), json!({"a": {"b": {"c": 1}}}));
    }

    #[test]
    fn a_byte_order_mark_may_open_any_document() {
        assert_eq!(read("a: 1\n---\n\u{feff}b: 2\n").unwrap().documents[1], json!({"b": 2}));
    }

    #[test]
    fn errors_show_keys_and_no_values() {
        for text in [
            "stringData:\n  key: hunter2\n bad: hunter2\n",
            "stringData:\n  key: |\n    hunter2: hunter2\n bad: x\n",
            "stringData:\n  key: *hunter2\n",
            "stringData:\n  key: !hunter2 x\n",
            "stringData:\n  key: hunter2\u{1}\n",
        ] {
            let error = read(text).err().unwrap().to_string();
            assert!(error.contains("key:") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn alias_bombs_and_deep_nesting_are_refused() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(8));
        }
        assert!(read(&bomb).err().unwrap().to_string().contains("aliases"));
        assert!(read(&"[".repeat(1000)).err().unwrap().to_string().contains("nest"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_written_reads_back(value in json_values()) {
            let wrapped = json!({"v": value});
            prop_assert_eq!(one(&write(&wrapped)), wrapped);
        }

        #[test]
        fn any_text_is_read_or_refused(text in "([-?:,\\[\\]{}#&*!|>'\"%@`\\\\ \n\t\ra1é]|---|<<|: |!!){0,24}") {
            if let Err(error) = read(&text) {
                prop_assert!(error.to_string().starts_with("line "));
            }
        }
    }
}
