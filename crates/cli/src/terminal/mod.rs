//! Talks to a person. Nothing here lets a server's control characters reach the terminal.

mod editor;
mod form;
mod line;
mod output;
mod progress;
mod table;

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use cordis_host::Listener;

pub use self::editor::{Editor, Typed};
pub use self::line::read_line;
pub use self::output::{json_for_stdout, text_for_stdout, write_stderr, write_stdout};
pub use self::progress::Activity;
pub use self::table::{table, wrapped_table};

/// A listener that shows progress in `activity` and asks forms at the terminal, as far as there is one.
pub fn listener(activity: &Activity) -> Listener {
    // All calls share one listener, which tells the plugin that the same person answers their forms.
    static ASKER: LazyLock<Listener> = LazyLock::new(|| Listener::default().on_question_from(form::ask));
    activity.show_progress(if can_ask() { ASKER.clone() } else { Listener::default() })
}

/// Whether a person is there to answer.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}
