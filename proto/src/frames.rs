//! Reading the messages of a gRPC request or response.
//!
//! tonic would take in a message before it could be charged or screened, and give each call buffers of
//! 16 KiB that keep the size of its largest message.

use bytes::{Buf, Bytes};
use http_body::Body;
use http_body_util::BodyExt;
use tonic::{Code, Status};

use crate::rpc::FRAME_HEAD_BYTES;

pub struct Frames<B> {
    rest: B,
    piece: Bytes,
    has_status: bool,
}

impl<B> Frames<B>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Unpin,
{
    pub fn of(body: B) -> Self {
        Self { rest: body, piece: Bytes::new(), has_status: false }
    }

    /// Whether its sender has ended it. A body that was reset may simply stop.
    pub fn has_status(&self) -> bool {
        self.has_status
    }

    /// Waits until there is more to read, or the body has ended. A status in its trailers is an error.
    pub async fn has_more(&mut self) -> Result<bool, Status> {
        while self.piece.is_empty() {
            // An empty one would still keep the connection's buffer.
            self.piece = Bytes::new();
            let Some(frame) = self.rest.frame().await else { return Ok(false) };
            let frame = frame.map_err(|error| Status::from_error(error.into()))?;
            let status = frame.trailers_ref().and_then(Status::from_header_map);
            self.has_status |= status.is_some();
            if let Some(status) = status.filter(|status| status.code() != Code::Ok) {
                return Err(status);
            }
            self.piece = frame.into_data().unwrap_or_default();
        }
        Ok(true)
    }

    /// The next message, in a buffer of its own. `admit` is told its length before any room is taken
    /// for it. One that it refuses is read past, since its sender may not listen until it has been sent.
    pub async fn message<T>(
        &mut self,
        admit: impl FnOnce(usize) -> Result<T, Status>,
    ) -> Result<(Bytes, T), Status> {
        let mut head = self.take(FRAME_HEAD_BYTES).await?;
        if head.get_u8() != 0 {
            return Err(Status::unimplemented("a message cannot be compressed"));
        }
        let length = head.get_u32() as usize;
        match admit(length) {
            Ok(admitted) => Ok((self.take(length).await?, admitted)),
            Err(refusal) => {
                _ = self.read(length, |_| ()).await;
                Err(refusal)
            }
        }
    }

    pub async fn skip_the_rest(&mut self) -> Result<(), Status> {
        while self.has_more().await? {
            self.piece.clear();
        }
        Ok(())
    }

    /// A copy, since a piece keeps all that the connection read along with it.
    async fn take(&mut self, length: usize) -> Result<Bytes, Status> {
        let mut taken = Vec::with_capacity(length);
        self.read(length, |piece| taken.extend_from_slice(piece)).await?;
        Ok(taken.into())
    }

    async fn read(&mut self, mut length: usize, mut keep: impl FnMut(&[u8])) -> Result<(), Status> {
        while length > 0 {
            if !self.has_more().await? {
                return Err(Status::internal("the call ends before its message does"));
            }
            let piece = self.piece.split_to(self.piece.len().min(length));
            keep(&piece);
            length -= piece.len();
        }
        Ok(())
    }
}
