//! Gives back the space of a backlog that has been drained.
//!
//! RocksDB drops what was deleted only as later writes push it down, and on a full volume there are none.
//! A compaction may rewrite all that is left, so it waits until it gains as much, unless room is short.
//! None begins while there is less room than it is expected to need.

use std::time::Duration;

use super::Replica;
use crate::seam::ambient;
use crate::seam::disk::{Compaction, Volume};

const TICK: Duration = Duration::from_millis(400);
const GAIN_BYTES_MIN: u64 = 4 << 20;

fn affordable(volume: Volume, needed_bytes: u64) -> Compaction {
    match (volume.has_plenty(), volume.has_room_to_compact(needed_bytes)) {
        (true, _) => Compaction::Late,
        (false, true) => Compaction::Soon,
        (false, false) => Compaction::Never,
    }
}

fn is_worthwhile(volume: Volume, table_bytes: u64, needed_bytes: u64) -> bool {
    // Well before sends would be refused for the want of it.
    let free_bytes = volume.free_bytes / 2;
    let is_short = Volume { free_bytes, ..volume }.is_nearly_full(|| table_bytes);
    table_bytes > needed_bytes + if is_short { needed_bytes / 16 } else { needed_bytes }
}

/// What is known since the last compaction.
#[derive(Default)]
struct Since {
    durable_end: Option<u64>,
    /// What it left beyond the engine's own count.
    overhead_bytes: u64,
    peak_stored_bytes: u64,
}

impl Since {
    /// The engine's count is too high for bodies that compress, but its fall is still a guide.
    fn needed_bytes(&mut self, table_bytes: u64, stored_bytes: u64) -> u64 {
        self.peak_stored_bytes = self.peak_stored_bytes.max(stored_bytes);
        let share = stored_bytes as f64 / self.peak_stored_bytes.max(1) as f64;
        let overhead_bytes = self.overhead_bytes.min(stored_bytes);
        (stored_bytes + overhead_bytes).min((table_bytes as f64 * share) as u64)
    }
}

pub async fn run(replica: Replica) {
    let (state, disk) = (&replica.host.state, &replica.host.place.dir.disk);
    let mut since = Since::default();
    loop {
        let (durable_end, stored_bytes) = (Some(state.durable_end()), state.stored_bytes());
        let table_bytes = state.usage().table_bytes;
        let needed_bytes = since.needed_bytes(table_bytes, stored_bytes);
        let volume = disk.volume().ok();
        let when = volume.map_or(Compaction::Soon, |it| affordable(it, needed_bytes));
        if state.store().compaction() != when {
            let store = state.store();
            let set = async move { store.set_compaction(when) };
            _ = ambient::spawn_blocking("compactor", set).await;
        }
        if when != Compaction::Never
            && since.durable_end != durable_end
            && table_bytes > needed_bytes + GAIN_BYTES_MIN
            && volume.is_some_and(|volume| is_worthwhile(volume, table_bytes, needed_bytes))
        {
            let store = state.store();
            _ = ambient::spawn_blocking("compactor", async move { store.compact() }).await;
            let peak_stored_bytes = stored_bytes.max(state.stored_bytes());
            let overhead_bytes = state.usage().table_bytes.saturating_sub(peak_stored_bytes);
            since = Since { durable_end, overhead_bytes, peak_stored_bytes };
        }
        crate::time::beat::next(TICK).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_that_are_smaller_than_what_they_hold_are_needed_less_as_that_falls() {
        let mut since = Since::default();
        assert_eq!([8000, 4000, 0].map(|stored| since.needed_bytes(100, stored)), [100, 50, 0]);
    }

    #[test]
    fn a_compaction_needs_room_for_what_it_keeps_and_is_late_only_where_room_is_plenty() {
        use Compaction::{Late, Never, Soon};
        let when = |(free, kept): (u64, u64)| {
            affordable(Volume { total_bytes: 10 << 30, free_bytes: free << 20 }, kept << 20)
        };
        let cases = [(4096, 5000), (4095, 10), (800, 5000), (700, 5000), (100, 10), (100, 50)];
        assert_eq!(cases.map(when), [Late, Soon, Soon, Never, Soon, Never]);
    }

    #[test]
    fn a_compaction_must_gain_as_much_as_it_keeps_unless_room_is_short() {
        for (free, tables, needed, expected) in [
            (8000, 1900, 1000, false),
            (8000, 2100, 1000, true),
            (1900, 5200, 5000, false),
            (1900, 5400, 5000, true),
        ] {
            let volume = Volume { total_bytes: 10 << 30, free_bytes: free << 20 };
            assert_eq!(is_worthwhile(volume, tables << 20, needed << 20), expected, "{tables}");
        }
    }
}
