//! Replaces given secrets in a text.

/// What stands in for a secret in logs and dumps.
pub const MASK: &str = "<redacted>";
/// From this length on, a text is unlikely to turn up by chance: `format=json` must not hide every "json".
pub const DISTINCTIVE: usize = 8;

/// `text` with [`MASK`] wherever one of the secrets stands, also where they overlap.
///
/// ```
/// assert_eq!(cordis_secrets::credentials::masked("a=bcd e", &["bc", "cd"]), "a=<redacted> e");
/// ```
pub fn masked(text: &str, secrets: &[impl AsRef<str>]) -> String {
    let found = secrets.iter().flat_map(|secret| text.match_indices(secret.as_ref()));
    // Existing masks count as secrets, so that a secret as short as "red" does not break one apart.
    let mut places: Vec<_> = found.chain(text.match_indices(MASK)).filter(|(_, secret)| !secret.is_empty()).collect();
    places.sort_unstable();
    let mut shown = String::new();
    let mut done = 0;
    for (start, secret) in places {
        if start >= done {
            shown.extend([&text[done..start], MASK]);
        }
        done = done.max(start + secret.len());
    }
    shown + &text[done..]
}
