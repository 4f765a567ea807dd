//! `server [TOOLS [RESOURCES [PROPERTIES]] | http]`: a handshake-era server that answers from prepared text.
//!
//! With `PROPERTIES`, it also has the tool `wide`, whose schemas have that many.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::Engine;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const PAGE: usize = 200;
const PROSE: &str = "2027-03-14 WARN \"disk\" at 91% on /var/lib\\cache\n\tRésumé of the night: naïve retries made it worse; 磁盘 is fine now, and nothing else has changed.\n";
const VERBS: [&str; 7] = ["create", "list", "delete", "update", "export", "archive", "compare"];
const NOUNS: [&str; 9] =
    ["invoice", "branch", "ticket", "customer", "alert", "table", "message", "backup", "dashboard"];

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    cursor: &'a str,
    uri: &'a str,
    arguments: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    n: usize,
}

#[derive(Default)]
struct Server {
    offer: Offer,
    prepared: HashMap<(String, usize), String>,
}

/// How much a server lists.
#[derive(Default, Clone, Copy)]
struct Offer {
    tools: usize,
    resources: usize,
    properties: usize,
}

pub fn run(options: &[String]) -> anyhow::Result<()> {
    if options.first().is_some_and(|option| option == "http") {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        println!("http://{}/mcp", listener.local_addr()?);
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(|| serve_http(stream))));
    }
    let count = |position: usize| options.get(position).map_or(Ok(0), |count| count.parse::<usize>());
    let offer = Offer { tools: count(0)?, resources: count(1)?, properties: count(2)? };
    let mut server = Server { offer, ..Server::default() };
    let output = std::fs::File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?);
    let (mut input, mut output, mut line) =
        (BufReader::with_capacity(1 << 16, io::stdin()), BufWriter::with_capacity(1 << 16, output), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        server.answer(&line).into_iter().flatten().try_for_each(|piece| output.write_all(piece.as_bytes()))?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

fn serve_http(stream: TcpStream) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let (mut server, mut input) = (Server::default(), BufReader::new(&stream));
    loop {
        let head: Vec<_> = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        input.read_exact(&mut body)?;
        let (status, answer) =
            match (head.first().ok_or(io::Error::other("closed"))?.starts_with("POST"), server.answer(&body)) {
                (true, Some(answer)) => ("200 OK", answer.concat()),
                (true, None) => ("202 Accepted", String::new()),
                (false, _) => ("405 Method Not Allowed", String::new()),
            };
        (&stream).write_all(
            format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{answer}",
                answer.len()
            )
            .as_bytes(),
        )?;
    }
}

impl Server {
    fn answer<'a>(&'a mut self, message: &'a [u8]) -> Option<[&'a str; 5]> {
        let Request { id, method, params } = serde_json::from_slice(message).ok()?;
        let (kind, n) = if method == "tools/call" {
            (params.name, params.arguments.n)
        } else if let Some(bytes) = params.uri.strip_prefix("text://bytes/") {
            (method, bytes.parse().ok()?)
        } else {
            (method, params.cursor.parse().unwrap_or(0))
        };
        let offer = self.offer;
        let outcome = self.prepared.entry((kind.into(), n)).or_insert_with(|| match result(kind, n, offer) {
            Some(result) => format!(r#""result":{result}"#),
            None => r#""error":{"code":-32601,"message":"Method not found"}"#.into(),
        });
        Some([r#"{"jsonrpc":"2.0","id":"#, id?.get(), ",", outcome, "}\n"])
    }
}

fn result(kind: &str, n: usize, offer: Offer) -> Option<Value> {
    Some(match kind {
        "initialize" => {
            let capabilities =
                if offer.resources > 0 { json!({"tools": {}, "resources": {}}) } else { json!({"tools": {}}) };
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"name": "speed", "version": "1"}})
        }
        "ping" => json!({}),
        "tools/list" if offer.properties > 0 => json!({"tools": [wide_tool(offer.properties)]}),
        "tools/list" => page(n, offer.tools),
        "wide" => json!({"content": [], "structuredContent": {"field_0": "a0"}}),
        "resources/list" => page_of_resources(n, offer.resources),
        "resources/templates/list" => {
            json!({"resourceTemplates": [{"uriTemplate": "text://bytes/{n}", "name": "text"}]})
        }
        "resources/read" => json!({"contents": [{"uri": format!("text://bytes/{n}"), "text": prose(n)}]}),
        "text" => {
            json!({"content": [{"type": "text", "text": prose(n)}]})
        }
        "rows" | "checked_rows" => {
            let row = |id| json!({"id": id, "city": format!("Town {id}"), "height": id as f64 * 0.37, "coastal": id % 2 == 0, "codes": [id % 7, id % 11]});
            json!({"content": [], "structuredContent": {"rows": (0..n).map(row).collect::<Value>()}})
        }
        "images" => json!({"content": (0..n).map(picture).collect::<Value>()}),
        _ => return None,
    })
}

