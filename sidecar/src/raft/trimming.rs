//! Keeps the log small: flushes the state after so many bytes of log, and purges below the flush.
//! On a volume that is nearly full, the log grows no faster than that.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::time::{Instant, sleep};

use super::Replica;
use super::view::View;
use crate::seam::disk::{Compaction, Usage, Volume};

const TICK: Duration = Duration::from_millis(200);
/// While the log is held back.
const HURRIED_TICK: Duration = Duration::from_millis(20);
/// The longest that applied changes stay out of the state's tables.
const FLUSH_INTERVAL: Duration = Duration::from_secs(20);
/// Small calls take far longer to replay than their bytes suggest, so a busy replica bounds them by time.
const FLUSH_INTERVAL_WHEN_BUSY: Duration = Duration::from_secs(3);
const BUSY_BYTES: u64 = 2 << 20;
const FLUSH_INTERVAL_WHEN_FULL: Duration = Duration::from_secs(1);
/// A member that took a snapshot needs the entries that were written meanwhile.
const CATCH_UP_TIME: Duration = Duration::from_secs(60);
const STRETCH_BYTES_MIN: u64 = 2 << 20;
const STRETCH_BYTES_MAX: u64 = 64 << 20;
/// No release that runs this version needs the log of format 1.
const SEGMENTS_ENGINE_VERSION: u32 = 2;

/// A flush stores the messages in flight, only for them to be deleted again. So flushes are further
/// apart where there is room for a longer log.
fn leeway(volume: Volume) -> u64 {
    if volume.has_plenty() { 2 } else { 1 }
}

/// How much log a restart may have to replay, and how much is kept for a member that restarts.
fn stretch_bytes(volume: Volume, quota_bytes: u64) -> u64 {
    // A volume that is a directory on a larger disk reports that disk's size; the quota knows better.
    let room = if quota_bytes == 0 {
        volume.total_bytes
    } else {
        volume.total_bytes.min(quota_bytes.saturating_mul(2))
    };
    let max = STRETCH_BYTES_MAX * leeway(volume);
    let usual = (room / 32).clamp(STRETCH_BYTES_MIN, max).min(volume.total_bytes / 32);
    // The log takes up to three, and must leave the state its share of what room is left.
    (volume.spare_bytes() / 8).clamp(usual / 4, usual)
}

/// A start on a full volume has only the room that was held back for what it replays.
fn replay_bytes_max(volume: Volume) -> u64 {
    volume.ballast_bytes() / 2 * leeway(volume)
}

fn flush_interval(unflushed_bytes: u64, disk_full: bool) -> Duration {
    match unflushed_bytes {
        // Settling writes little log, yet only a flush lets compaction give a backlog's space back.
        _ if disk_full => FLUSH_INTERVAL_WHEN_FULL,
        BUSY_BYTES.. => FLUSH_INTERVAL_WHEN_BUSY,
        _ => FLUSH_INTERVAL,
    }
}

/// Samples of the log's growth: an index, and the bytes appended before it.
struct Growth(VecDeque<(u64, u64)>);

impl Growth {
    /// Of the log that a start finds, taken to be even. With its two ends alone, a replica that
    /// restarts before it has written a stretch would never purge.
    fn of_stored(indexes: Range<u64>, bytes: u64) -> Self {
        const SAMPLES: u64 = 64;
        let entries = indexes.end.saturating_sub(indexes.start);
        let sample = |step| (indexes.start + entries * step / SAMPLES, bytes * step / SAMPLES);
        Self((0..=SAMPLES).map(sample).collect())
    }

    fn record(&mut self, end: u64, bytes: u64, stretch: u64) {
        // An idle cluster adds nothing, and a slow one only a bounded number for each stretch.
        if self.0.back().is_none_or(|(_, before)| bytes >= before + (stretch / 8).min(256 << 10)) {
            self.0.push_back((end, bytes));
        }
    }

    fn total_bytes(&self) -> u64 {
        self.0.back().map_or(0, |(_, bytes)| *bytes)
    }

    fn bytes_since(&self, index: u64) -> u64 {
        let before = self.0.iter().rev().find(|(end, _)| *end <= index).or(self.0.front());
        self.total_bytes() - before.map_or(0, |(_, bytes)| *bytes)
    }

    /// The highest index that has at least `bytes` of log after it.
    fn keeping(&self, bytes: u64) -> u64 {
        let old_enough =
            self.0.iter().rev().find(|(_, before)| before + bytes <= self.total_bytes());
        old_enough.map_or(0, |(end, _)| *end)
    }

