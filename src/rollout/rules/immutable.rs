//! Recognises a refusal that only deleting the object can get past.
//!
//! The match is narrow on purpose: any other mistake must never lead to a deletion.

use crate::cluster::ApiError;

const WORDINGS: [&str; 10] = [
    "is immutable",
    "are immutable",
    "may not change once set",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "pod updates may not change fields other than",
    "may not be changed in an update",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
];

pub fn is_sole_complaint(error: &ApiError) -> bool {
    let is_about_immutability = |complaint: &str| {
        // A quoted value could say anything.
        let words = complaint
            .strip_prefix("Invalid value: \"")
            .and_then(|rest| rest.rsplit_once("\": "))
            .map_or(complaint, |(_, words)| words);
        WORDINGS.iter().any(|wording| words.contains(wording))
    };
    error.is(422)
        && !error.causes.is_empty()
        && error.causes.iter().all(|(_, complaint)| is_about_immutability(complaint))
}
