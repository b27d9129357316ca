//! How a proxy finds the leader: it asks every member that it has heard of.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inorder_proto::internal::v1::Greeting;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};

use super::detour::with_detours;
use super::finder::{SEARCH_ROUND, hold, pause_since};
use super::link::{Greeted, Link, Way};
use super::{Route, Routes};
use crate::ambient;
use crate::dial::{Network, Pings};

type Found = mpsc::UnboundedSender<String>;

pub fn search_from(seeds: Vec<String>, network: Arc<dyn Network>) -> Routes {
    let (holder, direct) = watch::channel(None);
    let searcher = Arc::new(Searcher {
        seeds,
        network,
        members: Mutex::default(),
        superseded: Mutex::default(),
    });
    let for_detours = searcher.clone();
    ambient::spawn(async move {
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
    network: Arc<dyn Network>,
    /// Where the members are, as the last link said.
    members: Mutex<Option<watch::Receiver<Vec<String>>>>,
    /// The clusters that a recovery has replaced. Their members may not have heard yet.
    superseded: Mutex<BTreeSet<String>>,
}

impl Searcher {
    async fn find(&self, way: Way) -> (String, Link) {
        let lost = Instant::now();
        loop {
            if let Ok((address, link)) =
                tokio::time::timeout(SEARCH_ROUND, self.search(lost, way)).await
            {
                *self.members.lock() = Some(link.addresses.clone());
                return (address, link);
            }
        }
    }

    /// Asks every known address at once, so that a frozen member delays nothing.
    async fn search(&self, lost: Instant, way: Way) -> (String, Link) {
        let (found, mut addresses) = mpsc::unbounded_channel();
        let members = self.members.lock().as_ref().map(|it| it.borrow().clone());
        members.into_iter().flatten().for_each(|address| _ = found.send(address));
        let mut lookups: FuturesUnordered<_> =
            self.seeds.iter().map(|seed| look_up(&*self.network, seed, &found, lost)).collect();
        let mut asked = BTreeSet::new();
        let mut asking = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = lookups.next() => {}
                Some(address) = addresses.recv() => if asked.insert(address.clone()) {
                    asking.push(self.ask(address, &found, lost, way));
                },
                Some(leader) = asking.next() => return leader,
            }
        }
    }

    async fn ask(&self, address: String, found: &Found, lost: Instant, way: Way) -> (String, Link) {
        let channel = self.network.channel(&address, Pings::PROXY);
        let mut warned = false;
        loop {
            match Link::open(channel.clone(), None, way).await {
                Ok(Greeted::Leading(link)) if self.is_current(&link.greeting) => {
                    return (address, link);
                }
                Ok(Greeted::Following(greeting)) if self.is_current(&greeting) => {
                    greeting.addresses.into_iter().for_each(|address| _ = found.send(address))
                }
                Ok(_) => {
                    warn_once(&mut warned, lost, &address, "a recovery has replaced its cluster")
                }
                Err(status) => warn_once(&mut warned, lost, &address, status.message()),
            }
            sleep(pause_since(lost)).await;
        }
    }

    fn is_current(&self, greeting: &Greeting) -> bool {
        let mut superseded = self.superseded.lock();
        superseded.extend(greeting.superseded_cluster_ids.iter().cloned());
        !superseded.contains(&greeting.cluster_id)
    }
}

/// A headless Service's name stands for all of its pods.
async fn look_up(network: &dyn Network, seed: &str, found: &Found, lost: Instant) {
    let mut warned = false;
    loop {
        match network.look_up(seed).await {
            Ok(addresses) => addresses.into_iter().for_each(|address| _ = found.send(address)),
            Err(error) => warn_once(&mut warned, lost, seed, &error.to_string()),
        }
        sleep(Duration::from_millis(500)).await;
    }
}

/// An ordinary failover is not worth a warning.
fn warn_once(warned: &mut bool, lost: Instant, address: &str, error: &str) {
    if lost.elapsed() > SEARCH_ROUND && !std::mem::replace(warned, true) {
        tracing::warn!(address, error, "cannot reach a member");
    }
}
