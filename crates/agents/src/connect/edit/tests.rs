use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::connect::Agent;

/// Each has the entries `a` and `b`, and the comments `one` to `three`.
const FILES: [(&str, &str); 6] = [
    (
        "cursor",
        "{\n\t\"mcpServers\": {\n\t\t\"a\": {\n\t\t\t// one\n\t\t\t\"url\": \"u\", // two\n\t\t\t\"env\": {/* three */\"K\": \"v\"},\n\t\t},\n\t\t\"b\": {\"args\": []}\n\t},\n\t\"n\": 1.50\n}",
    ),
    ("cursor", r#"/* one */{"mcpServers":{"a":{"url":"x","url":"u"/* two */},"b":{"args":[/* three */]}},"n":1.50}"#),
    (
        "codex",
        "n = 1.50\n[mcp_servers.a]\n# one\nurl = 'u' # two\n\n[mcp_servers.b]\nargs = []\n\n# three\n[mcp_servers.a.env]\nK = 'v'",
    ),
    ("codex", "n = 1.50\n[mcp_servers] # one\na = { url = 'u' } # two\nb = { args = [] } # three\n"),
    ("codex", "n = 1.50\n# one\nmcp_servers.a.url = 'u' # two\nmcp_servers.b.args = [\n  # three\n]\n"),
    ("codex", "mcp_servers = { a = { url = 'u' }, b = { args = [] } } # one\n# two\nn = 1.50 # three\n"),
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_edit_keeps_all_else_and_is_undone_to_the_byte(
        (agent, text) in prop::sample::select(&FILES[..]),
        has_crlf: bool,
        name in r#"a|b|[a. "\\é]{1,4}"#,
        word in r#"[a "'\\\n\t#/*é$]{0,6}"#,
    ) {
        let text = if has_crlf { text.replace('\n', "\r\n") } else { text.into() };
        let file = AgentFile::parse(Agent::with_id(agent).unwrap(), "/file".as_ref(), text.clone()).unwrap();
        let entry = json!({"command": word, "args": ["serve", word], "env": {"X": word}});

        let edited = with_entry(&file, &name, Some(&entry)).unwrap();
        prop_assert_eq!(edited.entry(&name), Some(&entry));
        for kept in ["one", "two", "three", "1.50"] {
            prop_assert_eq!(edited.text.matches(kept).count(), 1, "{}", &edited.text);
        }
        if text.contains('\r') {
            prop_assert_eq!(edited.text.matches('\n').count(), edited.text.matches("\r\n").count());
        }
        let hunk = Hunk::between(&file.text, &edited.text);
        prop_assert_eq!(with_entry_undone(&edited, &name, file.entry(&name), Some(&hunk)).unwrap().text, text);
        let without_hunk = with_entry(&edited, &name, file.entry(&name)).unwrap();
        prop_assert_eq!(without_hunk.document, file.document);
    }
}
