//! The `infeed` data tool.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: infeed::internal::tensor::Allocator = infeed::internal::tensor::Allocator;

fn main() -> ExitCode {
    infeed_cli::infeed(std::env::args_os().collect()).into()
}
