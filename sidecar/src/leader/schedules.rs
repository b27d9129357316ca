//! Works out the schedules' due times, and logs them as they come.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use futures::future::join_all;
use inorder_proto::internal::v1::{Call, Refusal, ScheduleDue, call, reply};
use inorder_proto::v1::{Definitions, ListSchedulesResponse, Schedule};
use inorder_timetable::Timetable;
use tokio::time::{Instant, sleep};
use tonic::Code;

use super::Leader;

/// How soon a new schedule, or a jump of the clock, is noticed.
const TICK: Duration = Duration::from_millis(400);
/// How long a schedule waits after its queue has refused a message.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);
const TIMES_IN_CALL_MAX: usize = 16;

fn timetable(schedule: &Schedule) -> Result<Timetable, inorder_timetable::Error> {
    Timetable::parse(&schedule.cron, &schedule.time_zone)
}

pub fn check(definitions: &Definitions) -> Result<(), Refusal> {
    definitions.schedules.iter().try_for_each(|schedule| {
        timetable(schedule).map(drop).map_err(|error| {
            let message = format!("Schedule {:?}: {error}.", schedule.name);
            Refusal::new(Code::InvalidArgument, "INVALID_ARGUMENT", message)
        })
    })
}

pub fn add_next_times(list: &mut ListSchedulesResponse) {
    for info in &mut list.schedules {
        let next = || {
            let done = std::time::SystemTime::try_from(info.done_time?).ok()?;
            let done = done.duration_since(UNIX_EPOCH).ok()?.as_micros() as u64;
            timetable(info.schedule.as_ref()?).ok()?.after(done)
        };
        info.next_time = next().map(|time| (UNIX_EPOCH + Duration::from_micros(time)).into());
    }
}

/// What was worked out for a schedule as it last stood.
struct Plan {
    schedule: Schedule,
    done: u64,
    next: u64,
    not_before: Instant,
}

impl Plan {
    fn new(schedule: Schedule, done: u64) -> Self {
        let next = timetable(&schedule).ok().and_then(|it| it.after(done)).unwrap_or(u64::MAX);
        Self { schedule, done, next, not_before: Instant::now() }
    }

    fn due(&self, now: u64) -> Option<ScheduleDue> {
        let Schedule { name, cron, time_zone, catch_up, .. } = self.schedule.clone();
        let mut unix_micros = timetable(&self.schedule).ok()?.to_send(self.done, now, catch_up);
        unix_micros.truncate(TIMES_IN_CALL_MAX);
        let until_unix_micros = unix_micros.last().copied().unwrap_or(now);
        Some(ScheduleDue { name, cron, time_zone, unix_micros, until_unix_micros })
    }
}

impl Leader {
    pub(super) async fn keep_schedules(&self) {
        let mut plans = BTreeMap::new();
        loop {
            plans = self.replan(plans);
            let now = self.replica.host.clock.now().unix_micros;
            let is_due = |plan: &&mut Plan| plan.next <= now && plan.not_before <= Instant::now();
            let due = plans.values_mut().filter(is_due).map(|plan| self.log_due(plan, now));
            if join_all(due).await.is_empty() {
                let later = plans.values().filter(|plan| plan.next > now);
                let waits = later.map(|plan| Duration::from_micros(plan.next - now));
                sleep(waits.fold(TICK, Duration::min)).await;
            }
        }
    }

    fn replan(&self, mut plans: BTreeMap<String, Plan>) -> BTreeMap<String, Plan> {
        let (mut kept, mut changed) = (Vec::new(), Vec::new());
        self.replica.host.state.read(|engine, store| {
            for (schedule, done) in engine.schedules(store) {
                match plans.remove(&schedule.name) {
                    Some(it) if it.done == done && it.schedule == *schedule => kept.push(it),
                    _ => changed.push((schedule.clone(), done)),
                }
            }
        });
        let all = changed.into_iter().map(|(it, done)| Plan::new(it, done)).chain(kept);
        all.map(|plan| (plan.schedule.name.clone(), plan)).collect()
    }

    /// A plan that this moves on is replaced, so the pause holds only if nothing was sent.
    async fn log_due(&self, plan: &mut Plan, now: u64) {
        let call =
            Call { command: plan.due(now).map(call::Command::ScheduleDue), ..Default::default() };
        if let Ok(reply) = self.call(call.into(), Duration::ZERO, false).await
            && let Some(reply::Kind::Refusal(refusal)) = reply.kind
        {
            tracing::debug!(
                schedule = plan.schedule.name,
                refusal.message,
                "a due message is refused"
            );
        }
        plan.not_before = Instant::now() + REFUSAL_PAUSE;
    }
}
