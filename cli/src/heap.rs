//! The one heap, which RocksDB uses too. jemalloc hands out first what was freed last, so a new
//! record mostly lands in memory that the processor still holds.

use std::ffi::CStr;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// What flushes and compactions free goes back within three seconds, also once the process is idle. That is
/// long enough for one generation's write to reuse the pages of the last, which by default would be too large
/// to be kept at all. With an arena for each thread, or with huge pages, the heap would stay near its peak.
const SETTINGS: &CStr = c"background_thread:true,max_background_threads:1,dirty_decay_ms:3000,\
    narenas:2,thp:never,oversize_threshold:0";

// SAFETY: jemalloc declares this symbol weakly, as a pointer to a C string, for a program to define.
#[expect(unsafe_code, reason = "the settings are read before `main`")]
#[unsafe(export_name = "malloc_conf")]
static MALLOC_CONF: &u8 = &SETTINGS.to_bytes_with_nul()[0];
