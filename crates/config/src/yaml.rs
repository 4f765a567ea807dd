//! Builds [`Node`]s from a YAML parser's events. `serde_yaml` and its forks cannot be used: they drop the `!!js` tag
//! without a word, which would turn an expression into its own source text.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use crate::error::ConfigError;
use crate::location::Location;
use crate::node::{Member, Node, Value, plain_value};

const MAX_DEPTH: usize = 64;
/// Bounds what aliases expand to: one unit a node, and one for each 64 bytes of text.
const MAX_WEIGHT: usize = 1_000_000;

/// Parses one YAML or JSON document. An empty or comment-only text is null.
///
/// ```
/// use cordis_config::{Value, parse};
///
/// let node = parse("cwd: !!js process.cwd()", "cordis.yml".as_ref()).unwrap();
/// assert_eq!(node.get("cwd").unwrap().value, Value::Expression("process.cwd()".into()));
/// ```
pub fn parse(text: &str, file: &Path) -> Result<Node, ConfigError> {
    let mut builder =
        Builder { text, parser: Parser::new_from_str(text), file: file.into(), anchors: HashMap::new(), weight: 0 };
    let mut root = Node { at: Location::of_file(file), value: Value::Null };
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(root),
            (event, at) if event.is_node() => match builder.node(event, at, 0)?.node {
                Node { value: Value::Null, .. } => {}
                node if root.value == Value::Null => root = node,
                node => {
                    return Err(ConfigError::new(
                        &node.at,
                        "a second YAML document starts here; remove the `---` before it",
                    ));
                }
            },
            _ => {}
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    file: Arc<Path>,
    anchors: HashMap<usize, Built>,
    weight: usize,
}

/// A finished node, with what is needed to check the limits.
#[derive(Clone)]
struct Built {
    node: Node,
    /// Its share of [`MAX_WEIGHT`], which each alias of it adds again.
    weight: usize,
    /// How many levels of values it holds.
    height: usize,
    /// For a scalar without quotes or a tag, how many characters it was typed with.
    plain_length: Option<usize>,
}

impl<'a> Builder<'a> {
    fn location(&self, marker: &Marker) -> Location {
        Location { file: Arc::clone(&self.file), line: marker.line(), column: marker.col() + 1 }
    }

    fn next(&mut self) -> Result<(Event<'a>, Location), ConfigError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.location(&span.start))),
            Some(Err(error)) => {
                let at = self.location(error.marker());
                Err(ConfigError::new(&at, format!("not valid YAML: {}{}", error.info(), hint(self.text, at.line))))
            }
            None => Ok((Event::stream_end(), Location::of_file(&self.file))),
        }
    }

    /// Adds to the weight of the file, and checks both limits.
    fn add_weight(&mut self, weight: usize, depth: usize, at: &Location) -> Result<(), ConfigError> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            Err(ConfigError::new(at, format!("the file, with its aliases expanded, has more than {MAX_WEIGHT} values")))
        } else if depth > MAX_DEPTH {
            Err(ConfigError::new(at, format!("values nest more than {MAX_DEPTH} levels deep")))
        } else {
            Ok(())
        }
    }

    fn node(&mut self, event: Event<'a>, at: Location, depth: usize) -> Result<Built, ConfigError> {
        if let Some(id) = event.alias_id() {
            let anchored =
                self.anchors.get(&id).ok_or_else(|| ConfigError::new(&at, "this alias lies inside its own anchor"))?;
            self.add_weight(anchored.weight, depth + anchored.height, &at)?;
            return Ok(self.anchors[&id].clone());
        }
        let weight_before = self.weight;
        self.add_weight(1 + event.scalar().map_or(0, |(text, _)| text.len() / 64), depth, &at)?;
        let (value, height) = match event.scalar() {
            Some((text, style)) => (scalar(text, style, event.tag()).map_err(|why| ConfigError::new(&at, why))?, 0),
            None if event.tag().is_some_and(|tag| !matches!(tag.core_suffix(), Some("map" | "seq"))) => {
                return Err(ConfigError::new(
                    &at,
                    "a list or mapping takes no tag; quote an expression that starts with [ or {",
                ));
            }
            None => {
                let (children, height) = self.children(depth + 1)?;
                match event {
                    Event::MappingStart { .. } => (mapping(children)?, height),
                    _ => (Value::List(children.into_iter().map(|child| child.node).collect()), height),
                }
            }
        };
        let plain_length = match event.scalar().filter(|_| event.tag().is_none()) {
            Some((_, ScalarStyle::Plain { implicit: true, .. })) => Some(0),
            Some((text, ScalarStyle::Plain { .. })) => Some(text.chars().count()),
            _ => None,
        };
        let built = Built { node: Node { at, value }, weight: self.weight - weight_before, height, plain_length };
        if let Some(id) = event.anchor_id() {
            self.add_weight(built.weight, depth, &built.node.at)?;
            self.anchors.insert(id, built.clone());
        }
        Ok(built)
    }

    fn children(&mut self, depth: usize) -> Result<(Vec<Built>, usize), ConfigError> {
        let mut children = Vec::new();
        let mut height = 0;
        loop {
            let (event, at) = self.next()?;
            if !event.is_node() {
                return Ok((children, height));
            }
            let child = self.node(event, at, depth)?;
            height = height.max(child.height + 1);
            children.push(child);
        }
    }
}

