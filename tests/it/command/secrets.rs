//! Credentials reach only the server that they were given to, and nothing that we print.

use std::fs;

use serde_json::json;

use super::orphans::children_of;
use super::single;
use crate::host::kit::unruly_row;
use crate::support::{Running, Scene, fixture, logged};

/// Every planted secret has this in it, near both ends.
const MARK: &str = "zqx";

#[test]
fn credentials_stay_behind_unless_the_row_gives_them() {
    let hidden = "OPENAI_API_KEY my_secret DB_PASSWORD GITHUB_TOKEN DSH_HOME PGPASSWD GPG_PASSPHRASE AWS_CREDENTIALS \
        Cookie GH_PAT PASS_FILE SSH_AUTH_SOCK GIT_CONFIG_COUNT GIT_CONFIG_KEY_0 GIT_CONFIG_VALUE_0";
    let kept = ["EDITOR", "XAUTHORITY", "PYTHONPATH", "COMPASS", "GIT_AUTHOR_NAME"];
    let mut scene = single(&[], json!({"env": {"GIVEN_TOKEN": "given", "EDITOR": "own"}}));
    hidden.split_whitespace().for_each(|name| scene.set_env(name, MARK));
    kept.iter().for_each(|name| scene.set_env(name, "kept"));
    scene.set_env("DATABASE_URL", format!("postgres://me:{MARK}@db/app"));
    ["#", "/", "?"]
        .iter()
        .zip(["A", "B", "C"])
        .for_each(|(raw, name)| scene.set_env(name, format!("pg://me:a{raw}{MARK}@db")));
    scene.set_env("PORT_LIKE", format!("pg://me:12/{MARK}@db"));
    scene.set_env("ODBC", format!("Server=db;Pwd={{a;{MARK}}}"));
    scene.set_env("LIBPQ", format!("host=db password={MARK}"));
    scene.set_env("ftp_proxy", "http://me:needed@proxy");
    let env = scene.run(&["call", "mcp__s__env"]).exits(0).hides(MARK).json();
    assert!(kept[1..].iter().all(|name| env[name] == "kept"));
    assert_eq!([&env["GIVEN_TOKEN"], &env["EDITOR"], &env["ftp_proxy"]], ["given", "own", "http://me:needed@proxy"]);
}

#[test]
fn a_server_finds_no_credential_in_the_environment_of_the_host_or_its_helper() {
    let mut scene = single(&[], json!({}));
    scene.set_env("PLANTED_TOKEN", MARK);
    let host = Running::serve(&scene, &[]);
    scene.run(&["tools", "--attach"]).exits(0);
    let mut processes = children_of(host.id());
    processes.push(host.id());
    assert_eq!(processes.len(), 3);
    let files: String = processes.iter().map(|pid| format!(" /proc/{pid}/environ /proc/{pid}/cmdline")).collect();
    let script = format!("cat {files} >found 2>&1; mv found done");
    scene.run(&["call", "--attach", "mcp__s__spawn", &format!("script={script}")]).exits(0);
    let found = crate::support::until("it has looked", || fs::read_to_string(scene.path("done")).ok());
    assert!(found.contains("cordis-watchdog") && found.contains("HOME=") && !found.contains(MARK), "{found}");
}

/// A row with a secret in each place that can hold one. Its server first runs `script`, in which `$all` has them all.
fn planted(script: &str, more: &str) -> Scene {
    let mut scene = Scene::new();
    let secret = |place: &str| format!("{MARK}-{place}-{MARK}");
    scene.set_env("RUST_LOG", "trace");
    scene.set_env("AMBIENT_TOKEN", secret("ambient"));
    scene.set_env("ftp_proxy", format!("http://me:{}@proxy", secret("proxy")));
    let all = r#"all="$* $API_KEY $COPY $DB $PEM_KEY $ftp_proxy $LONG_TOKEN""#;
    scene.write("server.sh", format!("{all}\n{script}\nexec {} scripted", fixture().display()));
    let [argument, option, literal, password, query, first, second] =
        ["argument", "option", "quoted\\\"literal", "password", "query", "first-line", "second-line"].map(secret);
    let long = secret(&"long".repeat(200));
    scene.write(
        "cordis.yml",
        format!(
            r#"
- name: mcp-client
  config:
    serverName: s
    transport: stdio
    command: sh
    args: [server.sh, --token, {argument}, --api-key={option}, "https://db/?sig={query}"]
    env:
      API_KEY: "{literal}"
      COPY: !!js "`Bearer ${{process.env.AMBIENT_TOKEN}}`"
      DB: postgres://me:{password}@db/app
      PEM_KEY: "{first}\n{second}"
      LONG_TOKEN: {long}
    {more}
"#
        ),
    );
    scene
}

