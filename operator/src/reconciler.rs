//! The loop of one QueueSet. Each has a task of its own, so none can delay another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use inorder_crds::{QueueSet, QueueSetSpec};
use kube::runtime::events::EventType;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::act::{self, Actor, Failure};
use crate::names::{Names, REPLICAS_MAX};
use crate::observe::{self, Applied, Caches, Declared, Kind, Observation, Replicas};
use crate::plan::{self, Action, Note, Plan};
use crate::{Context, metrics};

/// Replicas announce nothing, so they are polled: quickly after a change, and slowly at rest.
const POLL_BUSY: Duration = Duration::from_millis(250);
const POLL_STUCK: Duration = Duration::from_secs(2);
const POLL_AT_REST: Duration = Duration::from_secs(5);
const BUSY_FOR: Duration = Duration::from_secs(20);
/// Lets the watches bring back what the last pass wrote.
const PAUSE_BETWEEN_PASSES: Duration = Duration::from_millis(50);
const PASS_TIMEOUT: Duration = Duration::from_secs(90);
/// A failure that may pass is shown in status once it has lasted this long.
const FAILURE_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE_MAX: Duration = Duration::from_secs(60);
const MISSING_POD_PATIENCE: Duration = Duration::from_secs(3);
/// Status is stale as soon as a pass has acted, so it waits for a quiet pass, but no longer than this.
const STATUS_DELAY_MAX: Duration = Duration::from_secs(1);

struct Setback {
    failure: Failure,
    since: Instant,
    retry_at: Instant,
}

/// Its memory only saves work and measures patience. Losing it is harmless.
pub struct Reconciler {
    context: Arc<Context>,
    caches: Arc<Caches>,
    names: Names,
    replicas: Replicas,
    generation: i64,
    /// The spec of that generation, as it was read from the API server.
    spec: Option<Result<QueueSetSpec, inorder_crds::Error>>,
    applied: BTreeMap<Kind, Applied>,
    setbacks: BTreeMap<String, Setback>,
    /// The watch may not show this pod as terminating yet.
    restarted_pod_uid: Option<String>,
    leaderless_since: Option<Instant>,
    stranded_since: Option<Instant>,
    unwell_since: [Option<Instant>; REPLICAS_MAX],
    status_due_since: Option<Instant>,
}

enum Pace {
    Acted,
    Waiting,
    AtRest,
}

impl Reconciler {
    pub fn new(context: Arc<Context>, caches: Arc<Caches>, names: Names) -> Self {
        Self {
            context,
            caches,
            names,
            replicas: Replicas::default(),
            generation: 0,
            spec: None,
            applied: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            restarted_pod_uid: None,
            leaderless_since: None,
            stranded_since: None,
            unwell_since: Default::default(),
            status_due_since: None,
        }
    }

    pub async fn run(mut self, changed: Arc<Notify>) {
        let mut last_change = Instant::now();
        loop {
            let timer = self.context.metrics.reconcile_seconds.start_timer();
            let pace = timeout(PASS_TIMEOUT, self.pass()).await.unwrap_or_else(|e| Err(e.into()));
            timer.observe_duration();
            metrics::count(&self.context.metrics.reconciles, pace.is_ok());
            let wait = match pace {
                Ok(Pace::Acted) => {
                    last_change = Instant::now();
                    Duration::ZERO
                }
                Ok(Pace::Waiting) if last_change.elapsed() < BUSY_FOR => POLL_BUSY,
                Ok(Pace::Waiting) => POLL_STUCK,
                Ok(Pace::AtRest) => POLL_AT_REST,
                Err(error) => {
                    tracing::warn!(%error, "cannot reconcile");
                    POLL_STUCK
                }
            };
            sleep(PAUSE_BETWEEN_PASSES).await;
            if timeout(wait, changed.notified()).await.is_ok() {
                last_change = Instant::now();
            }
        }
    }

    async fn pass(&mut self) -> anyhow::Result<Pace> {
        let Some(declared) = self.caches.declared(&self.names).filter(|d| !d.is_deleting) else {
            return Ok(Pace::AtRest);
        };
        let Some(spec) = self.whole_spec(declared.generation).await? else {
            return Ok(Pace::Waiting);
        };
        let queueset = match spec
            .and_then(|spec| Ok(QueueSet { spec, ..declared.queueset.clone()? }))
        {
            Ok(queueset) => queueset,
            Err(error) => {
                let (now, why) = (jiff::Timestamp::now().as_second(), error.to_string());
                let status = plan::invalid_status(&declared.status, declared.generation, now, &why);
                act::write_status(&self.context, &self.names, &declared, &status).await?;
                let observation =
                    self.caches.observe(&self.names, declared.without_spec(&self.names)?);
                let plan = plan::without_spec(&observation, &self.context.settings);
                let has_acted = self.act(&declared, &observation, &plan).await;
                return Ok(if has_acted { Pace::Acted } else { Pace::AtRest });
            }
        };

        let mut observation = self.observe(queueset).await;
        let plan = self.context.upgrades.take_turn(&self.names, |may_begin| {
            observation.must_await_upgrade = !may_begin;
            plan::plan(&observation, &self.context.settings)
        });
        self.remember(&plan);
        let has_acted = self.act(&declared, &observation, &plan).await;

        let status_due_since = *self.status_due_since.get_or_insert_with(Instant::now);
        if !has_acted || status_due_since.elapsed() >= STATUS_DELAY_MAX {
            self.status_due_since = None;
            let status = plan::status(&observation, &plan, &self.lasting_failures());
            let is_crowded = observation.wanted() > 1
                && status.condition("Spread").is_some_and(|it| it.status == "False");
            self.context.metrics.crowded.with_label_values(&self.labels()).set(is_crowded.into());
            act::write_status(&self.context, &self.names, &declared, &status).await?;
        }
        let is_at_rest =
            plan.progress.is_empty() && plan.unready.is_none() && plan.unwell.is_empty();
        Ok(match has_acted {
            true => Pace::Acted,
            false if is_at_rest && plan.actions.is_empty() => Pace::AtRest,
            false => Pace::Waiting,
        })
    }

