//! Classifies a condition type or a state by the words in its name. Operators rarely use the same condition types, but
//! they build them from the same words.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Good,
    /// Work is in progress.
    Busy,
    Bad,
}

const BAD: &str = "aborted blocked broken conflict conflicted crashed crashloop degraded denied down err errored error \
    errors exceeded expired failed failing failure failures fallback fatal inconclusive invalid lost misconfigured missing \
    noncompliant offline orphan partially recoverable red refused rejected stalled stuck terminal timeout unavailable \
    unhealthy unreachable unready unschedulable unsuccessful unsynced violation";
const GOOD: &str = "accepted active admitted advertised applied available bound complete completed compliant configured \
    connected created deployed done established exists finished green healthy initialized installed issued launched live \
    normal ok online operational programmed promoted provisioned ready reconciled registered resolved running scheduled \
    stable succeeded success successful successfully synced synchronized uptodate valid validated verified";
/// Words that end in -ing but name a steady state or a thing, rather than work in progress.
const AT_REST: &str = "archiving binding existing forwarding listening logging mapping monitoring networking passing \
    ring routing running serving setting streaming string warning";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Splits a name such as `HEALTH_OK`, `ClusterReady` or `app-ready` into lower-case words.
fn words(name: &str) -> Vec<String> {
    let chars: Vec<char> = name.chars().collect();
    let is_one_word = |a: &char, b: &char| {
        a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    };
    let runs = chars.chunk_by(is_one_word).filter(|run| run[0].is_alphabetic());
    let spaced = runs.map(|run| String::from_iter(run).to_lowercase()).collect::<Vec<_>>().join(" ");
    let joined = [
        ("up to date", "uptodate"),
        ("in progress", "progressing"),
        ("non compliant", "noncompliant"),
        ("out of sync", "unsynced"),
    ];
    let spaced = joined.iter().fold(spaced, |text, (apart, together)| text.replace(apart, together));
    // The split above leaves an abbreviation joined to the next word, as in `DNSReady`. Keep only that word.
    let after_abbreviation = |word: &str| {
        let is_known = is_among(BAD, word) || is_among(GOOD, word) || !name.chars().any(char::is_lowercase);
        let start =
            (2..word.len()).filter(|start| !is_known && word.is_char_boundary(*start)).find(|start| {
                let (abbreviation, rest) = word.split_at(*start);
                name.contains(&abbreviation.to_uppercase()) && (is_among(BAD, rest) || is_among(GOOD, rest))
            });
        word[start.unwrap_or(0)..].to_owned()
    };
    spaced.split(' ').map(after_abbreviation).collect()
}

fn is_activity(word: &str) -> bool {
    word.ends_with("ing") && !is_among(AT_REST, word)
}

/// What it means that a condition of this type is true.
pub fn of_condition(name: &str) -> Option<Meaning> {
    let words = words(name.rsplit('/').next().unwrap_or(name));
    let has = |list| words.iter().any(|word| is_among(list, word));
    let (first, last) = (words.first()?, words.last()?);
    // These say nothing about readiness: `NoWarnings` is advice, `Paused` is the user's choice, and `Active` comes and
    // goes on a healthy object.
    if has("no warning warnings paused suspended stopped")
        || is_among("active running live", last) && !has("not")
    {
        None
    } else if has(BAD) || has("not") && has(GOOD) {
        Some(Meaning::Bad)
    } else if is_among(GOOD, last) || first == "resolved" {
        Some(Meaning::Good)
    } else {
        (is_activity(last) || is_activity(first)).then_some(Meaning::Busy)
    }
}

/// What a phase or state means.
pub fn of_state(value: &str) -> Option<Meaning> {
    let words = words(value);
    let has = |list| words.iter().any(|word| is_among(list, word));
    if has(BAD) || has("warn warning") {
        Some(Meaning::Bad)
    } else if has("not unknown yellow new queued submitted scheduled init")
        || words.iter().any(|word| is_activity(word))
    {
        Some(Meaning::Busy)
    } else {
        has(GOOD).then_some(Meaning::Good)
    }
}

#[cfg(test)]
mod tests {
    use super::Meaning::*;
    use super::*;

    #[test]
    fn conditions_of_both_polarities_are_told_apart() {
        for (names, expected) in [
            (
                "Ready DNSReady ResolvedRefs RemoteSynced ResourcesUpToDate x.io/app-ready ReconcileSuccess",
                Some(Good),
            ),
            (
                "Degraded NotReady HasErrors InvalidSpec CatalogSourcesUnhealthy ACK.Terminal PartiallyReady",
                Some(Bad),
            ),
            (
                "Progressing Reconciling RollingUpdate ScalingUp UpgradeInProgress InstallPlanPending",
                Some(Busy),
            ),
            ("Paused NoWarnings Active Upgradeable DNSManaged ContinuousArchiving Restored Already", None),
        ] {
            names.split(' ').for_each(|name| assert_eq!(of_condition(name), expected, "{name}"));
        }
    }

    #[test]
    fn states_are_read_in_any_spelling() {
        for (values, expected) in [
            ("Running,READY,HEALTH_OK,green,Cluster in healthy state,UpToDate", Some(Good)),
            ("UpdateFailed,ConfigError,red,HEALTH_WARN,NonCompliant,OutOfSync", Some(Bad)),
            (
                "Pending,InProgress,DEPLOYED_NOT_READY,yellow,ApplyingChanges,Waiting for Pods to be ready",
                Some(Busy),
            ),
            ("Paused,,blue,é", None),
        ] {
            values.split(',').for_each(|value| assert_eq!(of_state(value), expected, "{value}"));
        }
    }
}
