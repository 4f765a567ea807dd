use cordis_mcp::{Arguments, Route};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = cordis_mcp::builder().config("cordis.yml").watch().start()?;
    host.settled().await?;
    let output = host.call("mcp__demo__add", Arguments::new(&json!({"a": 2, "b": 3}))?).await?;
    println!("{}", output.project(Route::Text)?);
    host.shutdown().await;
    Ok(())
}
