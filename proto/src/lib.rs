//! The generated gRPC API, and the types that replicas store and exchange.

mod account;
mod condition;
pub mod features;
pub mod frames;
pub mod limits;
mod refusal;
pub mod rpc;
mod steps;

pub use condition::Number;
pub use refusal::{ERROR_DOMAIN, reason_of};
pub use tonic::Code;

/// The public API.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("inorder.v1");
}

/// Between replicas and on disk. Applications have no use for it.
pub mod internal {
    #[allow(clippy::large_enum_variant)]
    pub mod v1 {
        tonic::include_proto!("inorder.internal.v1");
    }
}

/// The public API's descriptors, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("v1");

/// How a replica stores and reports the name of its volume.
pub fn volume_hash(volume_id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(volume_id.as_bytes())
}

/// The SAN that gives a certificate each role. Every replica's server name is [`role::MEMBER`].
pub mod role {
    pub const MEMBER: &str = "member.inorder.dev";
    pub const OPERATOR: &str = "operator.inorder.dev";
    pub const CLIENT: &str = "client.inorder.dev";
}
