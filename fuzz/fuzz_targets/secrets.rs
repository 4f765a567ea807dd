//! Moving a server's secrets into the store changes no value that the server gets. The input is its arguments, one a
//! line.

#![no_main]

use cordis_agents::{Server, move_secrets, with_stored_values, with_variables};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &str| {
    let mut server = Server::new("s".into());
    server.args = input.lines().map(with_variables).collect();
    let before = server.to_row("s");
    let mut secrets = Default::default();
    move_secrets(&mut server, &mut secrets, |_| false);
    let restored = with_stored_values(server.to_row("s").get("config").unwrap(), &secrets);
    assert_eq!(Some(&restored), before.get("config"));
});
