//! Redirects, cookies, compression, proxies and TLS.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use flate2::write::GzEncoder;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;

use super::errors::error_of;
use super::mcp::{answer, except, legacy};
use super::served::Served;
use super::site::Site;
use super::{ECHO, scene_at};
use crate::support::{Scene, until};

fn redirecting(status: u16, location: String) -> Site {
    Site::new(move |request, reply| match request.path() {
        "/mcp" => reply.send(status, &[("location", &location)], ""),
        _ => legacy(request, reply),
    })
}

#[test]
fn headers_follow_a_redirect_within_the_origin() {
    for status in [301, 307, 308] {
        let site = redirecting(status, "/mcp/".into());
        scene_at(&site.url(), json!({"headers": {"X-Key": "s3cret"}})).run(&ECHO).exits(0).prints("hi");
        assert!(site.requests().iter().all(|request| request.header("x-key") == Some("s3cret")));
    }
}

#[test]
fn no_credential_follows_a_redirect_elsewhere() {
    let elsewhere = Site::new(legacy);
    let site = redirecting(307, elsewhere.url());
    let url = format!("http://me:s3cret@{}/mcp?key=s3cret", site.address);
    scene_at(&url, json!({"headers": {"X-Key": "s3cret"}})).run(&ECHO).exits(0).prints("hi");
    let seen = format!("{:?}", elsewhere.requests());
    assert!(!seen.contains("s3cret") && !seen.contains("authorization"), "{seen}");
}

#[test]
fn a_redirect_loop_ends() {
    let site = redirecting(307, "/mcp".into());
    assert!(error_of(&scene_at(&site.url(), json!({}))).contains("redirects more than"));
}

#[test]
fn a_call_follows_no_302_that_a_harmless_request_did_not_get_at_the_same_address() {
    let site = Site::new(|request, reply| match (request.path(), request.kind()) {
        ("/mcp", _) | (_, "tools/call") => reply.send(302, &[("location", "/moved")], ""),
        _ => legacy(request, reply),
    });
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("302");
    assert_eq!(site.seen("tools/call").iter().filter(|call| call.path() == "/moved").count(), 1);
}

#[test]
fn cookies_go_back_to_the_origin_of_their_own_row_only() {
    let elsewhere = Site::new(|request, reply| reply.json(200, &answer(request)));
    let location = elsewhere.url();
    let site = Site::new(move |request, reply| match request.kind() {
        "initialize" => {
            let cookies = ["node=s3cret; Path=/", "own=theirs", "old=1; Max-Age=0", "far=1; Path=/far"];
            let mut headers = vec![("content-type", "application/json"), ("mcp-session-id", "one")];
            headers.extend(cookies.map(|cookie| ("set-cookie", cookie)));
            reply.send(200, &headers, &answer(request).to_string());
        }
        "tools/call" => reply.send(307, &[("location", &location)], ""),
        _ => legacy(request, reply),
    });
    let scene = scene_at(&site.url(), json!({"headers": {"Cookie": "own=mine"}}));
    scene.run(&[&["-vv"][..], &ECHO].concat()).exits(0).hides("s3cret");
    assert_eq!(site.seen("tools/call")[0].header("cookie"), Some("node=s3cret; own=mine"));
    assert_eq!(elsewhere.seen("tools/call")[0].header("cookie"), None);
}

/// Compresses the answer to a call although that was not asked for, and never ends a stream.
fn compressing(media_type: &'static str) -> Site {
    except(legacy, "tools/call", move |request, reply| {
        let is_stream = media_type == "text/event-stream";
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        if is_stream {
            write!(encoder, "data: {}\n\n", answer(request)).and_then(|()| encoder.flush()).unwrap();
        } else {
            write!(encoder, "{}", answer(request)).and_then(|()| encoder.try_finish()).unwrap();
        }
        let headers = format!("content-type: {media_type}\r\ncontent-encoding: gzip\r\nconnection: close");
        reply.write(&format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n"));
        reply.write_bytes(encoder.get_ref());
        if is_stream {
            reply.linger();
        }
    })
}

#[test]
fn a_compressed_answer_is_decoded_as_it_arrives_and_limited_by_its_decoded_size() {
    for media_type in ["application/json", "text/event-stream"] {
        let site = compressing(media_type);
        let scene = scene_at(&site.url(), json!({"maxMessageBytes": 10_000, "toolCallTimeoutMs": 10_000}));
        scene.run(&ECHO).exits(0).prints("hi");
        let large = format!("value={}", "a".repeat(50_000));
        scene.run(&["call", "mcp__web__echo", &large]).exits(1).says("maxMessageBytes");
    }
}

/// Expects a SOCKS5 request for `mcp.invalid:80`, and connects it to `server`.
fn relay_socks(mut client: TcpStream, server: std::net::SocketAddr) -> std::io::Result<u64> {
    let exchanges: [(&[u8], &[u8]); 2] =
        [(b"\x05\x01\x00", b"\x05\x00"), (b"\x05\x01\x00\x03\x0bmcp.invalid\x00\x50", b"\x05\0\0\x01\0\0\0\0\0\0")];
    for (expected, response) in exchanges {
        let mut received = vec![0; expected.len()];
        client.read_exact(&mut received)?;
        assert_eq!(received, expected);
        client.write_all(response)?;
    }
    let mut server = TcpStream::connect(server)?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut from, &mut to));
    std::io::copy(&mut client, &mut server)
}

