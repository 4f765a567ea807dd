use crate::{Caller, Error, Output, Text, raw};

/// Runs the tools of one generation.
pub trait Tools: Send + Sync + 'static {
    /// What a call returns.
    type Output: Output;

    /// Runs one call, on the caller's task. The future is dropped when the call is cancelled.
    fn call(&self, call: Call) -> impl Future<Output = Result<Self::Output, Error>> + Send;

    /// Runs before a client lists the tools. If what was published may have expired, publish anew before returning.
    fn refresh(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Whether these tools are known to be changing. A call that a guard allows by its tool's definition then waits for
    /// [`Service::refresh`](crate::Service::refresh), and is refused unless that publishes the tools anew.
    fn is_stale(&self) -> bool {
        false
    }
}

/// One call of a tool.
#[non_exhaustive]
pub struct Call {
    /// The tool's position among the definitions that were published.
    pub index: usize,
    /// A JSON object.
    pub arguments: Text,
    /// A JSON object with whatever the caller sent beside the arguments, or empty.
    pub meta: Text,
    /// Takes progress and questions.
    pub caller: Caller,
}

impl Call {
    /// Reads the arguments into a type of the plugin's.
    pub fn parse<'a, T: serde::Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.arguments)
    }
}

/// A tool, or another entry of a catalogue, as the host lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    /// A tool's name is unique in the host.
    pub name: String,
    /// A JSON object with all fields but the name: `inputSchema`, and whichever others there are.
    pub fields: String,
}

impl Definition {
    /// A tool that takes any object.
    pub fn described(name: impl Into<String>, description: &str) -> Self {
        let fields = serde_json::json!({"description": description, "inputSchema": {"type": "object"}});
        Self { name: name.into(), fields: fields.to_string() }
    }

    pub(crate) fn into_raw(self) -> raw::Entry {
        raw::Entry { name: self.name.into(), body: self.fields.into() }
    }
}
