//! Gathers what a connection writes in one turn of its task into few system calls.
//!
//! HTTP/2 flushes after every frame of 256 bytes or more, though the replies to a whole log entry are
//! ready together. Here a flush takes effect when the turn ends, so a lone reply still waits for nothing.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

/// A larger write is not copied.
const GATHERED_BYTES_MAX: usize = 16 << 10;

pub struct Gathering<Io>(Arc<Mutex<BufWriter<Io>>>);

/// Runs what `speak` makes of `io`, until that ends or a write fails. It must not give the connection to
/// another task, and only its shutdown waits for what it wrote to leave.
pub fn run<Io: AsyncWrite + Unpin, Speaking: Future>(
    io: Io,
    speak: impl FnOnce(Gathering<Io>) -> Speaking,
) -> impl Future<Output = ()> {
    let io = Arc::new(Mutex::new(BufWriter::with_capacity(GATHERED_BYTES_MAX, io)));
    let mut speaking = Box::pin(speak(Gathering(io.clone())));
    poll_fn(move |context| {
        let spoken = speaking.as_mut().poll(context);
        match Pin::new(&mut *io.lock()).poll_flush(context) {
            Poll::Ready(Err(_)) => Poll::Ready(()),
            _ => spoken.map(drop),
        }
    })
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncRead for Gathering<Io> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, buffer)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Gathering<Io> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write(context, data)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write_vectored(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::{FutureExt, poll};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn what_is_flushed_in_one_turn_leaves_together_as_the_turn_ends() {
        let (near, mut far) = duplex(100);
        let far = Mutex::new(&mut far);
        let arrived = || {
            let mut bytes = Vec::new();
            far.lock().read_buf(&mut bytes).now_or_never();
            bytes
        };
        let mut running = pin!(run(near, async |mut io| {
            for piece in [b"a", b"b"] {
                io.write_all(piece).await.unwrap();
                io.flush().await.unwrap();
            }
            assert_eq!(arrived(), b"");
            std::future::pending::<()>().await;
        }));
        assert!(poll!(&mut running).is_pending());
        assert_eq!(arrived(), b"ab");
    }

    #[tokio::test]
    async fn a_slow_reader_gets_everything_in_order_whether_or_not_the_writer_goes_on() {
        let (near, mut far) = duplex(7);
        let sizes = [1, 300, GATHERED_BYTES_MAX - 1, 5, 3 * GATHERED_BYTES_MAX, 40];
        let pieces = Vec::from_iter(sizes.iter().zip(0u8..).map(|(size, byte)| vec![byte; *size]));
        let writing = run(near, async |mut io| {
            for piece in &pieces {
                io.write_all(piece).await.unwrap();
            }
            let answer = io.read_u8().await.unwrap();
            io.write_all(&[answer; 20]).await.unwrap();
            io.shutdown().await.unwrap();
        });
        let reading = async {
            let (mut first, mut last) = (vec![0; sizes.iter().sum()], Vec::new());
            far.read_exact(&mut first).await.unwrap();
            far.write_u8(9).await.unwrap();
            far.read_to_end(&mut last).await.unwrap();
            (first, last)
        };
        assert_eq!(tokio::join!(writing, reading).1, (pieces.concat(), vec![9; 20]));
    }

    #[tokio::test]
    async fn a_write_that_fails_ends_the_connection() {
        let (near, _) = duplex(100);
        let running = run(near, async |mut io| {
            io.write_all(b"a").await.unwrap();
            std::future::pending::<()>().await;
        });
        assert_eq!(running.now_or_never(), Some(()));
    }
}
