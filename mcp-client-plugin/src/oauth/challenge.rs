//! Parses `WWW-Authenticate` (RFC 9110, section 11), in which a server says what login it wants.
//!
//! The `http-auth` crate gives up on a header with a token68, as after `Negotiate`, or with a URL that is not quoted.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::config::is_scope;

pub const MAX_SCOPES: usize = 100;
const SPACE: [char; 2] = [' ', '\t'];

/// The part of a Bearer challenge that guides a login. It is kept in the token file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
}

/// The parameters of a header's first Bearer challenge.
#[derive(Debug, PartialEq)]
pub struct BearerParameters(Vec<(String, String)>);

impl BearerParameters {
    /// `None` if the header has no Bearer challenge.
    pub fn parse(header: &str) -> Option<Self> {
        let mut bearer: Option<Vec<_>> = None;
        let mut rest = header;
        // A word without `=` is a scheme at the start of a list element, and a token68 anywhere else.
        let mut starts_element = true;
        loop {
            rest = rest.trim_start_matches(SPACE);
            if rest.is_empty() {
                break;
            }
            if let Some(after) = rest.strip_prefix(',') {
                rest = after;
                starts_element = true;
                continue;
            }
            let word = take_value(&mut rest, &[' ', '\t', ',', '=']);
            if let Some(after) = rest.trim_start_matches(SPACE).strip_prefix('=') {
                rest = after.trim_start_matches(SPACE);
                let value = take_value(&mut rest, &[' ', '\t', ',']);
                if let Some(parameters) = &mut bearer {
                    parameters.push((word, value));
                }
            } else if starts_element && bearer.is_some() {
                break;
            } else if starts_element && word.eq_ignore_ascii_case("bearer") {
                bearer = Some(Vec::new());
            }
            starts_element = false;
        }
        bearer.map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// `server` is the address that sent the header.
    pub fn challenge(&self, server: &Url) -> Challenge {
        let address = self.get("resource_metadata").filter(|address| !address.is_empty());
        let scopes = self.get("scope").unwrap_or_default().split(' ').filter(|scope| is_scope(scope));
        Challenge {
            resource_metadata: address.and_then(|address| server.join(address).ok()).map(Into::into),
            scopes: scopes.take(MAX_SCOPES).map(Into::into).collect(),
        }
    }
}

/// Takes a quoted string from the start of `rest`, or else everything before the first of `delimiters`.
fn take_value(rest: &mut &str, delimiters: &[char]) -> String {
    let Some(quoted) = rest.strip_prefix('"') else {
        let (value, after) = rest.split_at(rest.find(delimiters).unwrap_or(rest.len()));
        *rest = after;
        return value.into();
    };
    let mut value = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => value.extend(characters.next()),
            other => value.push(other),
        }
    }
    *rest = characters.as_str();
    value
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_the_parameters_of_the_bearer_challenge_count() {
        let cases = [
            (r#"Bearer scope="a b""#, Some("a b")),
            (r#"bearer realm=x,SCOPE = a"#, Some("a")),
            (r#"Bearer realm="x" scope=https://x.test/a?b=c"#, Some("https://x.test/a?b=c")),
            (r#"Bearer required_scope="no", error_description="scope=\"no\", Basic", scope="a""#, Some("a")),
            (r#"DPoP scope="no", Negotiate YQ==, NTLM Yg=, Other Bearer, Bearer scope="a""#, Some("a")),
            (r#"Bearer, DPoP scope="no""#, None),
        ];
        for (header, scope) in cases {
            assert_eq!(BearerParameters::parse(header).unwrap().get("scope"), scope, "{header}");
        }
        assert_eq!(BearerParameters::parse(r#"Basic realm="no, Bearer here""#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn quoted_values_come_back_whole(values in prop::collection::vec(r#"(Bearer|scope|[ ,="\\é])*"#, 0..4)) {
            let quote = |value: &String| value.replace('\\', r"\\").replace('"', r#"\""#);
            let list: Vec<_> = values.iter().map(|value| format!(r#"p="{}""#, quote(value))).collect();
            let header = format!("Basic {0}, Bearer {0}, DPoP {0}", list.join(", "));
            let expected = values.into_iter().map(|value| ("p".to_owned(), value)).collect();
            prop_assert_eq!(BearerParameters::parse(&header), Some(BearerParameters(expected)));
        }

        #[test]
        fn no_challenge_is_found_without_the_scheme(header in r#"[a ,="\\\té]{0,30}"#) {
            prop_assert_eq!(BearerParameters::parse(&header), None);
        }
    }
}
