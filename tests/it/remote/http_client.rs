//! The HTTP client's connections, proxies and decompression, against a scripted server on loopback.

use std::io::Read;
use std::time::Duration;

use cordis_http::{Bytes, Client, Error, HeaderMap, Method, Response};
use cordis_os::Environment;
use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::join;
use tokio::net::{TcpListener, TcpStream};

const WHOLE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi";
const UNFINISHED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n";

struct Scene {
    listener: TcpListener,
    url: String,
    client: Client,
}

impl Scene {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a?b#c", listener.local_addr().unwrap());
        Self { listener, url, client: Client::new(Environment::new("/", [("HOME", "/")])) }
    }

    /// With the listener as the proxy of all requests.
    async fn behind_proxy(scheme: &str, url: &str) -> Self {
        let listener = Self::new().await.listener;
        let proxy = format!("{scheme}://me:p%40ss@{}", listener.local_addr().unwrap());
        Self { listener, url: url.into(), client: Client::new(Environment::new("/", [("ALL_PROXY", proxy)])) }
    }

    async fn get(&self) -> Result<Response, Error> {
        self.client.send(Method::GET, &self.url, HeaderMap::new(), Bytes::new()).await
    }

    async fn text(&self) -> String {
        let mut body = self.get().await.unwrap().into_body();
        let mut text = String::new();
        while let Some(chunk) = body.chunk().await.unwrap() {
            text += str::from_utf8(&chunk).unwrap();
        }
        text
    }

    async fn accept(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }

    async fn accept_and_answer(&self, response: &str) -> TcpStream {
        let mut stream = self.accept().await;
        answer(&mut stream, response).await;
        stream
    }
}

/// Returns the head of the request.
async fn answer(stream: &mut TcpStream, response: &str) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    stream.write_all(response.as_bytes()).await.unwrap();
    head
}

async fn is_closed(stream: &mut TcpStream) -> bool {
    stream.read_u8().await.is_err()
}

