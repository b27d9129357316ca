use std::process::ExitCode;

use clap::Parser;
use inorder_chaos::sim::{Options, simulate};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> ExitCode {
    let summary = simulate(&Options::parse());
    print!("\n{summary}");
    if summary.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
