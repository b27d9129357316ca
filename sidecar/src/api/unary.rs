//! The request and the response of a unary gRPC call.
//!
//! tonic would take in a request before it could be charged or screened, and give each call buffers of 16 KiB.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::StreamBody;
use inorder_proto::internal::v1::Refusal;
use inorder_proto::rpc::FRAME_HEAD_BYTES;
use tonic::Status;
use tonic::metadata::GRPC_CONTENT_TYPE;

/// The first message, in a buffer of its own. `admit` is told its length before any room is taken for it.
pub async fn read<T>(
    request: Request,
    admit: impl FnOnce(usize) -> Result<T, Refusal>,
) -> Result<(Bytes, T), Status> {
    let mut body = Reader { rest: request.into_body().into_data_stream(), piece: Bytes::new() };
    let message = async {
        let mut head = body.take(FRAME_HEAD_BYTES).await?;
        if head.get_u8() != 0 {
            return Err(Status::unimplemented("a request cannot be compressed"));
        }
        let length = head.get_u32() as usize;
        let admitted = admit(length)?;
        Ok((body.take(length).await?, admitted))
    };
    let message = message.await;
    // Some clients report a reset, not the status, if we answer while they still send.
    while body.rest.next().await.transpose().map_err(broken)?.is_some() {}
    message
}

struct Reader {
    rest: axum::body::BodyDataStream,
    piece: Bytes,
}

impl Reader {
    /// A copy, since a piece keeps all that the connection read along with it.
    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        let mut taken = Vec::with_capacity(length);
        loop {
            let more = self.piece.len().min(length - taken.len());
            taken.extend_from_slice(&self.piece.split_to(more));
            if taken.len() == length {
                return Ok(taken.into());
            }
            let cut_short = || Status::internal("the request ends before its message does");
            self.piece = self.rest.next().await.ok_or_else(cut_short)?.map_err(broken)?;
        }
    }
}

fn broken(error: axum::Error) -> Status {
    Status::from_error(error.into_inner())
}

pub fn respond(frame: Bytes) -> Response {
    let ok = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let frames = [Frame::data(frame), Frame::trailers(ok)].map(Ok::<_, Infallible>);
    let mut response = Response::new(Body::new(StreamBody::new(stream::iter(frames))));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

#[cfg(test)]
mod tests {
    use tonic::Code;

    use super::*;

    async fn read_in_pieces(bytes: &[u8], piece_bytes: usize) -> Result<Bytes, Code> {
        let pieces = Vec::from_iter(bytes.chunks(piece_bytes).map(<[u8]>::to_vec));
        let body = Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>));
        let admit = |length| match length {
            ..10 => Ok(()),
            _ => Err(Refusal::new(Code::ResourceExhausted, "", "")),
        };
        Ok(read(Request::new(body), admit).await.map_err(|status| status.code())?.0)
    }

    #[tokio::test]
    async fn a_request_is_its_first_message_however_it_is_cut() {
        for piece_bytes in 1..12 {
            let read = async |bytes: &[u8]| read_in_pieces(bytes, piece_bytes).await;
            assert_eq!(read(b"\0\0\0\0\x03abc\0\0\0\0\x01d").await, Ok("abc".into()));
            assert_eq!(read(b"\0\0\0\0\0").await, Ok("".into()));
            for cut_short in [&b""[..], b"\0\0\0", b"\0\0\0\0\x03ab"] {
                assert_eq!(read(cut_short).await, Err(Code::Internal));
            }
            assert_eq!(read(b"\x01\0\0\0\x01a").await, Err(Code::Unimplemented));
            assert_eq!(read(b"\0\xff\xff\xff\xffa").await, Err(Code::ResourceExhausted));
        }
    }
}
