//! Turns the schema of a CRD, with Kubernetes' extensions to OpenAPI, into plain JSON Schema.

use cluster::object::input::misplaced_keys;
use cluster::object::{self, Object};
use serde_json::{Map, Value, json};

use super::{Finding, Flaw};

/// The keywords that mean the same in both. A CRD's formats and CEL rules are left to the server.
const PLAIN: [&str; 6] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const KEEPS_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

pub fn defines(crd: &Value, object: &Value) -> bool {
    let names = ["/spec/names/kind", "/spec/names/plural"].map(|pointer| crd.text(pointer));
    crd.text("/spec/group") == object.group()
        && names.iter().any(|name| name.eq_ignore_ascii_case(object.kind()))
}

/// The entry of the CRD's `versions` that the object names.
pub fn served_version<'c>(crd: &'c Value, object: &Value) -> Result<&'c Value, Finding> {
    let served = || crd.items("/spec/versions").iter().filter(|version| version["served"] == true);
    let wanted = object.api_version().rsplit('/').next().unwrap_or_default();
    served().find(|version| version["name"] == wanted).ok_or_else(|| {
        let names = Vec::from_iter(served().map(|version| version.text("/name"))).join(", ");
        let problem =
            format!("names a version that the CRD {} does not serve. It serves: {names}", crd.name());
        Finding::new(Flaw::UnknownKind, "apiVersion", problem)
    })
}

pub fn json_schema(version: &Value) -> Value {
    let mut root = version["schema"]["openAPIV3Schema"].clone();
    object::set(&mut root, &["x-kubernetes-embedded-resource"], true);
    convert(&root, true)
}

/// `is_structure` is false inside `anyOf` and the like, which only add conditions to the fields that are defined outside.
fn convert(schema: &Value, is_structure: bool) -> Value {
    let given = |keyword: &str| schema.get(keyword).filter(|value| !value.is_null());
    let mut converted: Map<String, Value> =
        PLAIN.iter().filter_map(|keyword| Some((keyword.to_string(), given(keyword)?.clone()))).collect();
    let mut put =
        |keyword: &str, value: Option<Value>| converted.extend(value.map(|value| (keyword.into(), value)));

    let (is_nullable, is_number_or_text) =
        (schema["nullable"] == true, schema["x-kubernetes-int-or-string"] == true);
    let types = if is_number_or_text {
        vec![json!("integer"), json!("string")]
    } else {
        Vec::from_iter(given("type").cloned())
    };
    put("type", distinct(&types, is_nullable.then(|| "null".into())));
    put("enum", distinct(schema.items("/enum"), is_nullable.then_some(Value::Null)));
    put("required", distinct(schema.items("/required"), None));
    put("pattern", given("pattern").filter(|pattern| is_portable(pattern.text(""))).cloned());
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        put(if schema[exclusive] == true { exclusive } else { bound }, given(bound).cloned());
    }
    // The server does not hold a null against these.
    if !is_number_or_text && !is_nullable {
        put("allOf", Some(conditions(schema)).filter(|all| !all.is_empty()).map(Value::from));
    }
    put("items", given("items").map(|items| convert(items, is_structure)));

    let fields = schema["properties"].as_object().into_iter().flatten();
    let mut fields: Map<String, Value> =
        fields.map(|(name, field)| (name.clone(), convert(field, is_structure))).collect();
    if schema["x-kubernetes-embedded-resource"] == true {
        fields.extend(["apiVersion", "kind", "metadata"].map(|name| (name.into(), json!({}))));
    }
    put("properties", Some(fields.into()));
    let is_closed = is_structure && schema["type"] == "object" && schema[KEEPS_UNKNOWN_FIELDS] != true;
    put(
        "additionalProperties",
        match given("additionalProperties") {
            Some(values @ Value::Object(_)) => Some(convert(values, is_structure)),
            Some(_) => None,
            None => is_closed.then_some(false.into()),
        },
    );
    let mut converted = Value::from(converted);
    if schema[KEEPS_UNKNOWN_FIELDS] == true {
        open_items(&mut converted);
    }
    converted
}

