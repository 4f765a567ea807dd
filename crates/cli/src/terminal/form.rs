//! Asks a server's form at the terminal.

use cordis_host::text::safe_line;
use cordis_os::terminal::discard_typeahead;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::line::read_line;
use super::output::write_stderr;
use super::progress::pause_progress;

/// The forms of parallel calls take turns at the terminal.
static TERMINAL: Mutex<()> = Mutex::const_new(());

/// A form that cannot be shown, or that the user leaves with Ctrl-D, is cancelled instead of declined. The future is
/// dropped if the server withdraws the form or its call ends.
pub async fn ask(server: String, form: Value) -> Option<Value> {
    let _turn = TERMINAL.lock().await;
    let _paused = pause_progress();
    // What was typed before the form appeared is no answer to it.
    discard_typeahead();
    let server = safe_line(&server);
    let mut notice = WithdrawalNotice { server: &server, is_form_open: true };
    let answer = fill_in(&server, &form, read_line).await;
    notice.is_form_open = false;
    Some(answer.unwrap_or_else(|| json!({"action": "cancel"})))
}

/// Tells the user when a form is dropped while they are filling it in.
struct WithdrawalNotice<'a> {
    server: &'a str,
    is_form_open: bool,
}

impl Drop for WithdrawalNotice<'_> {
    fn drop(&mut self) {
        if self.is_form_open {
            // A half-typed answer must not reach the next question, the chat's prompt or the shell.
            discard_typeahead();
            write_stderr(&format!("The form of {} was withdrawn, and no answer was sent.\n", self.server));
        }
    }
}

/// `prompt` gives `None` at the end of input.
async fn fill_in<F: Future<Output = Option<String>>>(
    server: &str,
    form: &Value,
    mut prompt: impl FnMut(String) -> F,
) -> Option<Value> {
    let message = form["message"].as_str().unwrap_or_default();
    if yes_or_no(&prompt(format!("The server {server} asks: {message}\nAnswer it? [y/N] ")).await?) != Some(true) {
        return Some(json!({"action": "decline"}));
    }
    let schema = &form["requestedSchema"];
    let mut content = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == name));
        let may_be_empty = !is_required || field.get("default").is_some();
        let label = label(name, field, is_required);
        let mut question = format!("{label}: ");
        loop {
            let line = prompt(question).await?;
            let problem = match line.trim() {
                "" if may_be_empty => break,
                "" => "This is required.".into(),
                typed => match parse_answer(field, typed) {
                    Ok(value) => {
                        content.insert(name.clone(), value);
                        break;
                    }
                    Err(expected) => format!("That is not {expected}."),
                },
            };
            question = format!("{problem}\n{label}: ");
        }
    }
    Some(json!({"action": "accept", "content": content}))
}

fn choices(field: &Value) -> Vec<&str> {
    let field = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].into_iter().filter_map(|keyword| field[keyword].as_array()).flatten();
    listed.filter_map(|choice| choice.get("const").unwrap_or(choice).as_str()).collect()
}

fn label(name: &str, field: &Value, is_required: bool) -> String {
    let mut notes = Vec::from_iter(field["description"].as_str().map(String::from));
    let choices = choices(field);
    if !choices.is_empty() {
        notes.push(choices.join(" | "));
    }
    match field["type"].as_str() {
        Some("boolean") => notes.push("y/n".into()),
        Some("array") => notes.push("separated by commas".into()),
        _ => {}
    }
    match field.get("default") {
        Some(default) => notes.push(format!("default {default}")),
        None if !is_required => notes.push("optional".into()),
        None => {}
    }
    let title = field["title"].as_str().unwrap_or(name);
    if notes.is_empty() { title.into() } else { format!("{title} ({})", notes.join("; ")) }
}

fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// The value, or what was expected.
fn parse_answer(field: &Value, typed: &str) -> Result<Value, &'static str> {
    let choices = choices(field);
    let chosen = |text: &str| {
        (choices.is_empty() || choices.contains(&text)).then(|| Value::from(text)).ok_or("one of the choices")
    };
    let value = match field["type"].as_str() {
        Some("boolean") => yes_or_no(typed).ok_or("y or n")?.into(),
        Some("integer") => typed.parse::<i64>().map_err(|_| "a whole number")?.into(),
        Some("number") => typed.parse::<serde_json::Number>().map_err(|_| "a number")?.into(),
        Some("array") => typed.split(',').map(|item| chosen(item.trim())).collect::<Result<_, _>>()?,
        _ => chosen(typed)?,
    };
    let (size, bounds) = match &value {
        Value::String(text) => (Some(text.chars().count() as f64), ["minLength", "maxLength"]),
        Value::Array(items) => (Some(items.len() as f64), ["minItems", "maxItems"]),
        other => (other.as_f64(), ["minimum", "maximum"]),
    };
    let [least, most] = bounds.map(|keyword| field[keyword].as_f64());
    let is_within =
        size.is_none_or(|size| least.is_none_or(|least| size >= least) && most.is_none_or(|most| size <= most));
    if is_within { Ok(value) } else { Err("within the limits") }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_form_is_asked_until_each_field_is_right() {
        let properties = json!({
            "age": {"type": "integer", "minimum": 1},
            "size": {"type": "string", "oneOf": [{"const": "s"}, {"const": "m"}]},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
            "note": {"type": "string"},
        });
        let form = json!({"message": "Who?", "requestedSchema": {"properties": properties, "required": ["age"]}});
        let answer = |typed: &[&str]| {
            let mut typed = typed.iter();
            fill_in("s", &form, |_| std::future::ready(typed.next().map(ToString::to_string))).now_or_never().unwrap()
        };
        let accepted = json!({"action": "accept", "content": {"age": 7, "size": "m", "tags": ["a", "b"]}});
        assert_eq!(answer(&["y", "", "x", "0", "7", "xl", "m", "a, b", ""]), Some(accepted));
        assert_eq!(answer(&[""]), Some(json!({"action": "decline"})));
        assert_eq!(answer(&["y", "7"]), None);
    }
}
