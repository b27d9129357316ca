//! The task that handles one run, a message at a time.

use std::any::Any;
use std::collections::HashSet;
use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use inorder_proto::v1;
use inorder_proto::v1::settlement::Action;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::job::Signals;
use super::outbox::Commit;
use super::outcome::Verdict;
use super::poll::Standing;
use super::{Done, Failure, Job, Worker};
use crate::delivery::abandon;
use crate::message::spare_repeats;
use crate::{Delivery, trace, wire_duration};

const FIRST_POSTPONEMENT: Duration = Duration::from_secs(1);
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(30);
pub const RELEASE: Action = Action::Release(v1::Release {});

/// What the loop and all of its tasks share.
pub struct Shared {
    pub worker: Worker,
    pub stopping: CancellationToken,
    /// Bounded by the locks held, as each is reported once.
    pub reports: mpsc::UnboundedSender<Report>,
    pub standing: Mutex<Standing>,
    /// The queues that results were sent to, whose names are therefore not misspelt.
    pub destinations: Mutex<HashSet<String>>,
    /// The first postponement since a handler last succeeded.
    hindered_since: Mutex<Option<Instant>>,
}

impl Shared {
    pub fn new(worker: Worker, reports: mpsc::UnboundedSender<Report>) -> Self {
        Self {
            worker,
            stopping: CancellationToken::new(),
            reports,
            standing: Mutex::default(),
            destinations: Mutex::default(),
            hindered_since: Mutex::default(),
        }
    }
}

/// How to settle the first message of a run that has not been reported yet.
pub struct Report {
    pub run: u64,
    pub action: Action,
    pub in_doubt: bool,
    pub commit: Option<Commit>,
    /// Why, and for how long, to keep the message first.
    pub postponed: Option<(String, Duration)>,
    /// The task has ended. Any messages that are left are freed with this one.
    pub last: bool,
}

impl Report {
    pub fn last(run: u64, action: Action) -> Self {
        Self { run, action, in_doubt: false, commit: None, postponed: None, last: true }
    }
}

pub struct Run {
    pub number: u64,
    pub deliveries: Vec<Delivery>,
    pub signals: Arc<Signals>,
}

impl Run {
    pub async fn work(mut self, shared: Arc<Shared>) {
        let report = |report| drop(shared.reports.send(report));
        let (run, len) = (self.number, self.deliveries.len());
        // Only the head comes with the key's state; the others get what the one before left.
        let mut key_state = None;
        for (index, mut delivery) in mem::take(&mut self.deliveries).into_iter().enumerate() {
            if shared.stopping.is_cancelled() || self.signals.interrupt(delivery.id).is_some() {
                return report(Report::last(run, RELEASE));
            }
            let own = &mut delivery.0.key_state;
            *own = key_state.get_or_insert(mem::take(own)).clone();
            let (signals, client) = (self.signals.clone(), Some(shared.worker.client.clone()));
            let job = Job { delivery, signals, client };
            let dedup_id = job.dedup_id().to_owned();
            self.signals.set_working(true);
            let result = trace::process(job, |job| handle(&shared.worker, job)).await;
            self.signals.set_working(false);
            let Done { mut complete, mut outgoing } = match result {
                Ok(done) => done,
                Err(failure) => return report(self.failed(failure, &shared)),
            };
            *shared.hindered_since.lock() = None;
            key_state = complete.key_state.clone().or(key_state);
            let last = index + 1 == len;
            let needs_commit = !outgoing.is_empty() || !complete.children.is_empty();
            spare_repeats(&mut complete.children, &shared.worker.receive.queue, &dedup_id);
            let completion = Report { last, ..Report::last(run, Action::Complete(complete)) };
            if !needs_commit {
                report(completion);
            } else {
                outgoing.spare_repeats_of(&shared.worker.receive.queue, &dedup_id);
                // A commit can be refused for what it sends, so the next message awaits its verdict.
                let (_ended, verdict) = oneshot::channel();
                report(Report { commit: Some(Commit { outgoing, _ended }), ..completion });
                let _ = verdict.await;
            }
        }
    }

    fn failed(&self, Failure { verdict, text, in_doubt }: Failure, shared: &Shared) -> Report {
        let action = match verdict {
            // The handler was told to stop since the sidecar was away. The lock may hold after all.
            Verdict::Retry(_) if self.signals.is_lost() => {
                return Report { in_doubt: true, ..Report::last(self.number, RELEASE) };
            }
            Verdict::Retry(delay) => abandon(text, delay),
            Verdict::Reject { dead_letter } => {
                Action::Reject(v1::Reject { error: text, dead_letter })
            }
            Verdict::Release => RELEASE,
            // The sidecar then fails the attempt, and counts it as it does any that timed out.
            Verdict::TimedOut(limit) => Action::Renew(v1::Renew {
                worked: Some(wire_duration(limit)),
                ..Default::default()
            }),
            Verdict::Postpone => {
                let hindered =
                    shared.hindered_since.lock().get_or_insert_with(Instant::now).elapsed();
                let pause = hindered.clamp(FIRST_POSTPONEMENT, LONGEST_POSTPONEMENT);
                return Report {
                    postponed: Some((text, pause)),
                    in_doubt,
                    ..Report::last(self.number, RELEASE)
                };
            }
        };
        Report { in_doubt, ..Report::last(self.number, action) }
    }
}

async fn handle(worker: &Worker, job: Job) -> Result<Done, Failure> {
    let Some(handler) = worker.steps.get(job.step()).or(worker.handler.as_ref()) else {
        return Err(Failure::retry(format!("the worker has no handler for step {:?}", job.step())));
    };
    let span = tracing::info_span!(
        "job",
        queue = job.queue,
        id = job.id,
        step = job.step(),
        attempt = job.attempt,
    );
    let instance_id = job.progress.as_ref().map(|progress| progress.instance_id);
    let handling = AssertUnwindSafe(async {
        let (id, Some(limit)) = (job.id, job.timeout()) else { return handler(job).await };
        timeout(limit, handler(job)).await.unwrap_or_else(|_| {
            tracing::warn!(id, "a handler timed out after {limit:?}, and was stopped");
            Err(Failure::new(Verdict::TimedOut(limit), format!("timed out after {limit:?}")))
        })
    });
    let done = handling.catch_unwind().instrument(span).await.unwrap_or_else(|panic| {
        Err(Failure::retry(format!("the handler panicked: {}", panic_text(&*panic))).in_doubt())
    })?;
    done.check(&worker.receive.queue, instance_id).map_err(Failure::in_doubt)?;
    Ok(done)
}

fn panic_text(panic: &dyn Any) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("with no message")
}

/// Splits a reply into runs.
pub fn split(deliveries: Vec<v1::Delivery>) -> Vec<Vec<Delivery>> {
    let mut runs: Vec<Vec<_>> = Vec::with_capacity(deliveries.len());
    for delivery in deliveries.into_iter().map(Delivery::from) {
        match runs.last_mut() {
            Some(run) if delivery.follows => run.push(delivery),
            _ => runs.push(vec![delivery]),
        }
    }
    runs
}