/// An array that keeps unknown fields keeps those of its items.
fn open_items(array: &mut Value) {
    if let Some(items) = array.get_mut("items") {
        if items["additionalProperties"] == false {
            object::remove(items, "", "additionalProperties");
        }
        open_items(items);
    }
}

/// Converts `allOf`, `anyOf`, `oneOf` and `not`. A converted schema may accept more than the server's, and under `oneOf` or
/// `not` that would refuse a valid object. So those two hold in full only if nothing of their schemas is lost.
fn conditions(schema: &Value) -> Vec<Value> {
    let branches =
        |keyword: &str| Vec::from_iter(schema[keyword].items("").iter().map(|it| convert(it, false)));
    let one_of = if schema.items("/oneOf").iter().all(converts_exactly) { "oneOf" } else { "anyOf" };
    let mut conditions = branches("allOf");
    for (keyword, branches) in [("anyOf", branches("anyOf")), (one_of, branches("oneOf"))] {
        conditions.extend((!branches.is_empty()).then(|| json!({keyword: branches})));
    }
    conditions
        .extend(converts_exactly(&schema["not"]).then(|| json!({"not": convert(&schema["not"], false)})));
    conditions
}

/// That is certain for a schema that says only which fields must be there.
fn converts_exactly(schema: &Value) -> bool {
    let is_exact = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "required" => true,
        "not" => converts_exactly(value),
        "allOf" | "anyOf" | "oneOf" => value.items("").iter().all(converts_exactly),
        _ => false,
    };
    schema.as_object().is_some_and(|keywords| keywords.iter().all(is_exact))
}

/// JSON Schema wants such a list without repetitions, and not empty.
fn distinct(values: &[Value], extra: Option<Value>) -> Option<Value> {
    let mut kept: Vec<Value> = Vec::new();
    for value in values.iter().chain(&extra) {
        if !kept.contains(value) {
            kept.push(value.clone());
        }
    }
    (!values.is_empty()).then(|| kept.into())
}

/// Whether a pattern means to us what it means to Go. Flags, POSIX classes and the rarer escapes do not.
fn is_portable(pattern: &str) -> bool {
    let is_go_only =
        |escape: &str| escape.starts_with(|c: char| c.is_ascii_alphanumeric() && !"dDwWsSbnrt".contains(c));
    !pattern.replace("(?:", "").contains("(?")
        && !["[:", "&&", "--", "~~", r"\<", r"\>"].iter().any(|syntax| pattern.contains(syntax))
        && !pattern.split('\\').skip(1).any(is_go_only)
        && regex::Regex::new(pattern).is_ok()
}

/// Does to a custom resource what the server does before it validates one.
pub fn prepare(object: &mut Value, version: &Value) {
    let schema = &version["schema"]["openAPIV3Schema"];
    misplaced_keys::drop(object, |key| schema["properties"][key].is_null());
    fill_defaults(object, schema);
    if !version["subresources"]["status"].is_null() {
        object::remove(object, "", "status");
    }
}

/// Fills in defaults, also for the nulls that the schema does not allow, and drops the other such nulls.
fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| fill_defaults(item, &schema["items"])),
        Value::Object(map) => {
            let schema_of =
                |key: &str| schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            for (key, child) in map.iter_mut().filter(|(_, child)| child.is_null()) {
                if schema_of(key)["nullable"] != true {
                    *child = schema_of(key)["default"].clone();
                }
            }
            // A field that the schema does not describe keeps its null.
            map.retain(|key, child| {
                !child.is_null() || !schema_of(key).is_object() || schema_of(key)["nullable"] == true
            });
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if !field["default"].is_null() && !map.contains_key(name) {
                    map.insert(name.clone(), field["default"].clone());
                }
            }
            map.iter_mut().for_each(|(key, child)| fill_defaults(child, schema_of(key)));
        }
        _ => {}
    }
}
