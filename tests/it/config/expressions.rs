use serde_json::{Value, json};

use super::{env_of, has_started, include, servers, tools, typed};
use crate::support::{Done, Scene, fixture};

/// A row for each expression, which gives it to the server as `V`.
fn configure(scene: &Scene, sources: &[&str]) {
    let row = |(index, source)| typed(&format!("s{index}"), &["env:", &format!("  V: !!js {}", json!(source))]);
    scene.write("cordis.yml", sources.iter().enumerate().map(row).collect::<String>());
}

/// The message about each of these rows has its cause.
#[track_caller]
fn fail(scene: &Scene, cases: &[(&str, &str)]) -> Done {
    configure(scene, &cases.iter().map(|case| case.0).collect::<Vec<_>>());
    let done = tools(scene, &[]).exits(2);
    for (index, (source, cause)) in cases.iter().enumerate() {
        let line = done.err.lines().find(|line| line.contains(&format!("row row-s{index}: config.env.V")));
        assert!(line.is_some_and(|line| line.contains(cause)), "{source}: {cause} in {}", done.err);
        assert!(!has_started(scene, &format!("s{index}")));
    }
    done
}

#[test]
fn expressions_see_the_environment_and_paths() {
    let mut scene = Scene::new();
    scene.set_env("MY_TOKEN", "t0ken");
    let in_home = "process.getBuiltinModule('node:path').join(process.getBuiltinModule('os').homedir(), 'x/../m')";
    let cases = [
        ("process.env.MY_TOKEN", json!("t0ken")),
        ("`Bearer ${process.env.MY_TOKEN}`", json!("Bearer t0ken")),
        (in_home, json!(scene.path("m"))),
        ("process.cwd()", json!(scene.path("").canonicalize().unwrap())),
        ("8000 + 80", json!("8080")),
        ("process.env.hasOwnProperty('MY_TOKEN')", json!("true")),
        (
            "(path => path.format({...path.parse('/a/b.c'), base: '', ext: 'd'}))(process.getBuiltinModule('path'))",
            json!("/a/b.d"),
        ),
        ("[process.env.UNSET ?? 'a', undefined].join('')", json!("a")),
        ("`--port=${Number(process.env.UNSET) || 80}`", json!("--port=80")),
        ("JSON.stringify(process.env.UNSET ? {a: process.env.UNSET} : {})", json!("{}")),
        ("JSON.stringify({a: process.env.UNSET ?? undefined})", json!("{}")),
        ("process.env.UNSET?.trim() || 'fallback'", json!("fallback")),
        ("({...process.env}).UNSET ?? Object.keys(process.env).includes('MY_TOKEN')", json!("true")),
        ("process.env.UNSET === 'on'", json!("false")),
        ("process.env.UNSET ?? undefined", Value::Null),
        ("process.env.UNSET ? `Bearer ${process.env.UNSET}` : undefined", Value::Null),
    ];
    let lines = cases.iter().enumerate().map(|(index, (source, _))| format!("  V{index}: !!js {}", json!(source)));
    scene.write("cordis.yml", typed("a", &["env:"]) + &lines.map(|line| format!("    {line}\n")).collect::<String>());
    let env = env_of(&scene, "a");
    cases
        .iter()
        .enumerate()
        .for_each(|(index, (source, value))| assert_eq!(&env[format!("V{index}")], value, "{source}"));
}

#[test]
fn expressions_give_conditions_numbers_and_whole_mappings() {
    let mut scene = Scene::new();
    let fields = ["toolCallTimeoutMs: !!js 60 * 1000", "env: !!js '{A: 1, B: typeof process.platform}'"];
    scene.write("cordis.yml", typed("a", &fields) + "  disabled: !!js '!process.env.WANTED'\n");
    assert_eq!(servers(tools(&scene, &[]).exits(0)), "");
    scene.set_env("WANTED", "1");
    let env = env_of(&scene, "a");
    assert_eq!([&env["A"], &env["B"]], ["1", "string"]);
}

#[test]
fn an_unset_variable_is_named_however_it_becomes_text() {
    let sources = [
        "process.env.UNSET",
        "`Bearer ${process.env.UNSET}`",
        "'a' + process.env.UNSET",
        "process.env.UNSET.trim()",
        "['a', process.env.UNSET].join(' ')",
        "encodeURIComponent(process.env.UNSET)",
        "JSON.stringify({a: process.env.UNSET})",
        "`--port=${Number(process.env.UNSET)}`",
        "`${process.env.UNSET}-${Math.random()}`",
        "process.getBuiltinModule('path').join(process.env.UNSET, 'a')",
        "process.env.HOME ? `a ${process.env.UNSET}` : undefined",
        "process.env.HOME ? process.env.UNSET : undefined",
        "`Bearer ${process.env.UNSET ?? undefined}`",
        "`Bearer ${({...process.env}).UNSET}`",
        "Object.assign({}, process.env).UNSET",
        "new URL(process.env.UNSET, baseUrl).pathname",
        "JSON.stringify({a: process.env.OPTIONAL ?? undefined, b: process.env.UNSET})",
    ];
    fail(&Scene::new(), &sources.map(|source| (source, "UNSET")));
}

