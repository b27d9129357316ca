//! Watches of QueueSets and of the objects that bear their label, in one namespace or in all.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use inorder_crds::QueueSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::{Claim, Declared, Kind, Observation, Owned, PodFacts, SecretFacts, SetFacts, Slot};
use crate::names::{Credential, Names, QUEUESET_LABEL};

/// A page is held whole, as JSON, while it is read.
const PAGE_OBJECTS: u32 = 25;
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// By namespace and object name. An object is filed with the QueueSet that its label names.
type Entries<F> = HashMap<(String, String), (Names, F)>;

struct Cache<F> {
    resource: ApiResource,
    entries: Mutex<Entries<F>>,
    is_listed: watch::Sender<bool>,
}

struct Source<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    changed: &'a mpsc::UnboundedSender<Names>,
}

impl<F: Clone + PartialEq + for<'a> From<&'a DynamicObject>> Cache<F> {
    fn new(resource: ApiResource) -> Self {
        Self { resource, entries: Mutex::default(), is_listed: watch::Sender::new(false) }
    }

    fn get(&self, names: &Names, name: String) -> Option<F> {
        let entries = self.entries.lock();
        let (filed_under, facts) = entries.get(&(names.namespace.clone(), name))?;
        (filed_under == names).then(|| facts.clone())
    }

    async fn listed(&self) {
        // The sender is in `self`, so the wait cannot fail.
        let _ = self.is_listed.subscribe().wait_for(|is_listed| *is_listed).await;
    }

    async fn follow(&self, source: &Source<'_>, label: Option<&str>) {
        let client = source.client.clone();
        let api: Api<DynamicObject> = match source.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.resource),
            None => Api::all_with(client, &self.resource),
        };
        let mut config = watcher::Config::default().page_size(PAGE_OBJECTS);
        config.label_selector = label.map(str::to_owned);
        let entry = |object: &DynamicObject| {
            let namespace = object.namespace().unwrap_or_default();
            let labelled = label.and_then(|label| object.labels().get(label).cloned());
            let queueset = labelled.unwrap_or_else(|| object.name_any());
            let names = Names { namespace: namespace.clone(), queueset };
            ((namespace, object.name_any()), (names, F::from(object)))
        };
        let wake = |(names, _): &(Names, F)| drop(source.changed.send(names.clone()));

        let mut listing = Entries::new();
        let mut events = pin!(watcher::watcher(api, config));
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listing.clear(),
                Ok(Event::InitApply(object)) => listing.extend([entry(&object)]),
                Ok(Event::InitDone) => {
                    let mut entries = self.entries.lock();
                    let old = std::mem::replace(&mut *entries, std::mem::take(&mut listing));
                    old.values().chain(entries.values()).for_each(wake);
                    self.is_listed.send_replace(true);
                }
                Ok(Event::Apply(object)) => {
                    let (key, new) = entry(&object);
                    let mut entries = self.entries.lock();
                    if entries.get(&key) != Some(&new) {
                        wake(&new);
                        entries.insert(key, new);
                    }
                }
                Ok(Event::Delete(object)) => {
                    self.entries.lock().remove(&entry(&object).0).iter().for_each(wake);
                }
                Err(error) => {
                    tracing::warn!(kind = self.resource.kind, %error, "cannot watch");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }
}

pub struct Caches {
    queuesets: Cache<Declared>,
    sets: Cache<SetFacts>,
    services: Cache<Owned>,
    budgets: Cache<Owned>,
    secrets: Cache<SecretFacts>,
    pods: Cache<PodFacts>,
    claims: Cache<Claim>,
}

impl Caches {
    pub fn new() -> Self {
        Self {
            queuesets: Cache::new(ApiResource::erase::<QueueSet>(&())),
            sets: Cache::new(Kind::StatefulSet.resource()),
            services: Cache::new(Kind::PeersService.resource()),
            budgets: Cache::new(Kind::DisruptionBudget.resource()),
            secrets: Cache::new(SecretFacts::resource()),
            pods: Cache::new(ApiResource::erase::<Pod>(&())),
            claims: Cache::new(ApiResource::erase::<PersistentVolumeClaim>(&())),
        }
    }

    /// Keeps the caches current for ever, and sends the name of each QueueSet whose facts change.
    pub async fn follow(
        &self,
        client: &Client,
        namespace: Option<&str>,
        changed: &mpsc::UnboundedSender<Names>,
    ) {
        let (source, label) = (&Source { client, namespace, changed }, Some(QUEUESET_LABEL));
        tokio::join!(
            self.queuesets.follow(source, None),
            self.sets.follow(source, label),
            self.services.follow(source, label),
            self.budgets.follow(source, label),
            self.secrets.follow(source, label),
            self.pods.follow(source, label),
            self.claims.follow(source, label),
        );
    }

    /// Until this returns, an object that is missing may only be unread.
    pub async fn listed(&self) {
        tokio::join!(
            self.queuesets.listed(),
            self.sets.listed(),
            self.services.listed(),
            self.budgets.listed(),
            self.secrets.listed(),
            self.pods.listed(),
            self.claims.listed(),
        );
    }

    pub fn declared(&self, names: &Names) -> Option<Declared> {
        self.queuesets.get(names, names.queueset.clone())
    }

    /// What Kubernetes knows. The replicas' reports and the operator's memory are still to be added.
    pub fn observe(&self, names: &Names, queueset: QueueSet) -> Observation {
        let set = self.sets.get(names, names.queueset.clone());
        let mut owned = BTreeMap::new();
        owned.extend(set.as_ref().map(|set| (Kind::StatefulSet, set.owned.clone())));
        for (kind, cache) in [
            (Kind::PeersService, &self.services),
            (Kind::ClientService, &self.services),
            (Kind::DisruptionBudget, &self.budgets),
        ] {
            owned.extend(cache.get(names, kind.name(names)).map(|facts| (kind, facts)));
        }
        let secret = |each| Some((each, self.secrets.get(names, names.secret(each))?));
        Observation {
            names: names.clone(),
            queueset,
            now: jiff::Timestamp::now().as_second(),
            set,
            owned,
            applied: BTreeMap::new(),
            secrets: Credential::ALL.into_iter().filter_map(secret).collect(),
            slots: std::array::from_fn(|ordinal| Slot {
                pod: self.pods.get(names, names.pod(ordinal)),
                claim: self.claims.get(names, names.claim(ordinal)),
                ..Slot::default()
            }),
            pod_refusal: None,
            leaderless_for: Duration::ZERO,
            stranded_for: Duration::ZERO,
            must_await_upgrade: false,
        }
    }
}
