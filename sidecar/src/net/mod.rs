//! Sockets, certificates, and who is at each end of a connection.

pub mod caller;
pub mod connections;
pub mod descriptors;
mod gathering;
pub mod recipient;
pub mod server;
pub mod tcp;
pub mod tls;
