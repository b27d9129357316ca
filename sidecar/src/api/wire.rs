//! The requests and responses of a gRPC call, unary or a stream.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use http_body::Frame;
use http_body_util::StreamBody;
use inorder_proto::frames::Frames;
use tonic::Status;
use tonic::metadata::GRPC_CONTENT_TYPE;

/// The first message. `admit` is told its length before any room is taken for it.
pub async fn read_only<T>(
    body: Body,
    admit: impl FnOnce(usize) -> Result<T, Status>,
) -> Result<(Bytes, T), Status> {
    let mut frames = Frames::of(body);
    let message = frames.message(admit).await;
    // Some clients report a reset, not the status, if we answer while they still send.
    frames.skip_the_rest().await?;
    message
}

pub fn respond(frame: Bytes) -> Response {
    response_of(stream::iter([Frame::data(frame), ending(None)]))
}

/// `frames` ends with its [`ending`].
pub fn response_of(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Response {
    let mut response = Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
    response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

pub fn ending(failure: Option<Status>) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    match failure {
        Some(status) => status.add_header(&mut trailers).expect("a status is encoded as ASCII"),
        None => _ = trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0")),
    }
    Frame::trailers(trailers)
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
            _ => Err(Status::resource_exhausted("")),
        };
        Ok(read_only(body, admit).await.map_err(|status| status.code())?.0)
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
