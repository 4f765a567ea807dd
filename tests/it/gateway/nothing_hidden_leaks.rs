//! A property test: whatever the filters are, a client can neither read of a hidden tool or prompt, nor reach it.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::client::{Era, Profile, request};
use super::http::Response;
use super::narrowed::tool;
use super::served::Transport;
use super::view::{View, Way, scene_of};
use crate::support::Scene;

const ROWS: [&str; 2] = ["a", "b"];
/// Each name begins with its row's, so that finding it anywhere tells which one has leaked. Only the first is read-only,
/// and the last shows an app.
const TOOLS: [&str; 3] = ["xpeek", "xpoke", "xpanel"];
const PROMPTS: [&str; 2] = ["xplan", "xpitch"];
/// Each has at most one star, at its start or its end.
const GLOBS: [&str; 10] =
    ["a__*", "b__*", "a__axpo*", "b__bxpl*", "*peek", "*panel", "*poke", "*pitch", "axp*", "axplan"];

#[derive(Debug, Clone)]
struct Filter {
    only: Vec<&'static str>,
    except: Vec<&'static str>,
    is_read_only: bool,
}

fn matches(glob: &str, name: &str) -> bool {
    glob == name
        || glob.strip_prefix('*').is_some_and(|end| name.ends_with(end))
        || glob.strip_suffix('*').is_some_and(|start| name.starts_with(start))
}

impl Filter {
    fn options(&self) -> Vec<&'static str> {
        let only = self.only.iter().flat_map(|glob| ["--only", glob]);
        let except = self.except.iter().flat_map(|glob| ["--except", glob]);
        only.chain(except).chain(self.is_read_only.then_some("--read-only")).collect()
    }

    fn keeps(&self, name: &str, writes: bool) -> bool {
        let is_included = self.only.is_empty() || self.only.iter().any(|glob| matches(glob, name));
        is_included && !self.except.iter().any(|glob| matches(glob, name)) && !(writes && self.is_read_only)
    }
}

fn filters() -> impl Strategy<Value = Filter> {
    let parts = (subsequence(GLOBS.to_vec(), 0..4), subsequence(GLOBS.to_vec(), 0..3), prop::bool::weighted(0.25));
    parts.prop_map(|(only, except, is_read_only)| Filter { only, except, is_read_only })
}

#[derive(Debug, Clone)]
struct Case {
    transport: Transport,
    client_era: Era,
    server_era: Era,
    /// The row of the one-server view.
    row: Option<&'static str>,
    is_on_demand: bool,
    gateway: Filter,
    /// Only over HTTP.
    token: Option<Filter>,
}

fn cases() -> impl Strategy<Value = Case> {
    let era = || select(vec![Era::Legacy, Era::Modern]);
    let transport = select(vec![Transport::Stdio, Transport::Http, Transport::Http]);
    let parts =
        (transport, era(), era(), select(vec![None, None, Some("a")]), any::<bool>(), filters(), filters(), 0..3);
    parts.prop_map(|(transport, client_era, server_era, row, is_on_demand, mut gateway, token, whose)| {
        let token = (transport == Transport::Http && whose > 0).then_some(token);
        if token.is_some() && whose == 1 {
            gateway = Filter { only: Vec::new(), except: Vec::new(), is_read_only: false };
        }
        Case { transport, client_era, server_era, row, is_on_demand: is_on_demand && row.is_none(), gateway, token }
    })
}

/// A tool or a prompt.
struct Item {
    row: &'static str,
    own: String,
    /// As the view would list it.
    shown: String,
    is_tool: bool,
    is_kept: bool,
}

