//! Running the program in a folder of its own, and looking at what it wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use infeed::internal::formats::Example;
use infeed::{DType, ExampleBuilder, RecordWriter};
use infeed_tensor::{Pixels, Size};
use serde_json::Value;
use tempfile::TempDir;

/// A noisy picture, which no other `seed` gives, as a JPEG and as a PNG.
pub fn picture(seed: usize) -> (Vec<u8>, Vec<u8>) {
    let size = Size::new(96, 128);
    let bytes: Vec<_> = (0..size.area() * 3).map(|i| (i * i / (seed + 7)) as u8).collect();
    let pixels = Pixels::packed(&bytes, DType::UInt8, size, 3);
    (infeed_codec::encode_jpeg(pixels, 90).unwrap(), infeed_codec::encode_png(pixels).unwrap())
}

pub fn write_shard(path: &Path, examples: impl IntoIterator<Item = ExampleBuilder>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer = RecordWriter::create(path).unwrap();
    for example in examples {
        writer.write(&example.encode()).unwrap();
    }
    writer.finish().unwrap();
}

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `count` JPEGs in `photos/cat`, `photos/dog` and `photos/emu`.
    pub fn with_photos(count: usize) -> Self {
        let sandbox = Self::new();
        for i in 0..count {
            sandbox
                .write(&format!("photos/{}/{i}.jpg", ["cat", "dog", "emu"][i % 3]), picture(i).0);
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// The program with the arguments in `line`, which are separated by spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_infeed"));
        command.current_dir(&self.0).env("INFEED_CACHE", ".cache").args(line.split(' '));
        command
    }

    /// The exit status, the output and the errors.
    pub fn run(&self, line: &str) -> (i32, String, String) {
        outcome(self.command(line))
    }

    pub fn report(&self, line: &str) -> Value {
        let (status, output, errors) = self.run(&format!("{line} --json"));
        assert_eq!((status, errors.as_str()), (0, ""), "{line}");
        serde_json::from_str(&output).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, line: &str, phrases: &[&str]) {
        let (status, _, errors) = self.run(line);
        assert!(status == 1 && phrases.iter().all(|it| errors.contains(it)), "{line}: {errors}");
    }

    /// Every file under a folder, hidden ones too.
    pub fn tree(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let (root, mut files) = (self.path(folder), BTreeMap::new());
        let mut pending = vec![root.clone()];
        while let Some(path) = pending.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => drop(
                    files
                        .insert(path.strip_prefix(&root).unwrap().into(), fs::read(&path).unwrap()),
                ),
            }
        }
        files
    }

    /// Each record's features, but for images, by the record's id.
    pub fn records(&self, folder: &str) -> BTreeMap<String, Value> {
        let records = infeed::tfrecord([self.path(folder)]).open().unwrap();
        let read = |index| {
            let payload = records.record(index).unwrap();
            let mut record = serde_json::Map::new();
            for (name, it) in Example::parse(&payload).unwrap().iter().filter(|it| it.0 != "image")
            {
                let texts = it.bytes().map(|bytes| String::from_utf8_lossy(bytes).into());
                let values =
                    texts.chain(it.ints().map(Value::from)).chain(it.floats().map(Value::from));
                let mut values: Vec<_> = values.collect();
                record.insert(
                    name.into(),
                    if values.len() == 1 { values.remove(0) } else { values.into() },
                );
            }
            (record.remove("id").unwrap().as_str().unwrap().to_owned(), record.into())
        };
        (0..records.len()).map(read).collect()
    }
}

pub fn outcome(mut command: Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}
