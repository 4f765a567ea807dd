//! Resolves the `$ref`s of one schema, without fetching anything.

use std::collections::{HashMap, HashSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::schema::Node;

/// The address of a schema that names none, against which relative ids are resolved.
const UNNAMED: &str = "schema://unnamed/";
/// Each reference is resolved against an id, so an id without a limit would make the work quadratic.
const MAX_ID_BYTES: usize = 2048;
/// The keys that every JavaScript object has, besides those that start with two underscores.
const INHERITED_KEYS: [&str; 7] =
    ["constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"];
const ESCAPED_IN_POINTER: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'$').remove(b'_').remove(b'-').remove(b'.').remove(b'~');

/// The places in one schema that a reference can name. A node is identified by where it starts.
pub(super) struct References<'n, 'a> {
    root: &'n Node<'a>,
    /// The address of each schema that has an `$id`.
    addresses: HashMap<usize, Url>,
    /// The schemas by address and anchor, either of which may be empty. `None` if different ones share the name.
    named: HashMap<(String, String), Option<&'n Node<'a>>>,
    /// The members of each object that a pointer has led through, so that many pointers into it stay cheap.
    indexes: HashMap<usize, HashMap<&'n str, &'n Node<'a>>>,
    /// The `$id` and `$anchor` members, but for a sound `$id` of the root.
    pub labels: Vec<&'n Node<'a>>,
    /// Whether a label is malformed, is repeated, or could clash with the `$id` of another tool's schema.
    pub has_unsafe_label: bool,
    /// Whether the meaning of the schema depends on where its documents begin, so that no label can be removed.
    pub has_dynamic_scope: bool,
}

impl<'n, 'a> References<'n, 'a> {
    pub fn of(root: &'n Node<'a>) -> Self {
        let mut references = Self {
            root,
            addresses: HashMap::new(),
            named: HashMap::new(),
            indexes: HashMap::new(),
            labels: Vec::new(),
            has_unsafe_label: false,
            has_dynamic_scope: false,
        };
        references.collect(root, None);
        references
    }

    fn collect(&mut self, schema: &'n Node<'a>, outer_address: Option<&Url>) {
        let id = schema.document_id();
        let own_address = id.as_ref().and_then(|id| join(outer_address, id));
        let address = own_address.as_ref().or(outer_address);
        let is_root = schema.span == self.root.span;
        let keeps_id =
            is_root && id.zip(own_address.as_ref()).is_some_and(|(id, address)| is_sound_root_id(&id, address));
        for keyword in &schema.children {
            match &*keyword.key {
                "$id" if keeps_id => {}
                "$id" => {
                    // Up to draft 7, this is how an anchor is written.
                    if let Some(anchor) = keyword.text().as_deref().and_then(|id| id.strip_prefix('#')) {
                        self.name(address, anchor, schema);
                    }
                    self.labels.push(keyword);
                    self.has_unsafe_label = true;
                }
                "$anchor" | "$dynamicAnchor" => {
                    let anchor = keyword.text().filter(|anchor| is_anchor(anchor));
                    self.has_unsafe_label |= !anchor.is_some_and(|anchor| self.name(address, &anchor, schema));
                    self.has_dynamic_scope |= keyword.key == "$dynamicAnchor";
                    self.labels.push(keyword);
                }
                "$dynamicRef" | "$recursiveRef" => self.has_dynamic_scope = true,
                _ => {}
            }
        }
        if let Some(own_address) = &own_address {
            self.name(Some(own_address), "", schema);
            self.addresses.insert(schema.span.start, own_address.clone());
        }
        for subschema in schema.subschemas() {
            self.collect(subschema, address);
        }
    }

    /// Notes a schema's name, and tells whether that was still free.
    fn name(&mut self, address: Option<&Url>, anchor: &str, schema: &'n Node<'a>) -> bool {
        let mut is_free = true;
        let entry = self.named.entry((document(address).into(), anchor.into())).and_modify(|holder| {
            is_free = false;
            *holder = holder.filter(|holder| holder.raw == schema.raw);
        });
        entry.or_insert(Some(schema));
        is_free
    }

