//! Turns the validator's errors into findings in Kubernetes' words, with a suggestion where there is one.

use base::suggest::{did_you_mean, nearest};
use cluster::object::Object;
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use super::{Finding, Flaw, Schema, formats};

/// A value in an object, with what its schema says of it.
#[derive(Clone)]
struct Place<'a> {
    path: String,
    value: &'a Value,
    schema: &'a Value,
    /// The path and the schema of the mapping around it.
    around: Option<(String, &'a Value)>,
    root: &'a Value,
}

impl<'a> Place<'a> {
    fn at(pointer: &str, object: &'a Value, root: &'a Value) -> Self {
        let top = root["allOf"].get(0).filter(|_| root["definitions"].is_object()).unwrap_or(root);
        let top =
            Self { path: String::new(), value: object, schema: resolved(top, root), around: None, root };
        pointer
            .split('/')
            .skip(1)
            .fold(top, |place, step| place.below(&step.replace("~1", "/").replace("~0", "~")))
    }

    fn below(self, step: &str) -> Self {
        let Self { path, value, schema, around, root } = self.clone();
        match step.parse::<usize>().ok().filter(|_| value.is_array()) {
            Some(index) => {
                let schema = resolved(&schema["items"], root);
                Self { path: format!("{path}[{index}]"), value: &value[index], schema, around, root }
            }
            None => {
                let inner =
                    resolved(schema["properties"].get(step).unwrap_or(&schema["additionalProperties"]), root);
                Self {
                    path: self.field(step),
                    value: &value[step],
                    schema: inner,
                    around: Some((path, schema)),
                    root,
                }
            }
        }
    }

    fn field(&self, key: &str) -> String {
        if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) }
    }

    fn known_fields(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys()).map(String::as_str)
    }

    /// The field that an unknown one was meant to be.
    fn meant_by(&self, unknown: &str) -> Option<&'a str> {
        nearest(unknown, self.known_fields().filter(|field| self.value.get(field).is_none()))
    }

    /// Where a field of this name exists: one level further out, or one further in.
    fn home_of(&self, unknown: &str) -> Option<String> {
        let has_it = |schema: &Value| schema["properties"].get(unknown).is_some();
        let outer = self.around.clone().filter(|(path, schema)| !path.is_empty() && has_it(schema));
        let inner =
            || self.known_fields().map(|field| self.clone().below(field)).find(|place| has_it(place.schema));
        outer.map(|(path, _)| path).or_else(|| Some(inner()?.path))
    }

    fn finding(&self, flaw: Flaw, problem: impl Into<String>) -> Finding {
        Finding::new(flaw, if self.path.is_empty() { "The object" } else { &self.path }, problem)
    }
}

fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema)
}

pub fn findings(schema: &Schema, object: &Value) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for error in schema.validator.iter_errors(object) {
        let place = Place::at(error.instance_path().as_str(), object, &schema.source);
        // To the server, a null is a value that is not set.
        if place.value.is_null() {
            continue;
        }
        for finding in explain(&error, &place) {
            if !findings.iter().any(|earlier| earlier.field == finding.field) {
                findings.push(finding);
            }
        }
    }
    findings
}

