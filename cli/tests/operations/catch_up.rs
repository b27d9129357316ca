//! An empty replica joins by a streamed snapshot, while clients keep working.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use inorder_proto::v1::AddLearnerRequest;
use inorder_testkit::{Cluster, Node, Role, free_address, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const MESSAGES: u64 = 200;

/// Returns once the start of the log is gone, so that only a snapshot can bring a member up to date.
async fn with_a_cut_log() -> (Cluster, Arc<Node>) {
    let cluster = builder("64Mi").replicas(1).start().await;
    let leader = cluster.leader().await;
    fill(&leader, "backlog", 0..MESSAGES, 100_000).await;
    until("the log to be cut", || async {
        // The log is cut only where a tick saw it end, and the backlog may have come within one.
        fill(&leader, "traffic", 0..1, 100_000).await;
        assert_drains(&leader, "traffic", 0..1).await;
        let metrics = leader.metrics().await;
        metrics.sum("inorder_raft_log_entries", &[])
            < metrics.sum("inorder_raft_applied_index", &[])
    })
    .await;
    (cluster, leader)
}

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    Cut,
    FlippedBit,
}

/// Relays to `node`, and spoils the first connection that carries more than 5 MB.
async fn spoil_first_transfer(
    listener: TcpListener,
    node: Arc<Node>,
    mishap: Mishap,
    spoilt: Arc<AtomicUsize>,
) {
    while let Ok((from, _)) = listener.accept().await {
        let (address, spoilt) = (node.peer_address, spoilt.clone());
        tokio::spawn(async move {
            let ((mut requests, mut answers_out), to) =
                (from.into_split(), TcpStream::connect(address).await?);
            let (mut answers, mut requests_out) = to.into_split();
            let forward = async {
                let (mut buffer, mut carried) = (vec![0; 64 << 10], 0);
                while let read @ 1.. = requests.read(&mut buffer).await? {
                    carried += read;
                    if carried > 5_000_000
                        && read > 4096
                        && spoilt.compare_exchange(0, 1, Ordering::SeqCst, Ordering::SeqCst).is_ok()
                    {
                        if mishap == Mishap::Cut {
                            break;
                        }
                        buffer[read / 2] ^= 1;
                    }
                    requests_out.write_all(&buffer[..read]).await?;
                }
                std::io::Result::Ok(())
            };
            tokio::select! {
                ended = forward => ended,
                ended = tokio::io::copy(&mut answers, &mut answers_out) => ended.map(drop),
            }
        });
    }
}

async fn joins_despite(mishap: Mishap) {
    let (cluster, leader) = with_a_cut_log().await;
    let traffic = Traffic::through(&leader);
    let joiner = cluster.prepare_node(Role::Replica);
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let address = listener.local_addr().unwrap();
    joiner.advertise(address);
    joiner.start().await;
    let spoilt = Arc::new(AtomicUsize::new(0));
    tokio::spawn(spoil_first_transfer(listener, joiner.clone(), mishap, spoilt.clone()));

    let request = AddLearnerRequest { address: address.to_string(), membership_index: None };
    leader.membership().add_learner(request).await.unwrap();
    caught_up(&leader, &joiner).await;
    traffic.stop().await;

    assert_eq!(spoilt.load(Ordering::SeqCst), 1);
    assert!(joiner.log().matches("receiving a snapshot").count() >= 2);
    assert_eq!(diverged(&leader).await, [0; 0]);
    until("the spoilt transfer to be cleaned up", || async {
        let names =
            std::fs::read_dir(&joiner.data_dir).unwrap().flatten().map(|entry| entry.file_name());
        names.filter(|name| name.to_string_lossy().starts_with("state-")).count() == 1
    })
    .await;

    inorder(&cluster, &leader, &["cluster", "add", &address.to_string()]).await;
    joiner.restart().await;
    make_leader(&joiner).await;
    assert_drains(&joiner, "backlog", 0..MESSAGES).await;
}

#[tokio::test]
async fn a_transfer_that_is_cut_off_starts_again() {
    joins_despite(Mishap::Cut).await;
}

#[tokio::test]
async fn a_snapshot_with_a_flipped_bit_is_not_installed() {
    joins_despite(Mishap::FlippedBit).await;
}
