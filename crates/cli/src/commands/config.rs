use crate::app::App;
use crate::bundled;
use crate::exit::Exit;
use crate::sources::Trust;

pub async fn dump(app: &App) -> anyhow::Result<Exit> {
    let dump = app.reading_config(|| app.builder(Trust::ThisFolder).dump())?;
    if dump.masked > 0 {
        tracing::warn!("secrets are shown as <redacted>; to keep one out of the file, write `!!js process.env.NAME`");
    }
    app.finish_with(dump.yaml).await?;
    Ok(Exit::Done)
}

pub async fn schema(app: &App) -> anyhow::Result<Exit> {
    app.finish_with(format!("{:#}\n", bundled::builder().schema())).await?;
    Ok(Exit::Done)
}
