//! Serves the rows of `cordis.yml` on standard input and output, but refuses to run any tool whose name ends in `echo`.

use cordis_mcp::gateway::{Gateway, StreamOptions};
use cordis_mcp::{Layer, Next, Request, RequestError, Response};

struct RefuseEcho;

impl Layer for RefuseEcho {
    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        Box::pin(async move {
            match request.tool() {
                Some(tool) if tool.ends_with("echo") => {
                    let client = request.context.client.as_deref().unwrap_or("this client");
                    Err(RequestError::Refused(format!("{client} may not call {tool}")))
                }
                _ => next.run(request).await,
            }
        })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = cordis_mcp::builder().config("cordis.yml").layer(RefuseEcho).expect_client().start()?;
    let options = StreamOptions { is_only_client: true, ..StreamOptions::default() };
    Gateway::new(host.clone()).serve(tokio::io::stdin(), tokio::io::stdout(), options).await?;
    host.shutdown().await;
    Ok(())
}