#[tokio::test]
async fn a_connection_serves_many_requests_and_is_closed_once_idle() {
    let scene = Scene::new().await;
    let (_, mut stream) = join!(scene.text(), scene.accept_and_answer(WHOLE));
    for response in [WHOLE, &format!("{UNFINISHED}0\r\ntrailer: 1\r\n\r\n")].repeat(100) {
        let (text, head) = join!(scene.text(), answer(&mut stream, response));
        assert_eq!(text, "hi");
        assert!(head.starts_with("GET /a?b HTTP/1.1\r\nhost: 127.0.0.1:"), "{head}");
    }
    tokio::time::pause();
    assert!(is_closed(&mut stream).await);
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_while_idle_is_replaced() {
    let scene = Scene::new().await;
    for _ in 0..3 {
        assert_eq!(join!(scene.text(), scene.accept_and_answer(WHOLE)).0, "hi");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn a_request_that_has_been_written_is_not_sent_again() {
    let scene = Scene::new().await;
    let (_, mut stream) = join!(scene.text(), scene.accept_and_answer(WHOLE));
    let (outcome, _) = join!(scene.get(), async move { answer(&mut stream, "").await });
    assert!(matches!(outcome, Err(Error::Transfer(_))));
}

#[tokio::test]
async fn giving_up_closes_the_connection_and_releasing_keeps_it() {
    let scene = Scene::new().await;
    let mut stream = tokio::select! {
        _ = scene.get() => panic!("nothing was answered"),
        stream = scene.accept_and_answer("") => stream,
    };
    assert!(is_closed(&mut stream).await);

    let (response, mut stream) = join!(scene.get(), scene.accept_and_answer(UNFINISHED));
    drop(response);
    assert!(is_closed(&mut stream).await);

    let (response, mut stream) = join!(scene.get(), scene.accept_and_answer(UNFINISHED));
    response.unwrap().into_body().release();
    stream.write_all(b"0\r\n\r\n").await.unwrap();
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(join!(scene.text(), answer(&mut stream, WHOLE)).0, "hi");
}

#[tokio::test]
async fn a_body_that_is_cut_short_is_an_error() {
    let scene = Scene::new().await;
    let (response, stream) = join!(scene.get(), scene.accept_and_answer(UNFINISHED));
    drop(stream);
    let mut body = response.unwrap().into_body();
    assert_eq!(body.chunk().await.unwrap().unwrap(), "hi");
    assert!(body.chunk().await.is_err());
}

#[tokio::test]
async fn a_forwarding_proxy_gets_its_own_credentials_and_the_whole_url() {
    let scene = Scene::behind_proxy("http", "http://user:secret@mcp.invalid/a").await;
    let (_, head) = join!(scene.text(), async { answer(&mut scene.accept().await, WHOLE).await });
    assert!(head.starts_with("GET http://mcp.invalid/a HTTP/1.1\r\nhost: mcp.invalid\r\n"), "{head}");
    assert!(head.contains("proxy-authorization: Basic bWU6cEBzcw=="), "{head}");
}

#[tokio::test]
async fn each_kind_of_socks_proxy_carries_a_request_without_its_credentials() {
    type Exchange = (&'static [u8], &'static [u8]);
    const GRANTED_4: &[u8] = b"\0\x5a\0\0\0\0\0\0";
    let version_5: &[Exchange] = &[
        (b"\x05\x01\x02", b"\x05\x02"),
        (b"\x01\x02me\x04p@ss", b"\x01\0"),
        (b"\x05\x01\0\x01\0\0\0\0\0\x50", b"\x05\0\0\x01\0\0\0\0\0\0"),
    ];
    let cases: [(&str, &str, &[Exchange]); 3] = [
        ("socks4", "http://0.0.0.0/", &[(b"\x04\x01\0\x50\0\0\0\0\0", GRANTED_4)]),
        ("socks4a", "http://mcp.invalid/", &[(b"\x04\x01\0\x50\0\0\0\xff\0mcp.invalid\0", GRANTED_4)]),
        ("socks5", "http://0.0.0.0/", version_5),
    ];
    for (scheme, url, exchanges) in cases {
        let scene = Scene::behind_proxy(scheme, url).await;
        let proxy = async {
            let mut stream = scene.accept().await;
            for (expected, reply) in exchanges {
                let mut received = [0; 64];
                let length = stream.read(&mut received).await.unwrap();
                assert_eq!(&received[..length], *expected, "{scheme}");
                stream.write_all(reply).await.unwrap();
            }
            answer(&mut stream, WHOLE).await
        };
        let (text, head) = join!(scene.text(), proxy);
        assert!(text == "hi" && head.starts_with("GET / ") && !head.contains("authorization"), "{head}");
    }
}

fn compress(coding: &str, plain: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    match coding {
        "gzip" => GzEncoder::new(plain, Compression::fast()).read_to_end(&mut compressed).unwrap(),
        _ => ZlibEncoder::new(plain, Compression::fast()).read_to_end(&mut compressed).unwrap(),
    };
    compressed
}

/// What the client makes of a compressed body that is sent in pieces of this size.
#[tokio::main(flavor = "current_thread")]
async fn decode(coding: &str, compressed: &[u8], piece_size: usize) -> Result<Vec<Bytes>, Error> {
    let scene = Scene::new().await;
    let send = async {
        let head = format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ncontent-encoding: {coding}\r\n\r\n");
        let mut stream = scene.accept_and_answer(&head).await;
        for piece in compressed.chunks(piece_size).chain([&b""[..]]) {
            let framed = [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
            // A client that has met a fault hangs up.
            let _ = stream.write_all(&framed).await;
        }
    };
    let receive = async {
        let mut body = scene.get().await?.into_body();
        let mut chunks = Vec::new();
        while let Some(chunk) = body.chunk().await? {
            chunks.push(chunk);
        }
        Ok::<_, Error>(chunks)
    };
    join!(receive, send).0
}

#[test]
fn a_body_that_grows_a_lot_comes_in_small_chunks() {
    let chunks = decode("gzip", &compress("gzip", &vec![0; 4 << 20]), usize::MAX).unwrap();
    assert!(chunks.iter().all(|chunk| chunk.len() < 2 << 20));
    assert_eq!(chunks.concat().len(), 4 << 20);
}

#[test]
fn a_body_that_is_not_compressed_as_it_says_is_an_error() {
    let whole = compress("gzip", b"some text");
    let plain = &b"some plain text"[..];
    for (coding, body) in [("gzip", &whole[..whole.len() - 3]), ("gzip", plain), ("deflate", plain)] {
        assert!(matches!(decode(coding, body, 5), Err(Error::Decode(_))));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_split_gives_the_same_text(plain in ".{0,2000}", coding in "gzip|deflate", piece_size in 1..3000_usize) {
        let chunks = decode(&coding, &compress(&coding, plain.as_bytes()), piece_size).unwrap();
        prop_assert_eq!(chunks.concat(), plain.as_bytes());
    }
}
