//! What the commands share: their common flags, the progress bar and the report.

use std::num::NonZero;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressState, ProgressStyle};
use serde::Serialize;

use crate::text::{count, printable};

/// Flags that every command takes.
#[derive(clap::Args)]
pub struct Common {
    /// The number of threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Common {
    /// Calls `work` with the number of threads and a bar, which is drawn only on a terminal.
    pub fn with_bar<T>(&self, work: impl FnOnce(usize, Bar) -> T) -> T {
        let threads = self.threads.or(std::thread::available_parallelism().ok());
        let bar = ProgressBar::new_spinner().with_message("looking at the input");
        bar.enable_steady_tick(Duration::from_millis(100));
        let result = work(threads.map_or(1, usize::from), Bar(bar.clone()));
        bar.finish_and_clear();
        result
    }

    /// The report as JSON, or as the lines that `text` makes of it.
    pub fn print<R: Serialize>(&self, report: &R, text: impl FnOnce(&R) -> Vec<String>) -> String {
        if !self.json {
            return text(report).iter().map(|line| printable_lines(line) + "\n").collect();
        }
        let failure = |error| serde_json::json!({"error": format!("{error}")}).to_string();
        serde_json::to_string_pretty(report).unwrap_or_else(failure) + "\n"
    }
}

/// A spinner that turns into a bar once the total is known.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn follower(self) -> impl Fn(u64, u64) + Send + Sync + 'static {
        move |done, total| {
            if self.0.length().is_none() {
                let template = "{wide_bar} {human_pos}/{human_len} records, {rate}/s, {eta} left";
                let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                    let _ = write!(out, "{}", HumanCount(state.per_sec() as u64));
                };
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                self.0.set_style(style.with_key("rate", rate));
                self.0.set_length(total);
                self.0.reset_eta();
            }
            self.0.set_position(done);
        }
    }
}

/// Like [`printable`], but for text of several lines.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

pub fn records_in_shards(records: u64, shards: usize) -> String {
    format!("{} in {}", count(records, "record"), count(shards as u64, "shard"))
}

/// The first of a long list of lines, indented, and where to find the rest.
pub fn first_lines(lines: impl ExactSizeIterator<Item = impl AsRef<str>>) -> Vec<String> {
    const SHOWN: usize = 20;
    let more = lines.len().saturating_sub(SHOWN);
    let shown = lines.take(SHOWN).map(|line| format!("  {}", line.as_ref()));
    shown.chain((more > 0).then(|| format!("  and {more} more, which --json lists"))).collect()
}
