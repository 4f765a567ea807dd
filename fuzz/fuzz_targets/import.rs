//! Whatever is imported gives rows with valid names that read back the same, expressions that only join text, and no
//! secret in what is printed. The input is a client's config, and also stands for each file that it refers to.

#![no_main]

use std::cell::RefCell;
use std::collections::HashSet;

use cordis_agents::{CLIENTS, Origin, Piece, Server, Template, convert, has_secret, replace_secrets};
use cordis_config::{Value, parse, to_yaml};
use cordis_fuzz::evaluate;
use libfuzzer_sys::fuzz_target;

thread_local!(static INPUT: RefCell<String> = RefCell::default());

/// With a default for each variable, the value of an expression is known without running it.
fn check_expression(template: &Template) {
    let mut template = template.clone();
    let expected = template.pieces.iter_mut().map(|piece| match piece {
        Piece::Text(text) => Some(text.clone()),
        Piece::Variable { name, default } => {
            let given = std::env::vars().find(|(known, _)| known == name).map(|(_, value)| value);
            Some(given.unwrap_or_else(|| default.get_or_insert_default().clone()))
        }
        _ => None,
    });
    if let (Some(expected), Value::Expression(source)) = (expected.collect::<Option<String>>(), template.to_value()) {
        assert_eq!(evaluate(&source), Ok(Some(expected.into())), "{source}");
    }
}

fn check_row(server: &Server) {
    assert!((1..=32).contains(&server.name.len()));
    assert!(server.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)));
    let row = server.to_row(&server.name);
    assert_eq!(parse(&to_yaml(&row), "rows".as_ref()), Ok(row));
    let pairs = server.env.iter().chain(&server.headers).map(|(_, value)| value);
    pairs.chain(&server.args).chain(&server.cwd).chain([&server.address]).for_each(check_expression);
}

fuzz_target!(|text: &str| {
    INPUT.set(text.into());
    for client in [None].into_iter().chain(CLIENTS.iter().copied().map(Some)) {
        let origin = Origin {
            file: "/work/.mcp.json".as_ref(),
            project: None,
            current_folder: "/work".as_ref(),
            home: "/home/user".as_ref(),
            read: |_| Ok(INPUT.with_borrow(Clone::clone)),
            is_file: |path| path.as_os_str().len() % 2 == 0,
        };
        let Ok(mut import) = convert(text, client, &origin) else { continue };
        let names: HashSet<_> = import.servers.iter().map(|server| &server.name).collect();
        assert_eq!(names.len(), import.servers.len());
        import.servers.iter().for_each(check_row);
        replace_secrets(&mut import.servers);
        assert!(!import.servers.iter_mut().any(has_secret));
    }
});
