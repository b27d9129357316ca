use std::process::ExitCode;

use clap::Parser;
use inorder_chaos::{Options, run};

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let report = run(&Options::parse()).await?;
    print!("\n{report}");
    Ok(match (report.is_safe(), report.is_prompt()) {
        (false, _) => ExitCode::FAILURE,
        (true, false) => ExitCode::from(3),
        (true, true) => ExitCode::SUCCESS,
    })
}
