//! The least that a queue can do behind inorder's API: it holds messages in memory, and answers a call
//! once two of three processes have fsynced its bytes. It has no rules, no Raft and no recovery, so
//! what it cannot reach, gRPC, the client, loopback and the disk forbid.

mod copies;
mod queue;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use self::copies::Copies;
use self::queue::Queue;

/// One node. It prints the address that it listens on.
#[derive(clap::Args)]
pub struct Node {
    log: PathBuf,
    /// With none, this node is a follower.
    followers: Vec<SocketAddr>,
    /// Tell workers that the queue has an order.
    #[arg(long)]
    ordered: bool,
}

impl Node {
    pub async fn run(self) -> Result<()> {
        let (log, loopback) = (copies::Log::create(&self.log)?, ([127, 0, 0, 1], 0).into());
        if self.followers.is_empty() {
            let listener = std::net::TcpListener::bind::<SocketAddr>(loopback)?;
            println!("{}", listener.local_addr()?);
            return Ok(copies::follow(listener.accept()?.0, log)?);
        }
        let queue = Arc::new(Queue::new(Copies::lead(log, &self.followers).await?, self.ordered));
        let connections = TcpIncoming::bind(loopback)?.with_nodelay(Some(true));
        println!("{}", connections.local_addr()?);
        let server = Server::builder()
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(8 << 20)
            .max_frame_size(1 << 20)
            .max_concurrent_streams(65_536);
        let service = tower::service_fn(move |request| queue::serve(queue.clone(), request));
        Ok(server.serve_with_incoming(service, connections).await?)
    }
}
