//! The `logout` command.

use host_abi::Runtime;

use super::error::LoginError;
use crate::config::Settings;
use crate::oauth::store::Store;
use crate::oauth::web::Web;

/// Deletes the login, and then asks the authorization server to revoke its tokens.
pub async fn logout(settings: &Settings, runtime: &Runtime) -> Result<String, LoginError> {
    let name = &settings.server_name;
    let remote = settings.target.remote().ok_or(LoginError::NotRemote)?;
    let store = Store::new(name, remote, runtime)?;
    let lock = store.lock(runtime).await?;
    let record = store.read();
    lock.remove()?;
    let grant = match record {
        Ok(record) => record.grant.filter(|grant| grant.tokens.is_some()),
        Err(_) => return Ok(format!("removed the unreadable login of {name}")),
    };
    let Some(grant) = grant else { return Ok(format!("there was no login to {name}")) };
    if let Err(error) = grant.revoke(&Web::new(remote, runtime)).await {
        tracing::warn!("{name}: its tokens are deleted here, but could not be revoked: {error}");
    }
    Ok(format!("logged out of {name}"))
}