    /// A watch that began before the CRD was upgraded leaves out the new fields, so each generation is read
    /// afresh. `None` until the watch has caught up.
    async fn whole_spec(
        &mut self,
        generation: i64,
    ) -> kube::Result<Option<Result<QueueSetSpec, inorder_crds::Error>>> {
        if self.generation != generation {
            let live = observe::read_declared(&self.context.client, &self.names).await?;
            (self.generation, self.spec) = (live.generation, Some(live.queueset.map(|it| it.spec)));
            self.setbacks.clear();
        }
        Ok(self.spec.clone().filter(|_| self.generation == generation))
    }

    fn labels(&self) -> [&str; 2] {
        [&self.names.namespace, &self.names.queueset]
    }

    async fn observe(&mut self, queueset: QueueSet) -> Observation {
        let mut observation = self.caches.observe(&self.names, queueset);
        self.replicas.ask(&mut observation).await;

        let elapsed = |since: Option<Instant>| since.map(|s| s.elapsed()).unwrap_or_default();
        observation.applied = self.applied.clone();
        observation.leaderless_for = elapsed(self.leaderless_since);
        observation.stranded_for = elapsed(self.stranded_since);
        for (slot, since) in observation.slots.iter_mut().zip(self.unwell_since) {
            slot.unwell_for = elapsed(since);
            if let Some(pod) = &mut slot.pod {
                pod.is_terminating |= self.restarted_pod_uid.as_ref() == Some(&pod.uid);
            }
        }
        let mut slots = observation.slots.iter();
        if let Some(set) = &observation.set
            && slots.any(|slot| slot.pod.is_none() && slot.unwell_for >= MISSING_POD_PATIENCE)
        {
            observation.pod_refusal =
                observe::pod_refusal(&self.context.client, &self.names, &set.owned.uid).await;
        }
        observation
    }

    fn remember(&mut self, plan: &Plan) {
        let time = |since: &mut Option<Instant>, holds: bool| {
            *since = holds.then(|| since.unwrap_or_else(Instant::now));
        };
        time(&mut self.leaderless_since, plan.serving.is_none());
        time(&mut self.stranded_since, plan.stranded.is_some());
        for (ordinal, since) in self.unwell_since.iter_mut().enumerate() {
            time(since, plan.unwell.contains(&ordinal));
        }
    }

    /// Tries every action that is not waiting for a retry. Returns whether any worked.
    async fn act(&mut self, declared: &Declared, observation: &Observation, plan: &Plan) -> bool {
        let actor = Actor { context: &self.context, observation, replicas: &self.replicas };
        let keys: Vec<String> = plan.actions.iter().map(|action| actor.describe(action)).collect();
        self.setbacks.retain(|key, _| keys.contains(key));
        let mut has_acted = false;
        for (action, key) in plan.actions.iter().zip(keys) {
            let setback = self.setbacks.get(&key);
            if setback.is_some_and(|setback| setback.retry_at > Instant::now()) {
                continue;
            }
            let since = setback.map_or_else(Instant::now, |setback| setback.since);
            let done = match actor.perform(action).await {
                Ok(done) => done,
                Err(failure) => {
                    tracing::warn!("{}", failure.note.message);
                    let pause =
                        if failure.is_final { since.elapsed() } else { since.elapsed() / 4 };
                    let retry_at = Instant::now() + pause.clamp(POLL_BUSY, RETRY_PAUSE_MAX);
                    self.setbacks.insert(key, Setback { failure, since, retry_at });
                    continue;
                }
            };
            has_acted = true;
            self.setbacks.remove(&key);
            match action {
                Action::Apply { kind, .. } => self.applied.extend(done.applied.map(|a| (*kind, a))),
                Action::RestartPod { uid, .. } => self.restarted_pod_uid = Some(uid.clone()),
                // The wait for a leader starts now, however long the pods took.
                Action::Call { step: plan::Step::Init(_), .. } => self.leaderless_since = None,
                _ => {}
            }
            if let Some((reason, words)) = done.event {
                let kind = EventType::Normal;
                act::announce(&self.context, &self.names, &declared.uid, kind, reason, &words)
                    .await;
            }
        }
        has_acted
    }

    fn lasting_failures(&self) -> Vec<Note> {
        let lasting = self.setbacks.values().filter(|setback| {
            setback.failure.is_final || setback.since.elapsed() >= FAILURE_PATIENCE
        });
        lasting.map(|setback| setback.failure.note.clone()).collect()
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        self.context.upgrades.forget(&self.names);
        _ = self.context.metrics.crowded.remove_label_values(&self.labels());
    }
}
