//! `pipeline-bench`: why is the device idle?
//!
//! `input` and `target` set up the two sides, `survey` runs them apart and together and fills a
//! `report`, `diagnosis` names the bottleneck, and the rest are ways to show the report.
//! `in_python` fills the same report from what `infeed.diagnose` measured.

mod ahead;
mod args;
mod diagnosis;
mod in_python;
mod input;
mod leeway;
mod mark;
mod page;
mod report;
mod run;
mod selftest;
mod summary;
mod survey;
mod sweep;
mod system;
mod target;
mod trace;

pub use in_python::{Diagnosis, diagnose_in_python};
pub(crate) use input::pipeline_of;
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use clap::Parser;
use infeed::device::Step;
use infeed::{Error, ErrorKind, Result};

use args::Args;
use input::Input;

/// Runs `pipeline-bench` on a command line that starts with the program's name, and returns its
/// exit status.
///
/// It sets environment variables, so it must be all that the process is doing.
pub fn pipeline_bench(args: Vec<OsString>) -> u8 {
    let args = match Args::try_parse_from(args) {
        Ok(args) => args,
        Err(usage) => {
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    system::prepare_environment(args.compile_for.is_some());
    let outcome = args.check().and_then(|()| match &args.selftest {
        Some(path) => selftest::run(&args, path),
        None => print(&execute(&args)?),
    });
    outcome.inspect_err(|error| eprintln!("pipeline-bench: {error}")).is_err().into()
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("cannot print the report: {error}")))
        }
        _ => Ok(()),
    }
}

/// Does what the arguments ask, and returns what to print.
fn execute(args: &Args) -> Result<String> {
    let step = args.step.as_ref().map(Step::load).transpose()?;
    if args.compile_for.is_some() || args.save_compiled.is_some() {
        return ahead::compile(args, step);
    }
    let progress = survey::Progress::new();
    progress.show("Indexing the shards");
    let input = Input::open(args, step.as_ref())?;
    if args.print_spec {
        return input.pipeline.to_toml();
    }
    let report = survey::survey(args, input, step, &progress)?;
    if let Some(path) = &args.html {
        write(path, &page::render(&report))?;
    }
    if let Some(path) = &args.trace {
        write(path, &trace::render(&report.timeline, report.is_modelled()))?;
    }
    Ok(if args.json { json(&report) } else { summary::render(&report) })
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only string keys") + "\n"
}

fn write(path: &Path, contents: &str) -> Result<()> {
    std::fs::write(path, contents).map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot write {}: {error}", path.display()))
    })
}

/// An error in what the user asked for.
fn refusal(message: impl Display) -> Error {
    Error::new(ErrorKind::Spec, message)
}
