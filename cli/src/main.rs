//! The `inorder` command: one binary for every role, and for everything that people ask of a QueueSet.

mod apply;
mod bucket;
mod client;
mod cluster;
mod condition;
mod confirm;
mod connection;
mod delete_queue;
mod exit;
mod features;
mod flags;
mod heap;
mod inspect;
mod key_state;
mod manifest;
mod messages;
mod output;
mod pause;
#[cfg(test)]
mod reference;
mod repair;
mod schedules;
mod serve;
mod signals;
mod subscriptions;
mod work;

use std::net::{Ipv4Addr, TcpStream};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Durable queues and ordered workflows for Kubernetes.
#[derive(Parser)]
#[command(name = "inorder", version, max_term_width = 100, after_long_help = exit::HELP)]
struct Cli {
    #[command(flatten)]
    options: client::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(Box<client::Command>),
    #[command(flatten)]
    Serve(Box<serve::Command>),
    /// Print a script that completes these commands in a shell.
    Completions {
        /// The shell that will read it.
        shell: clap_complete::Shell,
    },
}

/// The whole command line. The client options are accepted before or after a client command, and
/// kept off the others, which would ignore them.
fn command() -> clap::Command {
    let root = Cli::command();
    let options: Vec<_> = root.get_arguments().map(|arg| arg.clone().global(true)).collect();
    // A malformed INORDER_ADDR must not stop a command that never reads it.
    root.mut_args(|arg| arg.env(None)).mut_subcommands(|command| {
        match client::Command::has_subcommand(command.get_name()) {
            true => command.args(&options),
            false => command,
        }
    })
}

fn parse() -> Result<Cli, clap::Error> {
    let mut root = command();
    let given = root.try_get_matches_from_mut(std::env::args_os())?;
    let is_typed = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
    if let Some(name) = given.subcommand_name().filter(|it| !client::Command::has_subcommand(it))
        && let Some(option) =
            Cli::command().get_arguments().find(|it| is_typed(it.get_id().as_str()))
    {
        let long = option.get_long().unwrap_or_default();
        let fault = format!("--{long} does nothing before `{name}`, whose own options follow it");
        return Err(root.error(ErrorKind::ArgumentConflict, fault));
    }
    Cli::from_arg_matches(&given)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics on a failed write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "inorder", &mut script);
    output::write(&script)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    if std::env::args_os().skip(1).eq(inorder_operator::STARTUP_PROBE) {
        let listens = TcpStream::connect((Ipv4Addr::LOCALHOST, inorder_operator::METRICS_PORT));
        return listens
            .map_or_else(|error| exit::report(&error.into()).into(), |_| ExitCode::SUCCESS);
    }
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error) => return exit::report_usage(&error),
    };
    let outcome = match cli.command {
        Command::Client(command) => client::run(*command, &cli.options),
        Command::Serve(command) => serve::run(*command),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| exit::report(&error).into())
}
