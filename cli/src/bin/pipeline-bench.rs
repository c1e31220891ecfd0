//! Measures an input pipeline against a device, and says which of them is holding the other up.

#[global_allocator]
static ALLOCATOR: infeed::internal::tensor::Allocator = infeed::internal::tensor::Allocator;

fn main() -> std::process::ExitCode {
    infeed_cli::pipeline_bench(std::env::args_os().collect()).into()
}
