//! Groups the commands by task in `--help`, which clap can only list under one heading.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Agents", &["connect", "disconnect", "serve"]),
    ("Servers", &["add", "import", "disable", "enable", "remove", "secret", "login", "logout", "reload", "stop"]),
    ("Using tools", &["tools", "call", "prompts", "resources", "chat"]),
    ("Seeing what happens", &["status", "doctor", "logs", "calls", "config"]),
    ("Limiting access", &["pin", "unpin", "token", "trust"]),
    ("Editors and shells", &["schema", "completions"]),
];

pub fn group_commands(root: Command) -> Command {
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = write!(template, "\n{heading}{title}:{heading:#}\n");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{:<12}{literal:#} {about}", command.get_name());
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    root.help_template(template)
}
