//! JSON, base64 and hashes.

use base::json;
use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::hash::{MessageDigest, hash};

use super::{Call, Table};
use crate::args::Arg;
use crate::fault::{Fault, Result};
use crate::python::json::{Style, dumps};
use crate::python::print;
use crate::value::Value;
use crate::wire::from_json;

pub const FILTERS: Table = &[
    ("to_json", |call| {
        let [indent, sort_keys, ascii, separators] =
            call.args.bind_named(0, ["indent", "sort_keys", "ensure_ascii", "separators"])?;
        let mut style =
            Style { sort_keys: sort_keys.flag_or(false)?, ascii: ascii.flag_or(true)?, ..indented(indent)? };
        if let Some(separators) = separators.optional() {
            let [item, key] = <[Value; 2]>::try_from(separators.items()?).map_err(|_| Fault::Declined)?;
            (style.item_separator, style.key_separator) = (item.as_str()?.into(), key.as_str()?.into());
        }
        dumps(call.input, &style).map(Value::from)
    }),
    ("to_nice_json", |call| {
        let [indent, sort_keys, ascii] = call.args.bind_named(2, ["indent", "sort_keys", "ensure_ascii"])?;
        let indented = indented(Arg(Some(&indent.value_or(Value::Int(4)))))?;
        let style = Style {
            sort_keys: sort_keys.flag_or(true)?,
            ascii: ascii.flag_or(true)?,
            item_separator: ",".into(),
            ..indented
        };
        dumps(call.input, &style).map(Value::from)
    }),
    ("tojson", |call| {
        let json =
            dumps(call.input, &Style { sort_keys: true, ..indented(call.args.bind(["indent"])?[0])? })?;
        Ok(Value::Markup(json::escape(&json, |c| "<>&'".contains(c)).into()))
    }),
    ("from_json", |call| {
        let text = call.args.none().and(call.input.as_str())?;
        // serde_json would read a huge integer or `-0` as a float, where Python reads an integer.
        let has_huge_integer = text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18);
        let has_minus_zero =
            text.split("-0").skip(1).any(|rest| !rest.starts_with(|c: char| c == '.' || c.is_ascii_digit()));
        from_json(
            serde_json::from_str(text)
                .ok()
                .filter(|_| !has_huge_integer && !has_minus_zero)
                .ok_or(Fault::Declined)?,
        )
    }),
    ("b64encode", |call| Ok(BASE64_STANDARD.encode(call.args.none().and(print::text(call.input))?).into())),
    ("b64decode", |call| {
        let bytes = BASE64_STANDARD.decode(call.args.none().and(call.input.as_str())?.trim_end()).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Value::from).ok_or(Fault::Declined)
    }),
    ("hash", |call| digest(call.input, call.args.bind(["hashtype"])?[0].str_or("sha1")?)),
    ("sha1", sha1),
    ("checksum", sha1),
    ("md5", |call| call.args.none().and_then(|()| digest(call.input, "md5"))),
];

fn indented(indent: Arg) -> Result<Style> {
    match indent.optional() {
        Some(_) => {
            let width = Some(indent.count_or(0)?).filter(|width| *width < 1000).ok_or(Fault::Declined)?;
            Ok(Style { indent: Some(width), item_separator: ",".into(), ..Style::default() })
        }
        None => Ok(Style::default()),
    }
}

fn sha1(call: &Call) -> Result {
    call.args.none().and_then(|()| digest(call.input, "sha1"))
}

fn digest(value: &Value, algorithm: &str) -> Result {
    let algorithm = match algorithm {
        "md5" => MessageDigest::md5(),
        "sha1" => MessageDigest::sha1(),
        "sha224" => MessageDigest::sha224(),
        "sha256" => MessageDigest::sha256(),
        "sha384" => MessageDigest::sha384(),
        "sha512" => MessageDigest::sha512(),
        _ => return Err(Fault::Declined),
    };
    Ok(hex::encode(hash(algorithm, print::text(value)?.as_bytes()).map_err(|_| Fault::Declined)?).into())
}
