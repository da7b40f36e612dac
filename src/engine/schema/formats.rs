//! The forms of text that Kubernetes prescribes for names, labels, keys and quantities.

use cluster::object::input::decode_errors::{is_base64, is_quantity};
use jsonschema::ValidationOptions;

use super::Flaw;

pub struct Format {
    /// Its name in the schemas.
    pub name: &'static str,
    pub fits: fn(&str) -> bool,
    pub flaw: Flaw,
    /// What a text of this format must be.
    pub rule: &'static str,
}

pub const DNS_LABEL: Format = Format {
    name: "dns-label",
    fits: |text| text.is_empty() || text.len() <= 63 && is_label(text),
    flaw: Flaw::Invalid,
    rule: "at most 63 lower-case letters, digits and '-', with no '-' at either end",
};
pub const SERVICE_NAME: Format = Format {
    name: "service-name",
    fits: |text| (DNS_LABEL.fits)(text) && !text.starts_with(|c: char| c.is_ascii_digit()),
    flaw: Flaw::Invalid,
    rule: "at most 63 lower-case letters, digits and '-', begin with a letter, and not end with '-'",
};
pub const DNS_SUBDOMAIN: Format = Format {
    name: "dns-subdomain",
    fits: is_subdomain,
    flaw: Flaw::Invalid,
    rule: "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end and around each '.'",
};
pub const CRON_JOB_NAME: Format = Format {
    name: "cron-job-name",
    fits: |text| text.len() <= 52 && is_subdomain(text),
    flaw: Flaw::Invalid,
    rule: "at most 52 lower-case letters, digits, '-' and '.', with a letter or digit at each end",
};
/// The name becomes the value of a label on the Job's Pods.
pub const JOB_NAME: Format = Format {
    name: "job-name",
    fits: |text| text.len() <= 63 && is_subdomain(text),
    flaw: Flaw::Invalid,
    rule: "at most 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end",
};
pub const LABEL_KEY: Format = Format {
    name: "label-key",
    fits: |text| {
        let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
        prefix.is_none_or(is_subdomain) && !name.is_empty() && (LABEL_VALUE.fits)(name)
    },
    flaw: Flaw::Invalid,
    rule: "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end, after an optional domain and '/'",
};
pub const LABEL_VALUE: Format = Format {
    name: "label-value",
    fits: |text| text.len() <= 63 && is_word(text) && text.trim_matches(['-', '_', '.']) == text,
    flaw: Flaw::Invalid,
    rule: "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end",
};

/// Those that tests/schemas/amendments.yaml gives to fields.
const IN_SCHEMAS: [Format; 8] = [
    DNS_LABEL,
    Format { fits: |text| text.is_empty() || is_subdomain(text), ..DNS_SUBDOMAIN },
    LABEL_KEY,
    LABEL_VALUE,
    Format {
        name: "port-name",
        fits: |text| {
            let has_letter = text.contains(|c: char| c.is_ascii_lowercase());
            text.is_empty() || text.len() <= 15 && is_label(text) && has_letter && !text.contains("--")
        },
        flaw: Flaw::Invalid,
        rule: "a port's name of at most 15 lower-case letters, digits and single '-', with a letter among them, \
               and no '-' at either end. A port's number takes no quotes",
    },
    Format {
        name: "data-key",
        fits: |text| (1..=253).contains(&text.len()) && is_word(text),
        flaw: Flaw::Invalid,
        rule: "at most 253 letters, digits, '-', '_' and '.'",
    },
    Format {
        name: "quantity",
        // The server reads a missing number as 0.
        fits: |text| is_quantity(text) || !text.is_empty() && is_quantity(&format!("0{text}")),
        flaw: Flaw::Malformed,
        rule: "a quantity, such as 250m, 2 or 512Mi",
    },
    Format { name: "base64", fits: is_base64, flaw: Flaw::Malformed, rule: "in base64" },
];

fn is_label(text: &str) -> bool {
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub fn named(name: &str) -> Option<Format> {
    IN_SCHEMAS.into_iter().find(|format| format.name == name)
}

pub fn add_to(options: ValidationOptions<'_>) -> ValidationOptions<'_> {
    let options = options.should_validate_formats(true);
    IN_SCHEMAS.into_iter().fold(options, |options, format| options.with_format(format.name, format.fits))
}
