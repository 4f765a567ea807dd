//! The parsers against simple models, on seeded random input.

use mcp_wire::headers::{Mirror, MirrorError, decode_value, encode_value};
use mcp_wire::{EventParser, EventTooLarge, Field, Kind, Line, LineBuffer, Message, Payload, json};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from)
    ];
    let key = || {
        prop_oneof![select(["id", "content", "method", "result", "a\"{,:"].as_slice()).prop_map(String::from), ".{0,3}"]
    };
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((key(), inner), 0..4).prop_map(Value::from_iter)
        ]
    })
}

/// A response with its id before or after the result.
fn response(id: u64, result: &Value, id_first: bool) -> Value {
    if id_first {
        json!({"jsonrpc": "2.0", "id": id, "result": result})
    } else {
        json!({"result": result, "jsonrpc": "2.0", "id": id})
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn lines_do_not_depend_on_how_reads_split_them(lengths in vec(prop_oneof![9 => 0..50_usize, 1 => 60_000..110_000_usize], 0..12), step in 1..90_000_usize) {
        const LIMIT: usize = 100_000;
        let lines: Vec<Vec<u8>> = lengths.iter().zip(b'a'..).map(|(length, byte)| vec![byte; *length]).collect();
        let stream: Vec<u8> = lines.iter().flat_map(|line| [line, &b"\n"[..]].concat()).collect();
        let (mut buffer, mut found) = (LineBuffer::new(LIMIT), Vec::new());
        for piece in stream.chunks(step.max(stream.len() / 200)) {
            buffer.room().extend_from_slice(piece);
            found.extend(buffer.by_ref());
        }
        let end = |line: &[u8]| line[..1024].to_vec();
        let expected = lines.into_iter().flat_map(|line| if line.len() > LIMIT { vec![Line::Overlong(end(&line)), Line::OverlongEnd(end(&line))] } else { vec![Line::Whole(line)] });
        prop_assert!(found.into_iter().eq(expected));
    }

    #[test]
    fn a_response_keeps_its_result_to_the_byte(id: u64, content in any_json(), id_first: bool, pretty: bool) {
        let result = json!({"other": content, "content": content});
        let text = if pretty { format!("{:#}", response(id, &result, id_first)) } else { response(id, &result, id_first).to_string() };
        let message = Message::parse(text.clone().into()).unwrap();
        prop_assert_eq!((message.kind(), message.numeric_id()), (Kind::Result, Some(id)));
        prop_assert!(text.contains(message.body()));
        prop_assert_eq!(serde_json::from_str::<Value>(message.body()).unwrap(), result);
        prop_assert_eq!(serde_json::from_str::<Value>(message.field(Field::Content).unwrap_or("null")).unwrap(), content);
    }

    #[test]
    fn a_broken_response_still_names_its_call(id: u64, content in any_json(), id_first: bool, fault in select(["NaN", "[[[", "\"", "tru"].as_slice())) {
        let text = response(id, &json!({"content": content, "x": "FAULT"}), id_first).to_string().replace("\"FAULT\"", fault);
        prop_assert_eq!(Message::parse(text.into()).unwrap_err().response_id(), Some(id));
    }

    #[test]
    fn members_are_shown_as_written(object in vec((".{0,4}", any_json()), 0..5).prop_map(Value::from_iter)) {
        let (text, mut rewritten) = (format!(" {object:#}"), Vec::new());
        json::Cursor::new(&text).members(|key, value| rewritten.push(format!("{key}:{value}"))).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&format!("{{{}}}", rewritten.join(","))).unwrap(), object);
    }

    #[test]
    fn checked_text_is_passed_over_like_any_other(key in r#"[{}"\\a]{0,6}"#, value in any_json(), pretty: bool) {
        let objects = json!([{&key: value, "z": {&key: key}}, {}, 7]);
        let text = if pretty { format!("{objects:#}") } else { objects.to_string() };
        let mut found = Vec::new();
        json::Cursor::of_checked(&text).array(|cursor| cursor.raw().map(|item| found.push(item))).unwrap();
        prop_assert_eq!(found, Vec::from_iter(json::items(&text)));
    }

    #[test]
    fn strings_read_as_serde_json_wrote_them(text: String, copies in prop_oneof![20 => Just(1), 1 => Just(10_000)]) {
        let (text, mut found) = (text.chars().take(8).chain("\"\\/\n\u{8}\u{c}\u{1}".chars()).collect::<String>().repeat(copies), Vec::new());
        json::Cursor::new(&json!([text, 1, "end"]).to_string()).array(|cursor| cursor.string().map(|string| found.push(string))).unwrap();
        prop_assert!(found == [Some(text), None, Some("end".into())]);
    }

    #[test]
    fn half_a_surrogate_pair_reads_as_a_replacement(units in vec(select([0x41_u16, 0x5C, 0xD83D, 0xDE00].as_slice()), 0..8)) {
        let escaped: String = units.iter().map(|unit| if *unit == 0x5C { r"\\".into() } else { format!("\\u{unit:04x}") }).collect();
        let message = Message::parse(format!(r#"{{"id":1,"result":"{escaped}"}}"#).into()).unwrap();
        prop_assert_eq!(json::unquote(message.body()).unwrap(), String::from_utf16_lossy(&units));
    }

    #[test]
    fn events_survive_any_line_ending_and_any_split(events in vec(vec("[^\r\n]{0,6}", 1..4), 0..5), ending in select(["\n", "\r", "\r\n"].as_slice()), step in 1..20_usize) {
        let written = events.iter().enumerate().map(|(index, lines)| format!(": hi\nid: {index}\ndata: {}\n\n", lines.join("\ndata: ")));
        let stream = format!("\u{feff}{}data: unfinished\n", written.collect::<String>()).replace('\n', ending);
        let (mut parser, mut found) = (EventParser::new(1000), Vec::new());
        for mut piece in stream.as_bytes().chunks(step) {
            while let Some(event) = parser.next_event(&mut piece).unwrap() {
                prop_assert_eq!(parser.last_id(), Some(&*found.len().to_string()));
                found.push(String::from_utf8(event.data).unwrap());
            }
        }
        prop_assert_eq!(found, events.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>());
    }

    #[test]
    fn a_mirrored_value_is_safe_and_comes_back(value in prop_oneof![any::<String>(), "=\\?base64\\?.{0,4}\\?=", "[ \t\r\n]?a[ \t\r\n]?"]) {
        let encoded = encode_value(&value);
        prop_assert!(encoded.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert_eq!(decode_value(encoded.as_bytes()).unwrap(), &*value);
    }
}

#[test]
fn an_endless_event_is_refused_at_the_limit() {
    let mut parser = EventParser::new(10_000);
    let refused_after = (1..100).find(|_| parser.next_event(&mut &[b'x'; 1000][..]) == Err(EventTooLarge));
    assert_eq!(refused_after, Some(12));
}

#[test]
fn log_lines_answer_no_call_and_batches_are_split() {
    for noise in [
        r#"{"level":"info","id":1}"#,
        r#"{"level":"info","id":1,"result":{"rows":3}}"#,
        r#"{"level":30,"id":1,"method":"GET"}"#,
        r#"sent {"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0","method":"m","id":1,"params":NaN}"#,
    ] {
        assert!(!Message::parse(noise.into()).unwrap_err().is_broken_response(), "{noise}");
    }
    let batch = Payload::new(br#"[{"id":1,"result":{}},{"method":"m"}]"#.into());
    assert_eq!(batch.map(|message| message.unwrap().kind()).collect::<Vec<_>>(), [Kind::Result, Kind::Notification]);
}

#[test]
fn only_plain_primitive_properties_may_be_mirrored() {
    let mirrors = |property: Value| {
        Mirror::all_in(
            &json!({"properties": {"a": property, "b": {"type": "boolean", "x-mcp-header": "B"}}}).to_string(),
        )
    };
    let nested = mirrors(json!({"properties": {"n": {"type": "integer", "x-mcp-header": "N"}}})).unwrap();
    let values: Vec<_> =
        nested.iter().map(|mirror| (mirror.header.as_str(), mirror.value(r#"{"a":{"n":4.0},"b":null}"#))).collect();
    assert_eq!(values, [("mcp-param-n", Some("4".into())), ("mcp-param-b", None)]);
    assert!(matches!(mirrors(json!({"type": "number", "x-mcp-header": "A"})), Err(MirrorError::Type(_))));
    assert!(matches!(mirrors(json!({"type": "string", "x-mcp-header": "a b"})), Err(MirrorError::Name(_))));
    assert!(matches!(mirrors(json!({"type": "string", "x-mcp-header": "b"})), Err(MirrorError::Repeated(_))));
    assert!(matches!(mirrors(json!({"items": {"type": "string", "x-mcp-header": "A"}})), Err(MirrorError::Place(_))));
}

#[test]
fn a_broken_response_is_told_from_a_log_that_quotes_one() {
    let broken_id = |line: &str| {
        let unreadable = Message::parse(line.into()).unwrap_err();
        unreadable.response_id().filter(|_| unreadable.is_broken_response())
    };
    assert_eq!(broken_id(r#"{"id":7,"result":{"a":NaN}}"#), Some(7));
    assert_eq!(broken_id(r#"{"result":{"a":NaN},"jsonrpc":"2.0","id":7}"#), Some(7));
    for log in ["sent: @", "@ was sent", "{level=info} @", r#"{"id":7,"sent":@}"#, r#"{"id":7,"took":NaN,"sent":@}"#] {
        assert_eq!(broken_id(&log.replace('@', r#"{"jsonrpc":"2.0","id":7,"result":{}}"#)), None, "{log}");
    }
}

#[test]
fn a_retry_time_is_digits_only() {
    let mut parser = EventParser::new(100);
    assert_eq!((parser.next_event(&mut &b"retry: +5\n"[..]), parser.retry()), (Ok(None), None));
}

#[test]
fn a_key_that_ends_in_a_quoted_id_is_not_the_id() {
    assert_eq!(mcp_wire::id_in_tail(br#"{"i\"id":71}"#), None);
    assert_eq!(mcp_wire::id_in_tail(br#"1}, "id": 71}"#), Some(71));
}