    fn forget_below(&mut self, index: u64) {
        while self.0.get(1).is_some_and(|(end, _)| *end <= index) {
            self.0.pop_front();
        }
    }
}

struct Trimmer {
    replica: Replica,
    growth: Growth,
    bytes_at_start: u64,
    flushed_at: Instant,
    /// The log's end at the last tick but one, and at the last. However fast the log grows, a member has
    /// that long to take an entry.
    ticked_ends: [u64; 2],
}

pub async fn run(replica: Replica) {
    let host = replica.host.clone();
    let bytes_at_start = host.log.usage().table_bytes;
    let stored = host.log.purged().next_index()..host.log.last().next_index();
    let (ticked_ends, flushed_at) = ([stored.end; 2], Instant::now());
    let growth = Growth::of_stored(stored, bytes_at_start);
    let mut trimmer = Trimmer { replica, growth, bytes_at_start, flushed_at, ticked_ends };
    let (disk, mut may_migrate) = (&host.place.dir.disk, false);
    loop {
        // Before the log may grow, so that no message is stored without it.
        disk.keep_room_to_start();
        let mut tick = pin!(crate::time::beat::next(TICK));
        loop {
            let allowed_bytes = trimmer.look().await;
            allowed_bytes.inspect(|bytes| host.allowance.renew(*bytes));
            tokio::select! {
                biased;
                _ = &mut tick => break,
                () = host.allowance.wanted(), if allowed_bytes.is_some() => {}
                () = sleep(HURRIED_TICK), if allowed_bytes.is_none() => {}
            }
        }
        trimmer.ticked_ends = [trimmer.ticked_ends[1], host.log.last().next_index()];
        may_migrate = may_migrate
            || host.state.read(|engine, _| engine.version()) >= SEGMENTS_ENGINE_VERSION
                && disk.allow_migration().is_ok();
    }
}

/// The log and its volume, at one look.
struct Sight {
    view: View,
    volume: Volume,
    stretch: u64,
    durable_end: u64,
    purged_end: u64,
    unflushed_bytes: u64,
    pending_compaction_bytes: u64,
    disk_full: bool,
    may_purge: bool,
}

impl Trimmer {
    /// Starts the flush and the purge that are due. Returns how much the log may grow before the next
    /// look, or `None` while it must wait for them.
    async fn look(&mut self) -> Option<u64> {
        let Some(sight) = self.measure() else { return Some(STRETCH_BYTES_MIN) };
        let Sight { volume: Volume { free_bytes, .. }, disk_full, .. } = sight;
        if self.replica.host.disk_full.swap(disk_full, Ordering::Relaxed) != disk_full {
            tracing::warn!(free_bytes, disk_full, "the volume's fullness changed");
        }
        let unwanted_end = self.unwanted_end(&sight);
        let is_held_back = self.is_held_back(&sight, unwanted_end);
        self.flush_if_due(&sight).await;
        let purge_end = unwanted_end.min(sight.durable_end);
        if purge_end > sight.purged_end && sight.may_purge {
            self.replica.host.purge_end.store(purge_end, Ordering::Relaxed);
            _ = self.replica.raft.trigger().purge_log(purge_end - 1).await;
        }
        (!is_held_back).then_some(sight.stretch / 4)
    }

    fn measure(&mut self) -> Option<Sight> {
        let (host, view) = (&self.replica.host, self.replica.view());
        let volume = host.place.dir.disk.volume().ok()?;
        let stretch = stretch_bytes(volume, host.state.read(|engine, _| engine.quota_bytes()));
        let bytes = self.bytes_at_start + host.log.appended_bytes();
        self.growth.record(host.log.last().next_index(), bytes, stretch);
        let (durable_end, purged_end) = (host.state.durable_end(), host.log.purged().next_index());
        self.growth.forget_below(purged_end);
        let unflushed_bytes = self.growth.bytes_since(durable_end);
        let Usage { table_bytes, pending_compaction_bytes, .. } = host.state.usage();
        Some(Sight {
            view,
            volume,
            stretch,
            durable_end,
            purged_end,
            unflushed_bytes,
            pending_compaction_bytes,
            // What is not flushed needs room for its table, and then for that table's compaction.
            disk_full: volume.is_nearly_full(|| table_bytes + 2 * unflushed_bytes),
            // A purge is a write, and those of an old copy that nobody has met must not make up for what it lacks.
            may_purge: self.replica.has_known_leader(),
        })
    }