#[test]
fn the_sandbox_offers_no_files_and_is_bounded() {
    let cases = [
        ("process.getBuiltinModule('node:fs')", "only node:path, node:os and node:url"),
        ("`x-${process.pid}`", "process.pid is not offered"),
        ("process.getBuiltinModule('os').hostname()", "os.hostname is not offered"),
        ("`${process.cwd}/x`", "write cwd()"),
        ("require('fs')", "require is not defined"),
        ("typeof fetch + typeof std + nothing", "nothing is not defined"),
        ("import('os')", "not plain data"),
        ("1 +", "SyntaxError"),
        ("(function f() { return f() + 1 })()", "stack"),
        ("'x'.repeat(1e8)", "32 MiB"),
        ("(() => { for (;;) try { for (;;); } catch {} })()", "stopped"),
        ("Array(2 ** 32 - 1).reverse()", "stopped"),
        ("/(a+)+b/.test('a'.repeat(99))", "stopped"),
    ];
    fail(&Scene::new(), &cases);
}

#[test]
fn an_error_shows_no_secret_that_was_read() {
    let mut scene = Scene::new();
    scene.set_env("MY_TOKEN", "planted-in-the-environment");
    let thrown = "(() => { throw new Error(process.env.MY_TOKEN) })()";
    fail(&scene, &[("JSON.parse(process.env.MY_TOKEN)", "SyntaxError"), (thrown, "<redacted>")]).hides("planted");
    for copy in ["({...process.env}).MY_TOKEN", "Object.getOwnPropertyDescriptor(process.env, 'MY_TOKEN').value"] {
        fail(&scene, &[(&thrown.replace("process.env.MY_TOKEN", copy), "<redacted>")]).hides("planted");
    }
}

#[test]
fn a_bundle_finds_its_files_as_it_does_in_dsh() {
    let mut scene = Scene::new();
    let home = scene.path("").canonicalize().unwrap();
    scene.set_env("HOME", home.display());
    let url = "process.getBuiltinModule('node:url')";
    let cases = [
        (format!("{url}.fileURLToPath(new URL('./server.mjs', baseUrl))"), json!(home.join("a b#%/server.mjs"))),
        ("new URL('../up/', ctx.baseUrl).pathname".into(), json!(home.join("up/"))),
        (format!("{url}.pathToFileURL('/a b/../c?/')"), json!("file:///c%3F/")),
        (
            "(url => (url.port = 81, url.origin + url.search))(new URL('HTTP://H:80/a?b'))".into(),
            json!("http://h:81?b"),
        ),
        ("dshHomePath()".into(), json!(home.join(".dsh"))),
        ("dshHomePath('a', 'b')".into(), json!(home.join(".dsh/a/b"))),
    ];
    let line = |(index, (source, _)): (usize, &(String, _))| format!("      V{index}: !!js {}\n", json!(source));
    scene.write("a b#%/rows.yml", typed("a", &["env:"]) + &cases.iter().enumerate().map(line).collect::<String>());
    scene.configure([include("bundle", "a b#%/rows.yml")]);
    let env = env_of(&scene, "a");
    for (index, (source, value)) in cases.iter().enumerate() {
        assert_eq!(&env[format!("V{index}")], value, "{source}");
    }
    for (variable, folder) in [("~/elsewhere", "elsewhere"), ("relative/", "relative"), (" ", ".dsh")] {
        scene.set_env("DSH_HOME", variable);
        assert_eq!(env_of(&scene, "a")["V4"], json!(home.join(folder)));
    }
    let fails = [
        ("new URL('no-base')", "Invalid URL"),
        (&*format!("{url}.fileURLToPath('https://host/a')"), "file:///"),
        (&*format!("{url}.parse('a')"), "url.parse is not offered"),
    ];
    fail(&scene, &fails);
}

#[test]
fn the_exec_path_is_the_node_on_the_path() {
    let mut scene = Scene::new();
    scene.write("unusable/node", "");
    scene.set_env("PATH", format!("{}:{}", scene.path("unusable").display(), scene.path("bin").display()));
    fail(&scene, &[("process.execPath", "not on the PATH")]);
    std::fs::create_dir(scene.path("bin")).unwrap();
    std::os::unix::fs::symlink(fixture(), scene.path("bin/node")).unwrap();
    scene.write("cordis.yml", typed("a", &[]).replace(&json!(fixture()).to_string(), "!!js process.execPath"));
    assert_eq!(servers(tools(&scene, &[]).exits(0)), "a");
}
