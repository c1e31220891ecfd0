//! Measures an input pipeline against a device, and says which of them is holding the other up.

use std::env;
use std::process::ExitCode;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // XLA's plugins otherwise log their progress into the report.
    if env::var_os("TF_CPP_MIN_LOG_LEVEL").is_none() {
        // SAFETY: no other thread exists yet.
        unsafe { env::set_var("TF_CPP_MIN_LOG_LEVEL", "1") };
    }
    infeed_cli::pipeline_bench(env::args_os().collect()).into()
}
