//! The `infeed` data tool: one module for each command.

mod common;
mod convert;
mod index;
mod inspect;
mod preview;
mod repair;
mod verify;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Parser, Subcommand};

/// Tools for datasets: TFRecord, ArrayRecord, WebDataset, Parquet and folders of images.
#[derive(Parser)]
#[command(name = "infeed", bin_name = "infeed", version)]
struct Tool {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(Box<convert::Arguments>),
    Inspect(inspect::Arguments),
    Verify(verify::Arguments),
    Repair(repair::Arguments),
    Index(index::Arguments),
    Preview(preview::Arguments),
}

/// What a command that ran to its end has to say.
struct Outcome {
    /// For standard output.
    report: String,
    /// What is wrong with the data, for standard error. Any makes the exit status 1.
    problems: Vec<String>,
}

/// Runs the `infeed` tool on a command line that starts with the program's name.
///
/// Returns the exit status: 0 for success, 1 for a failure or bad data, 2 for bad usage.
pub fn infeed(args: Vec<OsString>) -> u8 {
    let tool = match Tool::try_parse_from(args) {
        Ok(tool) => tool,
        Err(message) => {
            let _ = message.print();
            return message.exit_code() as u8;
        }
    };
    let outcome = match tool.command {
        Command::Convert(arguments) => convert::run(*arguments),
        Command::Inspect(arguments) => inspect::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Repair(arguments) => repair::run(arguments),
        Command::Index(arguments) => index::run(arguments),
        Command::Preview(arguments) => preview::run(arguments),
    };
    let Outcome { report, mut problems } = outcome.unwrap_or_else(|error| Outcome {
        report: String::new(),
        problems: vec![error.to_string()],
    });
    let mut stdout = io::stdout();
    match stdout.write_all(report.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            problems.push(format!("the report cannot be written: {error}"));
        }
        _ => {}
    }
    for problem in &problems {
        let _ = writeln!(io::stderr(), "error: {}", common::printable_lines(problem));
    }
    u8::from(!problems.is_empty())
}
