//! `pipeline-bench`, run as users run it. Runs on a device need `scripts/install-plugin`.

mod inputs;
mod outputs;
mod plugins;
mod selftest;
mod steps;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::Command;

use infeed::device::{DeviceOptions, Platform};
use infeed::{DType, ExampleBuilder, Field, Int, Pipeline, RecordWriter};
use infeed_tensor::{Pixels, Size};
use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_pipeline-bench");

/// A folder to run in, with its own cache.
struct Workshop(TempDir);

impl Workshop {
    fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the shard `a.tfrec`, of square JPEGs and their labels.
    fn with_photos(records: i64, side: usize) -> Self {
        let (workshop, jpeg) = (Self::empty(), jpeg(side));
        let example = |n| ExampleBuilder::new().bytes("image", [&jpeg]).ints("label", [n % 4]);
        workshop.write_shard("a.tfrec", (0..records).map(example));
        workshop
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_shard(&self, name: &str, examples: impl IntoIterator<Item = ExampleBuilder>) {
        let mut writer = RecordWriter::create(self.path(name)).unwrap();
        examples.into_iter().for_each(|example| writer.write(&example.encode()).unwrap());
        writer.finish().unwrap();
    }

    /// Writes `spec.toml`, which reads `a.tfrec` in batches of 8.
    fn write_spec(&self, image: impl Into<Field>) {
        let builder = Pipeline::builder(infeed::tfrecord(["a.tfrec"])).batch_size(8);
        let pipeline = builder.field("image", image).field("label", Int::new("label")).build();
        std::fs::write(self.path("spec.toml"), pipeline.unwrap().to_toml().unwrap()).unwrap();
    }

    /// Builds the CPU plugin with a fault, as the file `name`, which says what it seems to drive.
    fn write_faulty_plugin(&self, name: &str, fault: &str) {
        let real = DeviceOptions::new().platform(Platform::Cpu).find_plugin().unwrap();
        let source = "/../device/tests/device/fixtures/faulty_plugin.c";
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-D{fault}"), &format!("-DREAL={real:?}"), "-I"]);
        cc.arg(real.with_file_name("include"))
            .arg(format!("{}{source}", env!("CARGO_MANIFEST_DIR")));
        stdout(cc.args(["-ldl", "-lpthread", "-o"]).arg(self.path(name)));
    }

    fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env("INFEED_CACHE", self.path("cache"));
        command.args(args.split_whitespace());
        if !args.contains("--seconds") {
            command.args(["--seconds", "0.3"]);
        }
        command
    }

    #[track_caller]
    fn text(&self, args: &str) -> String {
        stdout(&mut self.command(PROGRAM, args))
    }

    #[track_caller]
    fn json(&self, args: &str) -> Value {
        json(&mut self.command(PROGRAM, args))
    }

    #[track_caller]
    fn assert_refused(&self, args: &str, phrases: &[&str]) {
        let output = self.command(PROGRAM, args).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{args}: {message}");
        assert_contains(&message, phrases);
    }
}

/// A detailed picture, which is slow to decode.
fn jpeg(side: usize) -> Vec<u8> {
    let size = Size::new(side, side);
    let bytes: Vec<_> = (0..size.area() * 3).map(|at| (at * at / 77) as u8).collect();
    infeed_codec::encode_jpeg(Pixels::packed(&bytes, DType::UInt8, size, 3), 90).unwrap()
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {message}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_contains(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}
