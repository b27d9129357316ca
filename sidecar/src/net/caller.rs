//! Who is at the other end of a connection.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use inorder_proto::internal::v1::Account;

use super::tls::Role;

/// What the calls of one connection share. It is in each request's extensions.
#[derive(Clone, Default)]
pub struct Caller {
    /// Of the replies that it has yet to read.
    pub unread_bytes: Arc<AtomicUsize>,
    /// The one that its certificate names.
    pub role: Option<Arc<Role>>,
}

impl Caller {
    /// A call that came by no connection of a gRPC port, as the console's do, has one of its own.
    pub fn of(extensions: &http::Extensions) -> Self {
        extensions.get().cloned().unwrap_or_default()
    }

    /// Its account, if it is a proxy.
    pub fn account(&self) -> Option<Account> {
        match self.role.as_deref()? {
            Role::Client(account) => Some(account.clone()),
            Role::Member | Role::Operator => None,
        }
    }
}
