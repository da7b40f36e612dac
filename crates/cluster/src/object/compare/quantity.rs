//! Compares resource quantities such as `500m` or `1Gi`, which the server rewrites into a canonical form.

use serde_json::Value;

pub fn is_same(a: &Value, b: &Value) -> bool {
    thousandths(a).is_some_and(|a| thousandths(b) == Some(a))
}

/// Parses a quantity into thousandths of a unit. Returns `None` if it is finer than that, or has a sign or an exponent.
fn thousandths(value: &Value) -> Option<u128> {
    let text = value.as_str().map(str::to_owned).or(value.as_number().map(ToString::to_string))?;
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power = |suffixes: [&str; 6], base: u128| {
        Some(base.pow((1..).zip(suffixes).find(|(_, known)| *known == suffix)?.0))
    };
    let unit = match suffix {
        "m" => 1,
        "" => 1000,
        _ => {
            1000 * power(["k", "M", "G", "T", "P", "E"], 1000)
                .or(power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1024))?
        }
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(unit)?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    scaled.is_multiple_of(divisor).then(|| scaled / divisor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn spellings_of_one_amount_are_the_same() {
        for (a, b, expected) in [
            ("1", "'1'", true),
            ("0.5", "500m", true),
            ("1024Mi", "1Gi", true),
            ("1.5Gi", "1536Mi", true),
            ("1G", "1Gi", false),
            ("1m", "1M", false),
            ("0.0001", "0.0001", false),
            ("1.2.3", "1.2.3", false),
            ("Gi", "Gi", false),
            ("'999999999999999999999999999999Ei'", "1", false),
        ] {
            assert_eq!(is_same(&yaml(a), &yaml(b)), expected, "{a} {b}");
        }
    }
}
