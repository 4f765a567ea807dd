//! Fits a JSON value to a described shape.

use std::borrow::Cow;

use crate::json::edit::{is_array, is_object};
use crate::{Object, json};

/// What a value must look like.
pub(super) enum Shape {
    Text,
    Boolean,
    /// One of these strings.
    Choice(&'static [&'static str]),
    /// An array. An odd item is left out.
    List(&'static Shape),
    /// An object, of which these members are checked.
    Record(&'static [Field]),
    /// A value that this function accepts.
    Accepted(fn(&str) -> bool),
    /// A value that this function judges, and may repair.
    Custom(fn(&str, &mut Losses) -> Fit),
}

/// A member of an object.
pub(super) struct Field {
    key: &'static str,
    shape: Shape,
    if_absent: IfAbsent,
}

/// What becomes of a member that is missing, null or unusable.
enum IfAbsent {
    LeaveOut,
    /// The object is unusable without it.
    Reject,
    /// It gets this JSON value.
    Use(&'static str),
    /// It gets the value of this other member.
    CopyOf(&'static str),
}

impl Field {
    pub const fn optional(key: &'static str, shape: Shape) -> Self {
        Self { key, shape, if_absent: IfAbsent::LeaveOut }
    }

    pub const fn required(key: &'static str, shape: Shape) -> Self {
        Self { key, shape, if_absent: IfAbsent::Reject }
    }

    pub const fn with_default(key: &'static str, shape: Shape, json: &'static str) -> Self {
        Self { key, shape, if_absent: IfAbsent::Use(json) }
    }

    pub const fn or_copy_of(key: &'static str, shape: Shape, other_key: &'static str) -> Self {
        Self { key, shape, if_absent: IfAbsent::CopyOf(other_key) }
    }
}

/// How a value fits its shape.
pub(super) enum Fit {
    Sound,
    /// This JSON takes its place.
    Repaired(String),
    /// It says nothing, as null does, so nothing is lost without it.
    Empty,
    Unusable,
}

/// The paths of the parts that were left out, each relative to the value that is being fitted.
#[derive(Default)]
pub(super) struct Losses(pub Vec<String>);

impl Losses {
    /// Runs `fit` on the part under `key`, and notes what is lost there.
    pub fn within(&mut self, key: impl std::fmt::Display, fit: impl FnOnce(&mut Self) -> Fit) -> Fit {
        let earlier = self.0.len();
        let fit = fit(self);
        if matches!(fit, Fit::Unusable) {
            self.0.truncate(earlier);
            self.0.push(key.to_string());
        } else {
            for path in &mut self.0[earlier..] {
                *path = format!("{key}.{path}");
            }
        }
        fit
    }
}

impl Shape {
    pub fn fit(&self, value: &str, losses: &mut Losses) -> Fit {
        let is_sound = match self {
            _ if value == "null" => return Fit::Empty,
            Self::Text => value.starts_with('"'),
            Self::Boolean => matches!(value, "true" | "false"),
            Self::Choice(choices) => json::unquote(value).is_some_and(|text| choices.contains(&&*text)),
            Self::Accepted(accepts) => accepts(value),
            Self::List(item) => return fit_list(item, value, losses),
            Self::Record(fields) => return fit_record(fields, value, losses),
            Self::Custom(fit) => return fit(value, losses),
        };
        if is_sound { Fit::Sound } else { Fit::Unusable }
    }
}

/// The fit of a value that should have been an object. PHP writes an empty object as `[]`.
pub(super) fn fit_of_non_object(value: &str) -> Fit {
    if is_array(value) && json::items(value).is_empty() { Fit::Empty } else { Fit::Unusable }
}

fn fit_list(shape: &Shape, value: &str, losses: &mut Losses) -> Fit {
    if !is_array(value) {
        return Fit::Unusable;
    }
    let mut kept: Vec<Cow<'_, str>> = Vec::new();
    let mut changed = false;
    for (index, item) in json::items(value).into_iter().enumerate() {
        let fit = losses.within(index, |losses| shape.fit(item, losses));
        changed |= !matches!(fit, Fit::Sound);
        match fit {
            Fit::Sound => kept.push(item.into()),
            Fit::Repaired(item) => kept.push(item.into()),
            Fit::Empty | Fit::Unusable => {}
        }
    }
    if changed { Fit::Repaired(json::list(kept)) } else { Fit::Sound }
}

pub(super) fn fit_record(fields: &[Field], value: &str, losses: &mut Losses) -> Fit {
    if !is_object(value) {
        return fit_of_non_object(value);
    }
    let mut object = Object::parse(value);
    let mut changed = false;
    for Field { key, shape, if_absent } in fields {
        let member = object.get_nullable(key);
        let replacement = match member.map_or(Fit::Empty, |it| losses.within(key, |losses| shape.fit(it, losses))) {
            // Parsers differ over a repeated key, and that of the Rust SDK refuses it.
            Fit::Sound if object.iter().filter(|(other, _)| other == key).count() > 1 => member.map(str::to_owned),
            Fit::Sound => continue,
            Fit::Repaired(json) => Some(json),
            Fit::Empty | Fit::Unusable => match if_absent {
                IfAbsent::LeaveOut => None,
                IfAbsent::Use(json) => Some((*json).to_owned()),
                IfAbsent::CopyOf(other_key) => object.get(other_key).map(str::to_owned),
                IfAbsent::Reject => {
                    if member.is_none_or(|value| value == "null") {
                        losses.0.push((*key).to_owned());
                    }
                    return Fit::Unusable;
                }
            },
        };
        changed |= member.is_some() || replacement.is_some();
        match replacement {
            Some(json) => object.set(key, json),
            None => drop(object.remove(key)),
        }
    }
    if changed { Fit::Repaired(object.to_json()) } else { Fit::Sound }
}
