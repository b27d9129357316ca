//! Keeps a replica's route to the leader open. A replica hears from Raft who leads.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inorder_proto::v1::Member;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tonic::Status;

use super::detour::with_detours;
use super::link::{Greeted, Link, Way};
use super::{Route, Routes};
use crate::leader::Office;
use crate::net::recipient::Recipient;
use crate::raft::Replica;
use crate::seam::ambient;

/// A search starts over, looking names up afresh, this often.
pub const SEARCH_ROUND: Duration = Duration::from_secs(5);
const DETOUR_PAUSE: Duration = Duration::from_millis(200);

type Holder = watch::Sender<Option<Route>>;

/// Quick while a handover or an election may be ending, and slow in a long outage.
pub fn pause_since(lost: Instant) -> Duration {
    (lost.elapsed() / 20).clamp(Duration::from_millis(5), Duration::from_millis(500))
}

/// Uses `route` until it closes.
pub async fn hold(holder: &Holder, route: Route) {
    let closed = route.closed().clone();
    holder.send_replace(Some(route));
    closed.cancelled().await;
    holder.send_replace(None);
}

pub fn follow_raft(replica: Replica, office: Office) -> Routes {
    let (holder, routes) = watch::channel(None);
    ambient::spawn(async move {
        let mut roles = replica.roles();
        loop {
            let leader = roles.leader();
            let serve = async {
                match &leader {
                    Some((id, _)) if *id == replica.host.id => {
                        use_own_leader(&holder, office.clone()).await
                    }
                    Some((id, address)) => use_other_leader(&holder, &replica, *id, address).await,
                    None => std::future::pending().await,
                }
            };
            let replaced = async {
                while roles.leader() == leader {
                    roles.next().await?;
                }
                Some(())
            };
            tokio::select! {
                () = serve => return,
                () = replica.host.hearing.end_of_outage() => {}
                replaced = replaced => if replaced.is_none() { return },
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
    let recipient = Recipient::fellow_of(replica.host.identity(), id);
    let channel = replica.host.place.network.channel(address);
    // Set once a link that worked has closed; a leader only remembered from before a restart is not suspected.
    let mut lost = None;
    let began = Instant::now();
    loop {
        match Link::open(channel.clone(), Some(&recipient), Way::Direct).await {
            Ok(Greeted::Leading(link)) => {
                hold(holder, Route::There(Arc::new(link))).await;
                lost = Some(Instant::now());
                continue;
            }
            Err(status)
                if is_refused(&status)
                    && lost.is_some_and(|at| at.elapsed() < Duration::from_secs(1)) =>
            {
                replica.suspect_leader(id).await;
            }
            // It has restarted too.
            Ok(Greeted::Following(_)) if replica.awaits_first_leader() => {
                replica.suspect_leader(id).await;
            }
            _ => {}
        }
        sleep(pause_since(lost.unwrap_or(began))).await;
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
        let recipient = Recipient::fellow_of(replica.host.identity(), member.id);
        let channel = replica.host.place.network.channel(&member.address);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::tcp::Tcp;
    use crate::seam::dial::Network;

    #[tokio::test]
    async fn a_port_with_no_listener_is_known_as_refused() {
        // Bound, so that nothing else takes the port, but not listening.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap().to_string();
        let channel = Tcp { tls: None }.channel(&address);
        assert!(is_refused(&Link::open(channel, None, Way::Direct).await.err().unwrap()));
        assert!(!is_refused(&Status::unavailable("timed out")));
    }
}