#[test]
fn no_secret_shows_whatever_a_server_does_with_it() {
    let answer = |message: &str| {
        let one_line = r#"text=$(printf %s "$all" | tr '\n' ' ' | sed 's/"/\\"/g')"#;
        format!(r#"{one_line}; read -r request; printf '{message}\n' "$text"; exit"#)
    };
    for (script, more) in [
        (r#"echo "$all" >&2; exit 1"#.into(), ""),
        (r#"echo "$all"; echo "$LONG_TOKEN""#.into(), ""),
        (r#"printf '%16370s%s\n' x "$all" >&2; exit 1"#.into(), ""),
        (r#"echo "$all" >&2; while read -r request; do :; done; exit"#.into(), "startupTimeoutMs: 1000"),
        (answer(r#"{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"%s"}}"#), "protocol: legacy"),
        (answer(r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"%s"}}"#), "protocol: legacy"),
        (answer(r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"%s"}}"#), ""),
    ] {
        let scene = planted(&script, more);
        scene.run(&["status", "--json"]).hides(MARK);
        scene.run(&["call", "mcp__s__echo", "--json"]).hides(MARK).says("<redacted>");
    }
    let unreadable = planted(&answer(r#"{"jsonrpc":"2.0","id":1,"result":["%s"}"#), "protocol: legacy");
    unreadable.run(&["status"]).hides(MARK).says("not valid");
}

#[test]
fn no_secret_shows_in_a_failed_call_or_a_running_hosts_log() {
    let scene = planted(r#"printf %s "$all" >all"#, "");
    let mut host = Running::serve(&scene, &[]);
    scene.run(&["tools", "--attach"]).exits(0).hides(MARK);
    let all = fs::read_to_string(scene.path("all")).unwrap();
    assert_eq!(all.matches(MARK).count(), 20);
    for (tool, field) in [("mcp__s__refuse", "message"), ("mcp__s__exit", "stderr")] {
        scene
            .run(&["call", "--attach", "--json", tool, &format!("{field}={all}")])
            .exits(1)
            .hides(MARK)
            .says("redacted");
    }
    let failure = json!({"raw": json!({"isError": true, "content": [{"type": "text", "text": all}]}).to_string()});
    scene.run(&["call", "--attach", "mcp__s__reply", &failure.to_string()]).exits(1).hides(MARK).says("redacted");
    scene.run(&["status", "--attach"]).hides(MARK);
    let config = fs::read_to_string(scene.path("cordis.yml")).unwrap();
    scene.write("cordis.yml", config.replace("API_KEY: ", "API_KEY: [{"));
    logged(&scene, "all rows stay");
    host.stdin.take();
    assert_eq!(host.exit_code(), Some(0));
    let log = fs::read_to_string(scene.path("serve.log")).unwrap();
    assert!(log.contains("<redacted>") && !log.contains(MARK), "{log}");
}

#[test]
fn no_secret_shows_in_a_fault_of_the_config_or_a_dump() {
    for more in [
        "typo: 1",
        "toolCallTimeoutMs: !!js process.env.AMBIENT_TOKEN",
        "cwd: !!js process.env.AMBIENT_TOKEN",
        r#"cwd: !!js "(() => { throw new Error(process.env.AMBIENT_TOKEN) })()""#,
        "headers: {Authorization: Bearer zqx-header-zqx}",
        "headers: {Authorization: Bearer zqx-head,tail-zqx}",
        "url: http://me:zqx-password-zqx@[broken/?key=zqx-query-zqx",
        "headers: {Authorization: \"zqx-unclosed-zqx",
    ] {
        let scene = planted("", more);
        for command in [&["tools"][..], &["status", "--json"], &["call", "mcp__s__echo"], &["config"]] {
            let done = scene.run(command).hides(MARK);
            assert!(command != ["status", "--json"] || done.code != Some(0), "{done:?}");
        }
    }
}

#[test]
fn no_secret_shows_in_a_plugins_panic() {
    let mut scene = Scene::new();
    scene.set_env("RUST_BACKTRACE", "1");
    scene.configure([unruly_row(json!({"panic_in": "project", "secret": "zqx-panic-zqx"}))]);
    scene.run(&["call", "unruly_answer"]).exits(1).says("in project <redacted>").hides(MARK);
}

#[test]
fn no_part_of_a_key_file_a_script_or_a_url_shows() {
    let env = json!({
        "CREDENTIALS": r#"{"type": "account", "blob": "zqx-member-zqx"}"#,
        "DSN": "pg://me:zqx?raw#zqx@db/app",
        "PORT_LIKE": "pg://me:12/zqx@db/app",
        "ODBC": "Server=db;Pwd={a;zqx};Uid=me",
        "QUOTED": "server --password 'a zqx'",
        "NEXT": "https://host/?to=https://other/&id=zqx",
        "RUN": "server --password zqx-script-zqx",
    });
    let script = r#"echo "$PORT_LIKE $ODBC $QUOTED $DSN $NEXT $RUN" >&2; echo "$CREDENTIALS" | cut -d'"' -f8 >&2"#;
    let scene = single(&[], json!({"command": "sh", "args": ["-c", script], "env": env}));
    scene.run(&["status"]).exits(1).hides(MARK).says("pg://me:<redacted>@db/app");
    scene.run(&["config"]).exits(0).hides(MARK);
}