fn explain(error: &ValidationError, place: &Place) -> Vec<Finding> {
    let must = |what: String| vec![place.finding(Flaw::Invalid, format!("must {what}"))];
    match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            unexpected.iter().map(|field| unknown_field(field, place)).collect()
        }
        Kind::Required { property } => {
            let keys = place.value.as_object().into_iter().flat_map(|map| map.keys());
            let mut unknown = keys.filter(|key| !place.known_fields().any(|known| known == *key));
            // A misspelt field is one mistake, and not two.
            let is_misspelt = place.schema["additionalProperties"] == false
                && unknown.any(|key| place.meant_by(key) == property.as_str());
            let missing = Finding::new(Flaw::Invalid, place.field(property.text("")), "is missing");
            Vec::from_iter((!is_misspelt).then_some(missing))
        }
        Kind::Type { .. } => vec![place.finding(Flaw::Malformed, wrong_type(place))],
        Kind::Enum { options } => {
            let allowed = options.items("").iter().filter(|value| **value != "" && !value.is_null());
            let allowed: Vec<String> = allowed
                .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                .collect();
            let hint = did_you_mean(place.value.text(""), allowed.iter().map(String::as_str));
            let problem = format!("must be one of {}.{hint}", allowed.join(", "));
            vec![place.finding(Flaw::UnknownValue, problem.trim_end_matches('.'))]
        }
        Kind::Format { format } => Vec::from_iter(
            formats::named(format)
                .map(|format| place.finding(format.flaw, format!("must be {}", format.rule))),
        ),
        Kind::PropertyNames { error } => {
            let Kind::Format { format } = error.kind() else { return Vec::new() };
            let problem = formats::named(format)
                .map(|format| format!("is not a valid key, which must be {}", format.rule));
            Vec::from_iter(
                problem.map(|problem| {
                    Finding::new(Flaw::Invalid, place.field(error.instance().text("")), problem)
                }),
            )
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => must(match missing_in_each(context) {
            Some(fields) => format!("have one of the fields {fields}"),
            None => "have one of the forms that its schema allows".into(),
        }),
        Kind::OneOfMultipleValid { .. } => must("have only one of the forms that its schema allows".into()),
        // Engines disagree on what is a space, a letter or a line break outside of plain ASCII.
        Kind::Pattern { .. } if place.value.text("").contains(|c| !matches!(c, ' '..='~')) => Vec::new(),
        Kind::Pattern { pattern } => must(format!("match the pattern {pattern}")),
        Kind::Minimum { limit } => must(format!("be at least {limit}")),
        Kind::Maximum { limit } => must(format!("be at most {limit}")),
        Kind::ExclusiveMinimum { limit } => must(format!("be more than {limit}")),
        Kind::ExclusiveMaximum { limit } => must(format!("be less than {limit}")),
        Kind::MinLength { limit: 1 } | Kind::MinItems { limit: 1 } | Kind::MinProperties { limit: 1 } => {
            must("not be empty".into())
        }
        Kind::MinLength { limit } => must(format!("have at least {limit} characters")),
        Kind::MaxLength { limit } => must(format!("have at most {limit} characters")),
        Kind::MinItems { limit } | Kind::MinProperties { limit } => {
            must(format!("have at least {limit} entries"))
        }
        Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            must(format!("have at most {limit} entries"))
        }
        _ => vec![place.finding(Flaw::Invalid, "is not allowed by its schema")],
    }
}

fn unknown_field(field: &str, place: &Place) -> Finding {
    let advice = match (place.meant_by(field), place.home_of(field)) {
        (Some(meant), _) => format!(". Did you mean '{meant}'?"),
        (None, Some(home)) => format!(". Does it belong in {home}?"),
        (None, None) => String::new(),
    };
    Finding::new(Flaw::UnknownField, place.field(field), format!("is not a known field{advice}"))
}

fn wrong_type(place: &Place) -> String {
    let types = &place.schema["type"];
    let wanted: Vec<&str> =
        types.as_str().into_iter().chain(types.items("").iter().filter_map(Value::as_str)).collect();
    let spell = |name: &&str| match *name {
        "string" => Some("text"),
        "integer" => Some("a whole number"),
        "number" => Some("a number"),
        "boolean" => Some("true or false"),
        "array" => Some("a list"),
        "object" => Some("a mapping"),
        _ => None,
    };
    let fits_without_quotes = |text: &str| {
        wanted.contains(&"integer") && text.parse::<i64>().is_ok()
            || wanted.contains(&"number") && text.parse::<f64>().is_ok()
            || wanted.contains(&"boolean") && text.parse::<bool>().is_ok()
    };
    let found = match place.value {
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
        Value::Bool(_) => "true or false",
        number if number.is_f64() => "a fraction",
        _ => "a number",
    };
    let advice = match place.value {
        Value::String(text) if fits_without_quotes(text) => ". Remove the quotes",
        Value::Bool(_) | Value::Number(_) if wanted.contains(&"string") => ". Put it in quotes",
        _ => "",
    };
    format!(
        "must be {}, and is {found}{advice}",
        Vec::from_iter(wanted.iter().filter_map(spell)).join(" or ")
    )
}

/// If each alternative lacks only a field, these are their names.
fn missing_in_each(alternatives: &[Vec<ValidationError>]) -> Option<String> {
    let missing = alternatives.iter().map(|errors| match errors.first()?.kind() {
        Kind::Required { property } if errors.len() == 1 => property.as_str(),
        _ => None,
    });
    Some(missing.collect::<Option<Vec<_>>>()?.join(", "))
}
