//! The names of the Model Context Protocol, and what it says about each method.

use crate::{Revision, json};

/// The format of a tool output whose value is an MCP `CallToolResult`.
pub const RESULT_FORMAT: &str = "mcp/call-tool-result";
/// What every public tool name starts with.
pub const NAME_PREFIX: &str = "mcp__";

/// The variable that lists the gateways which a process is, or runs under, parted by commas. Each name ends in
/// `-PID`, and is also in that gateway's `serverInfo`. By this a gateway is kept from serving its own tools without end.
pub const GATEWAYS_VARIABLE: &str = "CORDIS_MCP_GATEWAYS";

/// Whether the capability at this path of a JSON object is declared.
pub fn declares(object: &str, path: &[&str]) -> bool {
    json::get(object, path).is_some_and(|value| value != "false")
}

/// A method or a key as the most lenient server reads it. Servers in Go read keys in any letter case, and some servers
/// read methods that way. Going by upper case first also folds letters such as the long s.
pub fn folded(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase()
}

/// Whether a revision has a method. False only for one that the specification defines in other revisions; a method
/// that we do not know may exist in any.
pub fn exists_in(method: &str, revision: Revision) -> bool {
    match method {
        method::INITIALIZE
        | method::INITIALIZED
        | method::PING
        | method::SET_LOG_LEVEL
        | method::SUBSCRIBE
        | method::UNSUBSCRIBE
        | method::ROOTS_CHANGED => !revision.is_modern(),
        method::DISCOVER | method::LISTEN | method::LISTENING | method::UPDATE_TASK | method::TASK_CHANGED => {
            revision.is_modern()
        }
        method::ELICIT => revision >= Revision::V2025_06_18,
        method::GET_TASK | method::CANCEL_TASK => revision >= Revision::V2025_11_25,
        method::TASK_RESULT | method::LIST_TASKS | method::TASK_STATUS | method::ELICITATION_COMPLETE => {
            revision == Revision::V2025_11_25
        }
        _ => true,
    }
}

/// The parameter that names what a request is about, which a modern request over HTTP mirrors in `Mcp-Name`.
pub fn subject_key(method: &str) -> Option<&'static str> {
    match method {
        method::CALL_TOOL | method::GET_PROMPT => Some("name"),
        method::READ_RESOURCE => Some("uri"),
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => Some("taskId"),
        _ => None,
    }
}

/// Whether a complete modern result of the method carries `ttlMs` and `cacheScope`.
pub fn is_cacheable(method: &str) -> bool {
    matches!(
        method,
        method::DISCOVER
            | method::LIST_TOOLS
            | method::LIST_PROMPTS
            | method::LIST_RESOURCES
            | method::LIST_TEMPLATES
            | method::READ_RESOURCE
    )
}

/// Whether a modern server may answer the method with `inputRequests`.
pub fn may_ask_for_input(method: &str) -> bool {
    matches!(method, method::CALL_TOOL | method::GET_PROMPT | method::READ_RESOURCE)
}

/// The kinds of entries in a row's catalogue, other than tools.
pub mod kind {
    /// What the server says about itself.
    pub const SERVER: &str = "server";
    /// A prompt.
    pub const PROMPT: &str = "prompt";
    /// A resource.
    pub const RESOURCE: &str = "resource";
    /// A resource template.
    pub const TEMPLATE: &str = "template";
    /// A row has one entry of this kind if it has begun with a stored catalogue.
    pub const STORED: &str = "stored";
    /// A tool that the row's `includeTools` or `excludeTools` leaves out. Its entry has only a name.
    pub const FILTERED_TOOL: &str = "filtered-tool";
}

/// The names under which rows use the bundled plugin: its own, and the one that DeepSeek Harness configs have.
pub const MCP_CLIENT_NAMES: [&str; 2] = ["mcp-client", "@deepseek-ai/dsh-mcp-client"];

/// The option by which a program tells the `mcp-client` plugin that it will not wait for retries.
pub const ONE_SHOT_OPTION: &str = "mcp-client.oneShot";

/// The option by which a program has the `mcp-client` plugin store catalogues, and its values.
pub mod catalogs {
    /// The option's name.
    pub const OPTION: &str = "mcp-client.catalogs";
    /// Each server is asked, and its answers are stored.
    pub const STORE: &str = "store";
    /// Rows also begin with their stored catalogues, and sleep.
    pub const USE: &str = "use";
    /// The name of a further option. If it is given, the answers are stored for any folder that has none of its own.
    pub const ANY_FOLDER_OPTION: &str = "mcp-client.catalogs-for-any-folder";
}

