//! Refusals as gRPC statuses that carry `google.rpc.ErrorInfo`.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::internal::v1::Refusal;

/// The `domain` of every `ErrorInfo`.
pub const ERROR_DOMAIN: &str = "inorder.dev";

impl Refusal {
    pub fn new(code: Code, reason: &str, message: impl Into<String>) -> Self {
        let (reason, message) = (reason.to_owned(), message.into());
        Self { code: code as i32, reason, message, ..Self::default() }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let details = ErrorDetails::with_error_info(refusal.reason, ERROR_DOMAIN, HashMap::new());
        Status::with_error_details(Code::from(refusal.code), refusal.message, details)
    }
}

/// The reason that a sidecar gave for a status; `None` if it came from the transport instead.
pub fn reason_of(status: &Status) -> Option<String> {
    let info = status.get_details_error_info()?;
    (info.domain == ERROR_DOMAIN).then_some(info.reason)
}