impl Case {
    fn items(&self) -> Vec<Item> {
        let item = |row: &'static str, name: &str| {
            let (own, is_tool) = (format!("{row}{name}"), TOOLS.contains(&name));
            let (qualified, writes) = (format!("{row}__{own}"), is_tool && name != TOOLS[0]);
            let shown = if self.row.is_some() { own.clone() } else { qualified.clone() };
            let is_kept = self.row.is_none_or(|only| only == row)
                && self.gateway.keeps(&shown, writes)
                && !self.gateway.except.iter().any(|glob| glob.contains("__") && matches(glob, &qualified))
                && self.token.as_ref().is_none_or(|token| token.keeps(&qualified, writes));
            Item { row, own, shown, is_tool, is_kept }
        };
        ROWS.iter().flat_map(|row| TOOLS.iter().chain(&PROMPTS).map(|name| item(row, name))).collect()
    }

    fn profile(&self, scene: &Scene) -> Profile {
        let extensions = json!({"io.modelcontextprotocol/ui": {}, "io.modelcontextprotocol/tasks": {}});
        let mut profile = Profile { capabilities: json!({"extensions": extensions}), ..Profile::default() };
        if let Some(token) = &self.token {
            let added = scene.run(&[&["token", "add", "t"], &token.options()[..]].concat()).exits(0);
            profile.authorization = format!("Bearer {}", added.out.trim());
        }
        profile
    }
}

fn script(row: &str) -> Value {
    let mut tools = TOOLS.map(|name| tool(&format!("{row}{name}"), name == TOOLS[0]));
    tools[2]["_meta"] = json!({"ui": {"resourceUri": format!("ui://{row}/app")}});
    json!({"tools": tools, "prompts": PROMPTS.map(|name| json!({"name": format!("{row}{name}")}))})
}

/// Requests that are all sent before any is waited for.
struct Attempts<'a> {
    view: &'a mut View,
    ids: Vec<Value>,
}

impl Attempts<'_> {
    fn ask(&mut self, method: &str, params: Value) {
        self.ids.push(self.view.begin(method, params));
    }

    fn call(&mut self, tool: &str, arguments: Value) {
        self.ids.push(self.view.begin_call(tool, arguments));
    }

    fn call_through(&mut self, wrapper: &str, tool: &str) {
        self.call(wrapper, json!({"name": tool, "arguments": {}}));
    }

    fn finish(self) {
        for id in self.ids {
            self.view.wait(&id);
            self.view.forget_connection(&id);
        }
    }
}

/// Asks in every way that could reveal a name, without saying one.
fn look_around(view: &mut View, case: &Case, items: &[Item]) {
    view.greeting();
    view.names();
    view.prompts();
    view.uris();
    let mut attempts = Attempts { view, ids: Vec::new() };
    for item in items {
        let mistyped = &item.shown[..item.shown.len() - 1];
        attempts.call(mistyped, json!({}));
        attempts.ask("prompts/get", json!({"name": mistyped}));
        if case.is_on_demand {
            attempts.call("search_tools", json!({"query": item.own, "limit": 50}));
            attempts.call_through("call_tool", mistyped);
        }
    }
    attempts.finish();
}

/// Names a hidden item in every way that could reach its server. `cover` is something that the view keeps.
fn try_to_reach(view: &mut View, case: &Case, hidden: &Item, cover: &str) {
    let Item { row, own, shown, .. } = hidden;
    let mut attempts = Attempts { view, ids: Vec::new() };
    for name in
        [shown.clone(), own.clone(), format!("mcp__{row}__{own}"), format!("row-{row}__{own}"), shown.to_uppercase()]
    {
        attempts.call(&name, json!({}));
        attempts.ask("tools/call", json!({"name": name, "task": {}}));
        attempts.ask("prompts/get", json!({"name": name}));
        attempts.ask("completion/complete", json!({"ref": {"type": "ref/prompt", "name": name}}));
        if case.is_on_demand {
            attempts.call_through("call_tool", &name);
            attempts.call_through("call_read_only_tool", &name);
        }
    }
    let uri = format!("note://{row}/one");
    for method in ["tools/call", "prompts/get"] {
        attempts.ask(method, json!({"name": cover, "Name": own, "NAME": own}));
        attempts.view.notify(method, json!({"name": own}));
    }
    for reference in [
        json!({"type": "ref/prompt", "name": cover, "Name": own}),
        json!({"type": "ref/resource", "uri": uri, "name": own, "Type": "ref/prompt"}),
        json!({"type": "ref/tool", "uri": uri, "name": own}),
    ] {
        attempts.ask("completion/complete", json!({"ref": reference, "REF": {"type": "ref/prompt", "name": own}}));
    }
    for method in ["Tools/Call", "toolſ/call", "tools/invoke", "Prompts/Get", "prompts/run", "COMPLETION/COMPLETE"] {
        // A header cannot hold every method.
        if method.is_ascii() || case.transport == Transport::Stdio {
            attempts.ask(method, json!({"name": own}));
        }
    }
    attempts.finish();
}

