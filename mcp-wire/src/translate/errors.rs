//! Error codes that differ between the eras.

use crate::protocol::method;
use crate::{Revision, RpcError};

/// The code of a server's error, for a client of revision `to`.
///
/// The modern era reports an unknown resource as invalid parameters, and forbids the legacy code. The way back is
/// only taken for a read, whose one parameter is the resource.
pub fn error_code(method: &str, code: i64, from: Revision, to: Revision) -> i64 {
    match code {
        RpcError::RESOURCE_NOT_FOUND if !from.is_modern() && to.is_modern() => RpcError::INVALID_PARAMS,
        RpcError::INVALID_PARAMS if from.is_modern() && !to.is_modern() && method == method::READ_RESOURCE => {
            RpcError::RESOURCE_NOT_FOUND
        }
        _ => code,
    }
}