fn prose(bytes: usize) -> String {
    PROSE.repeat(bytes / PROSE.len()) + &".".repeat(bytes % PROSE.len())
}

fn wide_tool(properties: usize) -> Value {
    let property = |index| (format!("field_{index}"), json!({"type": "string", "pattern": format!("^[a-z]+{index}$")}));
    let schema = json!({"type": "object", "properties": (0..properties).map(property).collect::<Value>()});
    json!({"name": "wide", "inputSchema": schema, "outputSchema": schema})
}

fn page_of_resources(start: usize, resources: usize) -> Value {
    let resource = |index| json!({"uri": format!("note://archive/{index}"), "name": format!("Note {index}"), "mimeType": "text/plain"});
    let mut page = json!({"resources": (start..resources.min(start + PAGE)).map(resource).collect::<Value>()});
    if start + PAGE < resources {
        page["nextCursor"] = (start + PAGE).to_string().into();
    }
    page
}

fn page(start: usize, tools: usize) -> Value {
    let size = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let fields = json!({"id": {"type": "integer"}, "city": {"type": "string"}, "height": {"type": "number"}, "codes": {"items": {"type": "integer"}}});
    let checked = json!({"type": "object", "properties": {"rows": {"type": "array", "items": {"type": "object", "properties": fields, "required": ["id"]}}}});
    let own = ["text", "rows", "images"].map(|name| json!({"name": name, "inputSchema": size}));
    let own = own
        .into_iter()
        .chain([json!({"name": "checked_rows", "inputSchema": size, "outputSchema": checked})])
        .filter(|_| start == 0);
    let filler = |index: usize| {
        let (verb, noun) = (VERBS[index % VERBS.len()], NOUNS[index % NOUNS.len()]);
        let text = |about: &str| json!({"type": "string", "description": format!("The {about} of the {noun}.")});
        let properties = json!({"id": text("identifier"), "owner": text("owner"), "since": text("earliest date"), "dryRun": {"type": "boolean", "default": false}});
        let description = format!(
            "Use this to {verb} a {noun} in workspace {index}. It needs write access, and returns the \"{noun}\" as it was before."
        );
        json!({"name": format!("{verb}_{noun}_{index}"), "description": description, "inputSchema": {"type": "object", "properties": properties, "required": ["id"]}})
    };
    let mut page = json!({"tools": own.chain((start..tools.min(start + PAGE)).map(filler)).collect::<Value>()});
    if start + PAGE < tools {
        page["nextCursor"] = (start + PAGE).to_string().into();
    }
    page
}

/// A PNG of 640 by 480 pixels.
fn picture(seed: usize) -> Value {
    let pixels = image::RgbImage::from_fn(640, 480, |x, y| image::Rgb([(x * y / 97) as u8, (x ^ y) as u8, seed as u8]));
    let mut png = Cursor::new(Vec::new());
    pixels.write_to(&mut png, image::ImageFormat::Png).expect("a PNG");
    json!({"type": "image", "mimeType": "image/png", "data": base64::prelude::BASE64_STANDARD.encode(png.into_inner())})
}
