//! Makes an `outputSchema` one that Ajv compiles.
//!
//! The TypeScript 1.x client compiles every tool's `outputSchema` while it lists, and fails the list if one throws.
//! It then checks each result against that schema, so a repair may make a schema looser but never stricter.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::keywords::{Verdict, exempts_values, inverts_subschemas, is_schema, judge};
use super::references::{References, has_cycle};
use super::shape::{Fit, Losses};
use crate::json;
use crate::schema::Node;

/// The one schema that Ajv has without fetching it.
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema";
/// Ajv compiles by recursion, through references too, and runs out of stack some way beyond this depth.
const MAX_DEPTH: usize = 256;
/// One repair can call for another, as when a reference led into a part that was left out.
const MAX_ROUNDS: usize = 4;
/// Paths repeat their keys, so the text that repairs add is limited to this multiple of the schema's length.
const MAX_GROWTH: usize = 16;

/// No part of the schema can be kept.
struct Unusable;

/// New JSON for the nodes that start at these places, or `None` for a member to leave out.
type Edits = BTreeMap<usize, Option<String>>;

pub(super) fn fit_compilable(original: &str, losses: &mut Losses) -> Fit {
    let mut repaired = None;
    for _ in 0..MAX_ROUNDS {
        match repair_once(repaired.as_deref().unwrap_or(original), losses) {
            Ok(Some(schema)) => repaired = Some(schema),
            Ok(None) => return repaired.map_or(Fit::Sound, Fit::Repaired),
            Err(Unusable) => break,
        }
    }
    Fit::Unusable
}

/// The schema with the faults repaired that it has now. `None` if it has none.
fn repair_once(schema: &str, losses: &mut Losses) -> Result<Option<String>, Unusable> {
    let root = Node::parse(schema).ok_or(Unusable)?;
    let mut check = Check {
        root: &root,
        references: References::of(&root),
        visited: HashSet::new(),
        targets: HashMap::new(),
        edits: Edits::new(),
        lost: Vec::new(),
        can_loosen: true,
        spare_bytes: MAX_GROWTH * schema.len(),
    };
    // Each reference becomes a path from the root, after which the labels are not needed.
    if check.references.has_unsafe_label {
        if check.references.has_dynamic_scope {
            return Err(Unusable);
        }
        check.edits.extend(check.references.labels.iter().map(|label| (label.span.start, None)));
    }
    check.schema(&root, 0)?;
    if has_cycle(&check.targets) || (!check.lost.is_empty() && !check.can_loosen) {
        return Err(Unusable);
    }
    if check.edits.is_empty() {
        return Ok(None);
    }
    losses.0.append(&mut check.lost);
    let mut repaired = String::with_capacity(schema.len());
    write_edited(&root, &check.edits, &mut repaired);
    Ok(Some(repaired))
}

/// Visits what Ajv would compile: the root, and all that it includes or refers to.
struct Check<'n, 'a> {
    root: &'n Node<'a>,
    references: References<'n, 'a>,
    visited: HashSet<usize>,
    /// For each schema with a `$ref`, the schema that it names.
    targets: HashMap<usize, usize>,
    edits: Edits,
    lost: Vec<String>,
    /// Whether leaving out a part can only make the whole accept more.
    can_loosen: bool,
    spare_bytes: usize,
}

impl<'n, 'a> Check<'n, 'a> {
    fn schema(&mut self, schema: &'n Node<'a>, depth: usize) -> Result<(), Unusable> {
        if depth > MAX_DEPTH {
            return Err(Unusable);
        }
        if !self.visited.insert(schema.span.start) {
            return Ok(());
        }
        let mut seen = HashSet::new();
        // JavaScript keeps the last of repeated keys.
        for keyword in schema.children.iter().rev().filter(|keyword| seen.insert(&*keyword.key)) {
            self.can_loosen &= !inverts_subschemas(&keyword.key);
            match judge(keyword, schema) {
                Verdict::Sound => {}
                Verdict::Subschema => self.schema(keyword, depth + 1)?,
                Verdict::Subschemas => self.subschemas(keyword, depth + 1)?,
                Verdict::Reference => self.reference(keyword, schema, depth + 1)?,
                Verdict::Meaningless => drop(self.edits.insert(keyword.span.start, None)),
                Verdict::Odd => {
                    self.can_loosen &= !exempts_values(&keyword.key);
                    self.lose(keyword, None)?;
                }
            }
        }
        Ok(())
    }

    fn subschemas(&mut self, keyword: &'n Node<'a>, depth: usize) -> Result<(), Unusable> {
        for child in &keyword.children {
            if is_schema(child) {
                self.schema(child, depth)?;
            } else if keyword.key == "dependencies" && child.is_array() {
                // Here a list of required names may stand in place of a schema.
            } else if matches!(child.raw, "null" | "[]") {
                self.edits.insert(child.span.start, Some("{}".into()));
            } else {
                self.lose(child, Some("{}".into()))?;
            }
        }
        Ok(())
    }

    fn reference(&mut self, keyword: &'n Node<'a>, schema: &'n Node<'a>, depth: usize) -> Result<(), Unusable> {
        let reference = keyword.text().unwrap_or_default();
        let Some(target) = self.references.resolve(schema, &reference).filter(|target| is_schema(target)) else {
            return if reference.trim_end_matches('#') == DRAFT_7 { Ok(()) } else { self.lose(keyword, None) };
        };
        // Ajv does not find an anchor on the root. A reference by address would break if the root lost its `$id`.
        let can_stay = if target.span == self.root.span { reference == "#" } else { reference.starts_with('#') };
        if self.references.has_unsafe_label || !can_stay {
            let pointer = self.references.pointer_to(target);
            self.spend(pointer.len())?;
            self.edits.insert(keyword.span.start, Some(json::quote(&pointer)));
        }
        self.targets.insert(schema.span.start, target.span.start);
        self.schema(target, depth)
    }

    fn lose(&mut self, node: &Node<'a>, replacement: Option<String>) -> Result<(), Unusable> {
        let path = self.root.steps_to(node).map(|step| step.name()).collect::<Vec<_>>().join(".");
        self.spend(path.len())?;
        self.lost.push(path);
        self.edits.insert(node.span.start, replacement);
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Unusable> {
        self.spare_bytes = self.spare_bytes.checked_sub(bytes).ok_or(Unusable)?;
        Ok(())
    }
}

fn write_edited(node: &Node<'_>, edits: &Edits, output: &mut String) {
    if edits.range(node.span.start + 1..node.span.end).next().is_none() {
        output.push_str(node.raw);
        return;
    }
    output.push(if node.is_object() { '{' } else { '[' });
    let kept = node.children.iter().filter(|child| !matches!(edits.get(&child.span.start), Some(None)));
    for (index, child) in kept.enumerate() {
        if index > 0 {
            output.push(',');
        }
        if node.is_object() {
            output.extend([&json::quote(&child.key), ":"]);
        }
        match edits.get(&child.span.start) {
            Some(Some(replacement)) => output.push_str(replacement),
            _ => write_edited(child, edits, output),
        }
    }
    output.push(if node.is_object() { '}' } else { ']' });
}