    /// Entries below this are not worth keeping for a member that lags.
    fn unwanted_end(&self, Sight { view, stretch, disk_full, .. }: &Sight) -> u64 {
        let kept_end = self.growth.keeping(*stretch);
        if *disk_full {
            return kept_end;
        }
        let sent_snapshot = *self.replica.host.sent_snapshot.lock();
        let catching_up = sent_snapshot.is_some_and(|at| at.elapsed() < CATCH_UP_TIME);
        let outrun_end = self.growth.keeping(stretch * if catching_up { 16 } else { 4 });
        let slowest = view.matched_ends.values().copied().min().unwrap_or(u64::MAX);
        kept_end.min(slowest).max(outrun_end.min(self.ticked_ends[0]))
    }

    fn is_held_back(&self, sight: &Sight, unwanted_end: u64) -> bool {
        let (growth, committed_end) = (&self.growth, sight.view.committed_end);
        // Only what is committed counts, since it goes with no help from another member.
        let overdue_bytes = (growth.bytes_since(sight.purged_end))
            .saturating_sub(growth.bytes_since(unwanted_end.min(committed_end)));
        let awaits_purge = sight.may_purge && overdue_bytes > sight.stretch;
        let awaits_compaction = sight.pending_compaction_bytes > sight.volume.spare_bytes() / 2
            && self.replica.host.state.store().compaction() != Compaction::Never;
        let replay_bytes = sight.unflushed_bytes.saturating_sub(growth.bytes_since(committed_end));
        sight.disk_full && (awaits_purge || awaits_compaction)
            || replay_bytes > replay_bytes_max(sight.volume)
    }

    async fn flush_if_due(&mut self, sight: &Sight) {
        let patience = flush_interval(sight.unflushed_bytes, sight.disk_full);
        if sight.view.applied_end <= sight.durable_end {
            self.flushed_at = Instant::now();
        } else if sight.unflushed_bytes >= sight.stretch || self.flushed_at.elapsed() > patience {
            _ = self.replica.raft.trigger().snapshot().await;
            self.flushed_at = Instant::now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_shrinks_with_the_last_of_the_room() {
        let stretch = |free: u64| {
            stretch_bytes(Volume { total_bytes: 384 << 20, free_bytes: free << 20 }, 0) >> 20
        };
        assert_eq!([384, 128, 80, 0].map(stretch), [12, 12, 6, 3]);
    }

    #[test]
    fn a_stretch_is_longest_only_where_room_and_quota_are_plenty() {
        let stretch = |(free, quota): (u64, u64)| {
            let volume = Volume { total_bytes: 10 << 30, free_bytes: free << 30 };
            stretch_bytes(volume, quota << 30) >> 20
        };
        assert_eq!([(9, 5), (4, 5), (3, 5), (9, 1)].map(stretch), [128, 128, 64, 64]);
    }

    #[test]
    fn a_replay_may_pass_half_the_ballast_only_where_room_is_plenty() {
        let max = |free: u64| {
            replay_bytes_max(Volume { total_bytes: 10 << 30, free_bytes: free << 30 }) >> 20
        };
        assert_eq!([9, 4, 3, 0].map(max), [256, 256, 128, 128]);
    }

    #[test]
    fn the_state_is_flushed_sooner_when_there_is_much_to_replay_or_little_room() {
        let seconds = |(mib, disk_full): (u64, _)| flush_interval(mib << 20, disk_full).as_secs();
        assert_eq!([(1, false), (2, false), (0, true), (2, true)].map(seconds), [20, 3, 1, 1]);
    }

    #[test]
    fn growth_converts_between_bytes_and_indexes() {
        let mut growth = Growth([(0, 0)].into());
        for step in 1..=10 {
            growth.record(step * 100, step << 20, 2 << 20);
        }
        assert_eq!(growth.bytes_since(750), 3 << 20);
        assert_eq!(growth.keeping(4 << 20), 600);
        assert_eq!(growth.keeping(11 << 20), 0);
        growth.forget_below(650);
        assert_eq!(growth.keeping(4 << 20), 600);
        assert_eq!(growth.keeping(5 << 20), 0);
    }

    #[test]
    fn a_log_found_at_a_start_can_be_cut_before_more_is_written() {
        let growth = Growth::of_stored(1000..1640, 16 << 20);
        assert_eq!(growth.keeping(4 << 20), 1480);
        assert_eq!(growth.keeping(16 << 20), 1000);
        assert_eq!(growth.bytes_since(1600), 1 << 20);
    }
}