/// A likely cause of a syntax error at `line` that is hard to see. The parser often notices one a line late.
fn hint(text: &str, line: usize) -> &'static str {
    let near = || text.lines().take(line).skip(line.saturating_sub(2));
    if near().any(|line| line.contains('\u{a0}')) {
        "; this line or the one before has a no-break space, which YAML does not take for a space"
    } else if near().any(|line| line.starts_with("```")) {
        "; remove the Markdown fence"
    } else if near()
        .any(|line| line.split_once("!!js ").is_some_and(|(_, rest)| !rest.starts_with(['\'', '"', '>', '|'])))
    {
        "; the expression may need quotes around it"
    } else {
        ""
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
    let untagged = || match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        _ if plain_value(text).is_some() => Value::Plain(text.into()),
        _ => Value::Text(text.into()),
    };
    let Some(tag) = tag else {
        return Ok(if matches!(style, ScalarStyle::Plain { .. }) { untagged() } else { Value::Text(text.into()) });
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("js") => Ok(Value::Expression(text.into())),
        Some("str") => Ok(Value::Text(text.into())),
        Some("null" | "bool" | "int" | "float") => Ok(untagged()),
        // The tag is not repeated: it may be a password that starts with `!`.
        _ => Err("unknown tag; an expression is written !!js, and text that starts with ! needs quotes"),
    }
}

/// `children` has keys and values in turn.
fn mapping(children: Vec<Built>) -> Result<Value, ConfigError> {
    let mut members = Vec::new();
    let mut merged = Vec::new();
    let mut keys = HashSet::new();
    refuse_split_values(&children)?;
    let mut children = children.into_iter();
    while let (Some(Built { node: key, plain_length, .. }), Some(Built { node, .. })) =
        (children.next(), children.next())
    {
        match key.text() {
            Some("<<") if plain_length.is_some() => {
                merged.extend(if let Value::List(sources) = node.value { sources } else { vec![node] })
            }
            Some(name) if keys.insert(name.to_owned()) => members.push(Member { key: name.into(), at: key.at, node }),
            Some(name) => return Err(ConfigError::new(&key.at, format!("the key `{name}` is given twice"))),
            None => return Err(ConfigError::new(&key.at, "a key must be text")),
        }
    }
    for source in merged {
        let Value::Map(inherited) = source.value else {
            return Err(ConfigError::new(&source.at, "only mappings can be merged with <<"));
        };
        members.extend(inherited.into_iter().filter(|member| keys.insert(member.key.clone())));
    }
    Ok(Value::Map(members))
}

/// In `{a: one,two}` the comma ends the value, and `two` is a key. It may be half a password, so it is not repeated.
fn refuse_split_values(children: &[Built]) -> Result<(), ConfigError> {
    for neighbours in children.windows(3).skip(1).step_by(2) {
        let [value, next_key, next_value] = neighbours else { continue };
        let Some(length) = value.plain_length else { continue };
        let at = &value.node.at;
        let key_touches_comma = next_key.node.at.line == at.line && next_key.node.at.column == at.column + length + 1;
        if key_touches_comma && next_value.plain_length == Some(0) {
            return Err(ConfigError::new(at, "between { and } a comma ends a value; put quotes around this one"));
        }
    }
    Ok(())
}