    /// What `reference`, written in `schema`, names. `None` if that is not in this schema, or is ambiguous.
    pub fn resolve(&mut self, schema: &Node<'a>, reference: &str) -> Option<&'n Node<'a>> {
        let (location, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let enclosing = self.enclosing_document(schema);
        let base = self.addresses.get(&enclosing.span.start);
        let address = if location.is_empty() { None } else { Some(join(base, location)?) };
        let lookup = |anchor: &str| *self.named.get(&(document(address.as_ref().or(base)).into(), anchor.into()))?;
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return lookup(fragment);
        }
        let start = if location.is_empty() { enclosing } else { lookup("")? };
        fragment.split('/').skip(1).try_fold(start, |parent, segment| self.child(parent, segment))
    }

    /// The reference that names a node by its path from the root.
    pub fn pointer_to(&self, node: &Node<'a>) -> String {
        let mut pointer = String::from("#");
        for step in self.root.steps_to(node) {
            let segment = step.name().replace('~', "~0").replace('/', "~1");
            pointer.push('/');
            pointer.extend(utf8_percent_encode(&segment, ESCAPED_IN_POINTER));
        }
        pointer
    }

    fn enclosing_document(&self, schema: &Node<'a>) -> &'n Node<'a> {
        if self.addresses.is_empty() {
            return self.root;
        }
        let enclosing = self.root.steps_to(schema).map(|step| step.node);
        enclosing.filter(|node| self.addresses.contains_key(&node.span.start)).last().unwrap_or(self.root)
    }

    fn child(&mut self, parent: &'n Node<'a>, segment: &str) -> Option<&'n Node<'a>> {
        // JavaScript refuses a percent sign that starts no escape.
        let starts_escape = |rest: &str| rest.get(..2).is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
        if !segment.split('%').skip(1).all(starts_escape) {
            return None;
        }
        let key = percent_decode_str(segment).decode_utf8().ok()?.replace("~1", "/").replace("~0", "~");
        if parent.is_array() {
            return parent.children.get(key.parse().ok().filter(|index: &usize| index.to_string() == key)?);
        }
        let index = || parent.children.iter().map(|child| (&*child.key, child)).collect();
        let members = self.indexes.entry(parent.span.start).or_insert_with(index);
        // On its way through `$defs`, Ajv takes a definition that is named `$id` for an id, and throws.
        let misleads_ajv = parent.key == "$defs" && members.contains_key("$id");
        members.get(&*key).copied().filter(|_| !misleads_ajv)
    }
}

/// Whether following `$ref` from schema to schema ever leads in a circle. `targets` maps each to the next.
pub(super) fn has_cycle(targets: &HashMap<usize, usize>) -> bool {
    let mut known_to_end: HashSet<&usize> = HashSet::new();
    for start in targets.keys() {
        let mut chain = HashSet::new();
        let mut next = Some(start);
        while let Some(current) = next.filter(|current| !known_to_end.contains(current)) {
            if !chain.insert(current) {
                return true;
            }
            next = targets.get(current);
        }
        known_to_end.extend(chain);
    }
    false
}

fn join(base: Option<&Url>, relative: &str) -> Option<Url> {
    let joined = match base {
        Some(base) => base.join(relative),
        None => Url::parse(UNNAMED).and_then(|base| base.join(relative)),
    };
    joined.ok().filter(|address| address.as_str().len() <= MAX_ID_BYTES)
}

/// An address without its fragment.
fn document(address: Option<&Url>) -> &str {
    address.map_or("", |address| &address[..url::Position::AfterQuery])
}

/// Whether Ajv surely takes this as the name of a new schema. To remove an id is harmless, so only plain ones pass.
fn is_sound_root_id(id: &str, address: &Url) -> bool {
    let id = id.strip_suffix('#').unwrap_or(id);
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~/:".contains(&byte));
    let is_normalized = document(Some(address)).trim_start_matches(UNNAMED) == id;
    let is_malformed_urn = address.scheme() == "urn" && !starts_with_namespace(address.path());
    // Ajv looks the id up in a JavaScript object, which also holds the schemas of JSON Schema itself.
    let is_taken =
        id.starts_with("__") || INHERITED_KEYS.contains(&id) || address.host_str() == Some("json-schema.org");
    is_plain && is_normalized && !is_malformed_urn && !is_taken
}

/// Whether what follows `urn:` is a namespace and a name, as RFC 8141 requires.
fn starts_with_namespace(path: &str) -> bool {
    let Some((namespace, name)) = path.split_once(':') else { return false };
    let is_word = namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_word && !namespace.starts_with('-') && (2..=32).contains(&namespace.len()) && !name.is_empty()
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
