//! RocksDB settings. Every instance in the process shares one memory budget.

use std::sync::LazyLock;

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, DBCompressionType, DBRecoveryMode, LogLevel,
    Options, WriteBufferManager,
};

use crate::seam::disk::{Compaction, Usage};

const MIB: usize = 1 << 20;
const BLOCK_CACHE_BYTES: usize = 32 * MIB;
const MEMTABLE_BYTES: usize = 16 * MIB;
const ALL_MEMTABLES_BYTES: usize = 96 * MIB;
/// So many flushed tables gather before they are merged, which rewrites the level below too.
const TABLES_MERGED_SOON: usize = 4;
const TABLES_MERGED_LATE: usize = 8;

static BLOCK_CACHE: LazyLock<Cache> = LazyLock::new(|| Cache::new_lru_cache(BLOCK_CACHE_BYTES));
static MEMTABLES: LazyLock<WriteBufferManager> =
    LazyLock::new(|| WriteBufferManager::new_write_buffer_manager(ALL_MEMTABLES_BYTES, false));

fn common(create: bool, mut tables: BlockBasedOptions) -> Options {
    tables.set_block_cache(&BLOCK_CACHE);
    tables.set_cache_index_and_filter_blocks(true);
    let mut options = Options::default();
    options.set_block_based_table_factory(&tables);
    options.create_if_missing(create);
    options.create_missing_column_families(create);
    options.set_write_buffer_manager(&MEMTABLES);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_compression_type(DBCompressionType::None);
    options.set_max_open_files(crate::net::descriptors::for_tables() as i32);
    options.set_max_manifest_file_size(8 * MIB);
    options.set_manifest_preallocation_size(64 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(MIB);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options.set_avoid_unnecessary_blocking_io(true);
    // A table goes to disk as it is written, so that the log's fsync never waits behind a whole one.
    options.set_bytes_per_sync(MIB as u64);
    options
}

/// For the log of format 1.
pub fn log_options(create: bool) -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_size(64 * 1024);
    let mut options = common(create, tables);
    // Power loss may leave holes after the last fsync, so a bad record only ends the WAL. Loss
    // of records that were fsynced is noticed by the log's own mark.
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_max_total_wal_size(2 * MEMTABLE_BYTES as u64);
    // Keys rise, so each table moves down a level unread, where a purge can delete it whole.
    options.set_level_zero_file_num_compaction_trigger(1);
    // A start on a full volume has no room for a table of the whole WAL.
    options.get_options_from_string("avoid_flush_during_recovery=true").expect("a valid option")
}

pub fn state_options(create: bool) -> Options {
    let mut tables = BlockBasedOptions::default();
    tables.set_block_size(8 * 1024);
    tables.set_bloom_filter(10.0, false);
    // Partitioned, so that a deep backlog's indexes need not fit in the cache.
    tables.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    tables.set_partition_filters(true);
    tables.set_pin_top_level_index_and_filter(true);
    let mut options = common(create, tables);
    options.set_bottommost_compression_type(DBCompressionType::Lz4);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_target_file_size_base(32 * MIB as u64);
    options.set_max_bytes_for_level_base((TABLES_MERGED_SOON * MEMTABLE_BYTES) as u64);
    // Below the first level a table holds one kind of record, so merging indexes rewrites no bodies.
    let by_tag = "sst_partitioner_factory={id=SstPartitionerFixedPrefixFactory;length=1}";
    // A generation comes in order, so each key's place is sought from that of the one before.
    let from_last = "memtable_insert_with_hint_prefix_extractor=rocksdb.CappedPrefix.1";
    options.get_options_from_string(format!("{by_tag};{from_last}")).expect("a valid option")
}

/// For a state that is open.
pub fn compaction_settings(when: Compaction) -> [(&'static str, String); 3] {
    let tables = if when == Compaction::Late { TABLES_MERGED_LATE } else { TABLES_MERGED_SOON };
    [
        ("disable_auto_compactions", (when == Compaction::Never).to_string()),
        ("level0_file_num_compaction_trigger", tables.to_string()),
        ("max_bytes_for_level_base", (tables * MEMTABLE_BYTES).to_string()),
    ]
}

pub fn usage(db: &rocksdb::DB) -> Usage {
    let property = |name: &str| db.property_int_value(name).ok().flatten().unwrap_or(0);
    Usage {
        table_bytes: property("rocksdb.live-sst-files-size"),
        memtable_bytes: property("rocksdb.size-all-mem-tables"),
        pending_compaction_bytes: property("rocksdb.estimate-pending-compaction-bytes"),
        block_cache_bytes: BLOCK_CACHE.get_usage() as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A replica cannot tell a refusal from a volume that has no room to record them.
    #[test]
    fn rocksdb_takes_every_compaction_setting() {
        let temp = tempfile::tempdir().unwrap();
        let db = rocksdb::DB::open(&state_options(true), temp.path()).unwrap();
        for when in [Compaction::Never, Compaction::Soon, Compaction::Late] {
            for (name, value) in compaction_settings(when) {
                db.set_options(&[(name, &value)]).unwrap();
            }
        }
    }
}