/// Keys of `extensions` in capabilities.
pub mod extension {
    /// The tasks of the modern era.
    pub const TASKS: &str = "io.modelcontextprotocol/tasks";
    /// MCP Apps.
    pub const APPS: &str = "io.modelcontextprotocol/ui";
}

/// Keys of `_meta`.
pub mod meta {
    /// The revision of a modern request.
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    /// What the sender of a modern request can do.
    pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// Who sent a modern request.
    pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
    /// Who answered a modern request.
    pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
    /// The `subscriptions/listen` request that a notification belongs to.
    pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
    /// Asks for progress under this token.
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// The least severe level of the log messages that a modern request asks for.
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    /// The task of 2025-11-25 that a message belongs to.
    pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
}

/// Method names.
pub mod method {
    /// Opens a legacy session.
    pub const INITIALIZE: &str = "initialize";
    /// Ends the handshake.
    pub const INITIALIZED: &str = "notifications/initialized";
    /// Asks a modern server what it offers.
    pub const DISCOVER: &str = "server/discover";
    /// Asks for a sign of life.
    pub const PING: &str = "ping";
    /// Fetches a page of tools.
    pub const LIST_TOOLS: &str = "tools/list";
    /// Calls a tool.
    pub const CALL_TOOL: &str = "tools/call";
    /// Announces that the tools have changed.
    pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
    /// Fetches a page of resources.
    pub const LIST_RESOURCES: &str = "resources/list";
    /// Reads a resource.
    pub const READ_RESOURCE: &str = "resources/read";
    /// Subscribes to a modern server's notifications.
    pub const LISTEN: &str = "subscriptions/listen";
    /// Confirms a subscription.
    pub const LISTENING: &str = "notifications/subscriptions/acknowledged";
    /// Withdraws a request.
    pub const CANCELLED: &str = "notifications/cancelled";
    /// Reports how far a request has come.
    pub const PROGRESS: &str = "notifications/progress";
    /// Carries a line of the server's log.
    pub const LOG: &str = "notifications/message";
    /// Asks the user to fill in a form.
    pub const ELICIT: &str = "elicitation/create";
    /// Announces that the user has finished at a URL.
    pub const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
    /// Asks the client's model for a message.
    pub const SAMPLE: &str = "sampling/createMessage";
    /// Asks for the folders that the server may work in.
    pub const LIST_ROOTS: &str = "roots/list";
    /// Announces that the roots have changed.
    pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
    /// Fetches a page of prompts.
    pub const LIST_PROMPTS: &str = "prompts/list";
    /// Fills in a prompt.
    pub const GET_PROMPT: &str = "prompts/get";
    /// Announces that the prompts have changed.
    pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
    /// Fetches a page of resource templates.
    pub const LIST_TEMPLATES: &str = "resources/templates/list";
    /// Announces that the list of resources or templates has changed.
    pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
    /// Announces that a resource's content has changed.
    pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
    /// Asks a legacy server for a resource's updates.
    pub const SUBSCRIBE: &str = "resources/subscribe";
    /// Ends the updates of a resource.
    pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
    /// Asks for values that complete an argument.
    pub const COMPLETE: &str = "completion/complete";
    /// Sets the least severe level that a legacy server reports.
    pub const SET_LOG_LEVEL: &str = "logging/setLevel";
    /// Fetches the state of a task.
    pub const GET_TASK: &str = "tasks/get";
    /// Waits for the result of a task of 2025-11-25.
    pub const TASK_RESULT: &str = "tasks/result";
    /// Fetches a page of the tasks of 2025-11-25.
    pub const LIST_TASKS: &str = "tasks/list";
    /// Cancels a task.
    pub const CANCEL_TASK: &str = "tasks/cancel";
    /// Gives a modern task the input that it asked for.
    pub const UPDATE_TASK: &str = "tasks/update";
    /// Announces the new state of a task of 2025-11-25.
    pub const TASK_STATUS: &str = "notifications/tasks/status";
    /// Announces the new state of a modern task.
    pub const TASK_CHANGED: &str = "notifications/tasks";
}
