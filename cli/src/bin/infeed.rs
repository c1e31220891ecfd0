//! The `infeed` data tool.

use std::process::ExitCode;

fn main() -> ExitCode {
    infeed_cli::infeed(std::env::args_os().collect()).into()
}
