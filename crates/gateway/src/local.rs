//! The view of all servers for the program itself, without a transport.

use std::sync::Arc;

use cordis_host::Listener;
use mcp_wire::protocol::method;
use mcp_wire::{Message, Revision, RpcError, encode};
use serde_json::{Value, json};

use crate::channel::{Channel, NoChannel};
use crate::client::{Client, Standing};
use crate::exchange::Exchange;
use crate::gateway::Gateway;
use crate::router;
use crate::view::View;

impl Gateway {
    /// Answers any request as the view of all servers would for a client of revision 2025-11-25. `params` and the result
    /// are JSON, and `listener` takes the progress and the forms.
    pub async fn request(&self, method: &str, params: &str, listener: Listener) -> Result<String, RpcError> {
        let mut written = Vec::new();
        encode::request(&mut written, 0, method, &[params]);
        let request = Message::parse(written).map_err(|error| RpcError::invalid_params(error.to_string()))?;
        let client = Arc::new(Client::new(self.view_of_all(), Standing::Transient, Revision::LATEST_LEGACY));
        let channel: Arc<dyn Channel> = Arc::new(NoChannel);
        let mut exchange = Exchange::new(&self.state, &client, &channel, &request, None)?;
        exchange.local_listener = Some(listener);
        Ok(router::answer(&exchange).await?.into_string())
    }

    fn view_of_all(&self) -> Arc<View> {
        self.view(None, None).expect("the view of all rows always exists")
    }

    async fn value(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        let result = self.request(method, &params.to_string(), Listener::default()).await?;
        serde_json::from_str(&result).map_err(|error| RpcError::new(RpcError::INTERNAL, error.to_string()))
    }

    async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, RpcError> {
        match self.value(method, json!({})).await?[key].take() {
            Value::Array(items) => Ok(items),
            _ => Ok(Vec::new()),
        }
    }

    /// The definitions of all rows' prompts, each named `<serverName>__<name>`.
    pub async fn prompts(&self) -> Result<Vec<Value>, RpcError> {
        self.list(method::LIST_PROMPTS, "prompts").await
    }

    /// A prompt's `messages`, and what else its server returns. `arguments` is an object whose values are text.
    pub async fn prompt(&self, name: &str, arguments: Value) -> Result<Value, RpcError> {
        self.value(method::GET_PROMPT, json!({"name": name, "arguments": arguments})).await
    }

    /// The definitions of all rows' resources.
    pub async fn resources(&self) -> Result<Vec<Value>, RpcError> {
        self.list(method::LIST_RESOURCES, "resources").await
    }

    /// The definitions of all rows' resource templates.
    pub async fn resource_templates(&self) -> Result<Vec<Value>, RpcError> {
        self.list(method::LIST_TEMPLATES, "resourceTemplates").await
    }

    /// A resource's `contents`, and what else its server returns.
    pub async fn read_resource(&self, uri: &str) -> Result<Value, RpcError> {
        self.value(method::READ_RESOURCE, json!({"uri": uri})).await
    }

    /// Each running server's instructions under its name, and the rows that are down. Empty if there is nothing to say.
    pub fn instructions(&self) -> String {
        self.view_of_all().instructions(&self.state.servers)
    }
}