#[test]
fn a_socks_proxy_is_used_and_an_unknown_kind_is_an_error() {
    let site = Site::new(legacy);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, server) = (proxy.local_addr().unwrap(), site.address);
    std::thread::spawn(move || {
        for client in proxy.incoming().flatten() {
            std::thread::spawn(move || relay_socks(client, server));
        }
    });
    let mut scene = scene_at("http://mcp.invalid/mcp", json!({}));
    for scheme in ["socks5h", "socks"] {
        scene.set_env("ALL_PROXY", format!("{scheme}://{address}"));
        scene.run(&ECHO).exits(0).prints("hi");
    }
    scene.set_env("ALL_PROXY", format!("gopher://me:s3cret@{address}"));
    scene.run(&ECHO).exits(1).says("ALL_PROXY").hides("s3cret");
}

/// The system takes this address for the site's own, and we do not take it for loopback.
fn as_if_remote(site: &Site) -> String {
    format!("0.0.0.0:{}", site.address.port())
}

#[test]
fn the_proxy_variables_apply_unless_the_host_is_loopback_or_in_no_proxy() {
    let (site, proxy) = (Site::new(legacy), Site::new(legacy));
    let remote = format!("http://{}/mcp", as_if_remote(&site));
    for (url, no_proxy, calls) in [(&remote, "", (0, 1)), (&remote, "0.0.0.0", (1, 1)), (&site.url(), "", (2, 1))] {
        let mut scene = scene_at(url, json!({}));
        scene.set_env("HTTP_PROXY", &proxy.origin);
        scene.set_env("NO_PROXY", no_proxy);
        scene.run(&ECHO).exits(0).prints("hi");
        assert_eq!((site.seen("tools/call").len(), proxy.seen("tools/call").len()), calls);
    }
    assert_eq!(proxy.seen("tools/call")[0].target, remote);
}

#[test]
fn https_asks_its_proxy_for_a_tunnel() {
    let (site, proxy) = (Site::new(legacy), Site::new(|_, reply| reply.send(407, &[], "")));
    let mut scene = scene_at(&format!("https://{}/mcp", as_if_remote(&site)), json!({}));
    scene.set_env("HTTPS_PROXY", format!("http://me:s3cret@{}", proxy.address));
    assert!(error_of(&scene).contains("proxy"));
    assert_eq!(proxy.seen("CONNECT")[0].target, as_if_remote(&site));
}

#[test]
fn a_refusal_behind_a_redirect_elsewhere_names_the_new_origin() {
    let elsewhere = Site::new(|_, reply| reply.send(401, &[], ""));
    let location = elsewhere.url();
    let site = Site::new(move |_, reply| reply.send(307, &[("location", &location)], ""));
    assert!(error_of(&scene_at(&site.url(), json!({}))).contains(&format!("redirects to {}", elsewhere.origin)));
}

/// A new certificate for this name: a server's side of it, and a trust store that holds it.
fn certificate(name: &str) -> (Option<ServerConfig>, String) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into());
    (Some(config.unwrap()), made.cert.pem())
}

fn trusting(site: &Site, store: &str) -> Scene {
    let mut scene = scene_at(&site.url(), json!({}));
    let path = scene.write("trusted.pem", store);
    scene.set_env("SSL_CERT_FILE", path.display());
    scene
}

#[test]
fn tls_takes_only_a_trusted_certificate_for_the_right_name() {
    let [(right, right_store), (misnamed, misnamed_store)] = ["127.0.0.1", "other.test"].map(certificate);
    let [right, misnamed] = [right, misnamed].map(|tls| Site::with_tls(tls, legacy));
    for site in [&right, &misnamed] {
        let error = error_of(&trusting(site, &misnamed_store));
        assert!(error.contains("certificate") && site.requests().is_empty(), "{error}");
    }
    trusting(&right, &right_store).run(&ECHO).exits(0).prints("hi");
}

#[test]
fn a_running_host_sees_an_authority_that_is_added_to_an_empty_or_a_loaded_trust_store() {
    for before in [String::new(), certificate("other.test").1] {
        let (tls, store) = certificate("127.0.0.1");
        let site = Site::with_tls(tls, legacy);
        let scene = trusting(&site, &before);
        let mut host = Served::start(&scene);
        assert!(host.tools().is_empty());
        scene.write("trusted.pem", store);
        until("it connects", || host.echo("hi").ok());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_lack_of_descriptors_is_named_as_the_hosts_own_and_passes() {
    let site = except(legacy, "tools/call", |request, reply| {
        reply.open("application/json");
        reply.write(&answer(request).to_string());
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    let pid = host.pid().to_string();
    let limit = |soft: &str| {
        let status = std::process::Command::new("prlimit").args(["--pid", &pid, &format!("--nofile={soft}:")]).status();
        assert!(status.unwrap().success());
    };
    limit("3");
    // Each call closes its connection, so a new one is soon needed.
    let error = until("a call fails", || host.echo("hi").err());
    assert!(error.contains("this host lacks"), "{error}");
    limit("256");
    until("it works again", || host.echo("hi").ok());
}

#[test]
fn https_is_not_redirected_to_http() {
    let (plain, (tls, store)) = (Site::new(legacy), certificate("127.0.0.1"));
    let location = plain.url();
    let site = Site::with_tls(tls, move |_, reply| reply.send(307, &[("location", &location)], ""));
    assert!(error_of(&trusting(&site, &store)).contains("not https") && plain.requests().is_empty());
}