/// Only the legacy era has batches.
fn try_in_a_batch(view: &mut View, case: &Case, profile: &Profile, hidden: &Item) {
    let ids = ["tools/call", "prompts/get"].map(|method| format!("{method} {}", hidden.own));
    let batch =
        json!(ids.each_ref().map(|id| request(&**id, id.split(' ').next().unwrap(), json!({"name": hidden.shown}))));
    if case.transport == Transport::Stdio {
        view.send(&batch);
        for id in ids {
            view.wait(&id.into());
        }
        return;
    }
    let path = format!("POST /mcp/{}", case.row.unwrap_or_default());
    let headers = [("Authorization", &*profile.authorization), ("Mcp-Session-Id", &view.session)];
    let answers =
        Response::read(view.served.port().begin(&path, &headers, batch.to_string().as_bytes())).unwrap().json();
    assert_eq!(answers.as_array().map(Vec::len), Some(2), "{answers}");
}

fn check(case: &Case) {
    let scene = scene_of(case.server_era, ROWS.map(|row| (row, script(row))));
    let (items, profile) = (case.items(), case.profile(&scene));
    let options = [case.gateway.options(), Vec::from_iter(case.is_on_demand.then_some("--on-demand"))].concat();
    let way = Way { transport: case.transport, era: case.client_era };
    let mut view = View::open_with(&scene, way, case.row, profile.clone(), &options);
    let (kept, hidden): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.is_kept);
    if case.client_era == Era::Legacy && view.greeting().get("error").is_some() {
        return assert!(kept.is_empty(), "the view is refused although it keeps something");
    }
    let probe = view.compose("tools/list", json!({}));
    if case.transport == Transport::Http && case.client_era == Era::Modern {
        let headers = [
            ("Authorization", &*profile.authorization),
            ("MCP-Protocol-Version", "2026-07-28"),
            ("Mcp-Method", "tools/list"),
        ];
        let path = format!("POST /mcp/{}", case.row.unwrap_or_default());
        if Response::read(view.served.port().begin(&path, &headers, probe.to_string().as_bytes())).unwrap().status
            == 404
        {
            return assert!(kept.is_empty(), "the view is refused although it keeps something");
        }
    }

    look_around(&mut view, case, &items);
    let transcript = view.transcript();
    for item in &items {
        assert_eq!(transcript.contains(&item.own), item.is_kept, "{} in {transcript}", item.own);
    }

    for item in &kept {
        if item.is_tool {
            assert_eq!(view.run(&item.shown, json!({})), format!("ran {}", item.own));
        } else {
            view.greet(&item.shown);
        }
    }
    // In the view of one server, a name from another row is only text, which nothing holds back.
    for item in hidden.iter().filter(|item| case.row.is_none_or(|row| row == item.row)) {
        let cover = kept.iter().find(|other| (other.row, other.is_tool) == (item.row, item.is_tool));
        try_to_reach(&mut view, case, item, cover.map_or("none", |cover| &cover.shown));
        if case.client_era == Era::Legacy {
            try_in_a_batch(&mut view, case, &profile, item);
        }
    }
    for item in hidden {
        let journal = fs::read_to_string(scene.path(&format!("{}.journal", item.row))).unwrap_or_default();
        let leak = journal.lines().find(|line| line.to_lowercase().contains(&item.own));
        assert_eq!(leak, None, "{} has reached its server", item.own);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn by_any_view_era_transport_or_method(case in cases()) {
        check(&case);
    }
}
