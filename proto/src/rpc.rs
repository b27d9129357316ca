//! Each request of the public API, tied to its RPC. The build derives the implementations from the protos.

use bytes::{BufMut, Bytes};
use prost::{DecodeError, Message};

use crate::internal::v1::call::Command;
use crate::internal::v1::{query, reply};

pub trait Rpc: Message + Clone + 'static {
    type Response: Message + Default + 'static;
    const METHOD: &str;
    const PATH: &str;

    fn request_id_mut(&mut self) -> Option<&mut String>;
}

/// What a request asks of the engine.
pub enum Ask {
    Call(Command),
    Query(query::Kind),
}

trait EngineRpc: Rpc + Default {
    /// One that can be either is a query if it is a dry run.
    fn into_ask(self) -> Ask;
    fn response(reply: reply::Kind) -> Option<Self::Response>;
}

/// What gRPC puts before a message: a flag for compression, then its length.
pub const FRAME_HEAD_BYTES: usize = 5;

pub fn framed(message: &impl Message) -> Vec<u8> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(FRAME_HEAD_BYTES + length);
    frame.put_u8(0);
    frame.put_u32(length as u32);
    message.encode_raw(&mut frame);
    frame
}

const STREAMS_PREFIX: &str = "/streams.";

/// Where the RPC at `path` is served as a stream each way. Its requests are answered in turn, each as a
/// unary call would be, and the first refusal ends it. One that ends with OK has not read what is unanswered.
pub fn stream_path(path: &str) -> String {
    path.replacen('/', STREAMS_PREFIX, 1)
}

/// The path of the unary RPC, if `path` is that of its stream.
pub fn streamed_path(path: &str) -> Option<String> {
    path.strip_prefix(STREAMS_PREFIX).map(|rest| format!("/{rest}"))
}

/// An RPC whose calls reach the engine, from its request's bytes to its response's.
pub struct Method {
    pub name: &'static str,
    pub path: &'static str,
    pub decode: fn(Bytes) -> Result<Ask, DecodeError>,
    /// `None` for another RPC's reply.
    pub frame: fn(reply::Kind) -> Option<Vec<u8>>,
}

impl Method {
    const fn of<R: EngineRpc>() -> Self {
        Self {
            name: R::METHOD,
            path: R::PATH,
            decode: |request| R::decode(request).map(R::into_ask),
            frame: |reply| R::response(reply).as_ref().map(framed),
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/rpcs.rs"));
