//! Keeps a route to the leader open. A replica hears from Raft who leads; a proxy asks around.

use std::collections::BTreeSet;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inorder_proto::v1::Member;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use tonic::Status;

use super::detour::with_detours;
use super::link::{Greeted, Link, Way};
use super::{Route, Routes};
use crate::dial::{Dialer, Pings};
use crate::leader::Office;
use crate::raft::Replica;
use crate::recipient::Recipient;

/// A search starts over, looking names up afresh, this often.
const SEARCH_ROUND: Duration = Duration::from_secs(5);
const DETOUR_PAUSE: Duration = Duration::from_millis(200);

type Holder = watch::Sender<Option<Route>>;

/// Quick while a handover or an election may be ending, and slow in a long outage.
fn pause_since(lost: Instant) -> Duration {
    (lost.elapsed() / 20).clamp(Duration::from_millis(5), Duration::from_millis(500))
}

/// Uses `route` until it closes.
async fn hold(holder: &Holder, route: Route) {
    let closed = route.closed().clone();
    holder.send_replace(Some(route));
    closed.cancelled().await;
    holder.send_replace(None);
}

pub fn follow_raft(replica: Replica, office: Office) -> Routes {
    let (holder, routes) = watch::channel(None);
    tokio::spawn(async move {
        let mut changes = replica.raft.server_metrics();
        let leader_of = |metrics: &openraft::metrics::RaftServerMetrics<_>| {
            let id: u64 = metrics.current_leader?;
            let node: &openraft::BasicNode = metrics.membership_config.get_node(&id)?;
            Some((id, node.addr.clone()))
        };
        loop {
            let leader = leader_of(&changes.borrow_and_update());
            let serve = async {
                match &leader {
                    Some((id, _)) if *id == replica.host.id => {
                        use_own_leader(&holder, office.clone()).await
                    }
                    Some((id, address)) => use_other_leader(&holder, &replica, *id, address).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = serve => return,
                changed = changes.wait_until(|metrics| leader_of(metrics) != leader) => if changed.is_err() { return },
            }
            if let Some(Route::There(link)) = holder.send_replace(None) {
                link.closed.cancel();
            }
        }
    });
    routes
}

async fn use_own_leader(holder: &Holder, mut office: Office) {
    loop {
        let open = office
            .wait_for(|leader| leader.as_ref().is_some_and(|leader| !leader.closed.is_cancelled()));
        let Some(leader) = open.await.ok().and_then(|leader| leader.clone()) else { return };
        hold(holder, Route::Here(leader)).await;
    }
}

async fn use_other_leader(holder: &Holder, replica: &Replica, id: u64, address: &str) {
    let recipient = Recipient::fellow_of(replica.host.dir.identity(), id);
    let channel = replica.host.dialer.channel(address, Pings::MEMBER);
    // Set once a link that worked has closed; a leader only remembered from before a restart is not suspected.
    let mut lost = None;
    let began = Instant::now();
    loop {
        match Link::open(channel.clone(), Some(&recipient), Way::Direct).await {
            Ok(Greeted::Leading(link)) => {
                hold(holder, Route::There(Arc::new(link))).await;
                lost = Some(Instant::now());
            }
            Err(status)
                if is_refused(&status)
                    && lost.is_some_and(|at| at.elapsed() < Duration::from_secs(1)) =>
            {
                replica.suspect_leader(id).await;
                sleep(pause_since(lost.unwrap_or(began))).await;
            }
            _ => sleep(pause_since(lost.unwrap_or(began))).await,
        }
    }
}

fn is_refused(status: &Status) -> bool {
    let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes.any(|cause| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
    })
}

/// A replica's `direct` routes, and detours through the other members.
pub fn through_fellows(replica: Replica, direct: Routes) -> Routes {
    let through = async |replica: &Replica, member: Member, lost| {
        let recipient = Recipient::fellow_of(replica.host.dir.identity(), member.id);
        let channel = replica.host.dialer.channel(&member.address, Pings::MEMBER);
        loop {
            if let Ok(Greeted::Leading(link)) =
                Link::open(channel.clone(), Some(&recipient), Way::Detour).await
            {
                return link;
            }
            sleep(pause_since(lost).max(DETOUR_PAUSE)).await;
        }
    };
    with_detours(direct, move || {
        let replica = replica.clone();
        async move {
            let lost = Instant::now();
            loop {
                let fellows = replica.members().into_iter().filter(|it| it.id != replica.host.id);
                let mut asking: FuturesUnordered<_> =
                    fellows.map(|it| through(&replica, it, lost)).collect();
                tokio::select! {
                    Some(link) = asking.next() => return link,
                    () = sleep(SEARCH_ROUND) => {}
                }
            }
        }
    })
}

pub fn search_from(seeds: Vec<String>, dialer: Dialer) -> Routes {
    let (holder, direct) = watch::channel(None);
    let searcher = Arc::new(Searcher { seeds, dialer, members: Mutex::default() });
    let for_detours = searcher.clone();
    tokio::spawn(async move {
        loop {
            let (address, link) = searcher.find(Way::Direct).await;
            tracing::info!(address, "connected to the leader");
            hold(&holder, Route::There(Arc::new(link))).await;
            tracing::info!(address, "lost the leader");
        }
    });
    with_detours(direct, move || {
        let searcher = for_detours.clone();
        async move { searcher.find(Way::Detour).await.1 }
    })
}

struct Searcher {
    seeds: Vec<String>,
    dialer: Dialer,
    /// Where the members are, as the last link said.
    members: Mutex<Option<watch::Receiver<Vec<String>>>>,
}

impl Searcher {
    async fn find(&self, way: Way) -> (String, Link) {
        let lost = Instant::now();
        loop {
            let members =
                self.members.lock().as_ref().map(|it| it.borrow().clone()).unwrap_or_default();
            let round = search(&self.seeds, &members, &self.dialer, lost, way);
            if let Ok((address, link)) = tokio::time::timeout(SEARCH_ROUND, round).await {
                *self.members.lock() = Some(link.addresses.clone());
                return (address, link);
            }
        }
    }
}

/// Asks every known address at once, so that a frozen member delays nothing.
async fn search(
    seeds: &[String],
    members: &[String],
    dialer: &Dialer,
    lost: Instant,
    way: Way,
) -> (String, Link) {
    let (found, mut addresses) = mpsc::unbounded_channel();
    members.iter().for_each(|address| _ = found.send(address.clone()));
    let mut lookups: FuturesUnordered<_> =
        seeds.iter().map(|seed| look_up(seed, &found, lost)).collect();
    let mut asked = BTreeSet::new();
    let mut asking = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(()) = lookups.next() => {}
            Some(address) = addresses.recv() => if asked.insert(address.clone()) {
                asking.push(ask(address, dialer, &found, lost, way));
            },
            Some(leader) = asking.next() => return leader,
        }
    }
}

/// A headless Service's name stands for all of its pods.
async fn look_up(seed: &str, found: &mpsc::UnboundedSender<String>, lost: Instant) {
    let mut warned = false;
    loop {
        match tokio::net::lookup_host(seed).await {
            Ok(addresses) => addresses.for_each(|address| _ = found.send(address.to_string())),
            Err(error) => warn_once(&mut warned, lost, seed, &error.to_string()),
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn ask(
    address: String,
    dialer: &Dialer,
    found: &mpsc::UnboundedSender<String>,
    lost: Instant,
    way: Way,
) -> (String, Link) {
    let channel = dialer.channel(&address, Pings::PROXY);
    let mut warned = false;
    loop {
        match Link::open(channel.clone(), None, way).await {
            Ok(Greeted::Leading(link)) => return (address, link),
            Ok(Greeted::Following(addresses)) => {
                addresses.into_iter().for_each(|address| _ = found.send(address))
            }
            Err(status) => warn_once(&mut warned, lost, &address, status.message()),
        }
        sleep(pause_since(lost)).await;
    }
}

/// An ordinary failover is not worth a warning.
fn warn_once(warned: &mut bool, lost: Instant, address: &str, error: &str) {
    if lost.elapsed() > SEARCH_ROUND && !std::mem::replace(warned, true) {
        tracing::warn!(address, error, "cannot reach a member");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_port_with_no_listener_is_known_as_refused() {
        // Bound, so that nothing else takes the port, but not listening.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let channel = Dialer { tls: None }.channel(&address, Pings::MEMBER);
        assert!(is_refused(&Link::open(channel, None, Way::Direct).await.err().unwrap()));
        assert!(!is_refused(&Status::unavailable("timed out")));
    }
}
