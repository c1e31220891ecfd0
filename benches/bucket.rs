//! The training crop from a bucket that takes 50 ms to answer, beside the same shards on disk:
//!
//!     cargo bench --bench bucket -- FOLDER_OF_PHOTO_SHARDS
//!
//! This process is the S3 server. It starts itself again as the loader: once with both sharing all
//! cores, and once with the server on a core of its own, since a real bucket uses none of ours.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use infeed::{BlockShuffle, Image, Int, Pipeline, PipelineBuilder, ops};

const LATENCY: Duration = Duration::from_millis(50);
const WARM_UP: Duration = Duration::from_millis(1500);
const MEASURED: Duration = Duration::from_secs(3);
const ROUNDS: usize = 5;
/// Listing the shards this often keeps chance neighbours, which share a request, as rare as in a
/// large dataset.
const REPEATS: usize = 64;

fn main() -> Result<(), Box<dyn Error>> {
    let Some(folder) = env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        println!("bucket: skipped; give a folder of shards with the features image and label");
        return Ok(());
    };
    if env::args().any(|argument| argument == "--loader") {
        return compare(folder.as_ref());
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let endpoint = format!("http://{}", listener.local_addr()?);
    let root = PathBuf::from(&folder);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let root = root.clone();
            thread::spawn(move || serve(stream, &root));
        }
    });
    let last = thread::available_parallelism()?.get() - 1;
    for (server, loader) in
        [(format!("0-{last}"), format!("0-{last}")), ("0".into(), format!("1-{last}"))]
    {
        println!("server on cores {server}, loader on {loader}");
        Command::new("taskset").args(["-apc", &server, &process::id().to_string()]).output()?;
        Command::new("taskset")
            .args(["-c", &loader])
            .arg(env::current_exe()?)
            .args([&folder, "--loader"])
            .env("AWS_ENDPOINT_URL_S3", &endpoint)
            .envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")])
            .status()?;
    }
    Ok(())
}

fn compare(folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut names: Vec<_> = fs::read_dir(folder)?.flatten().map(|it| it.file_name()).collect();
    names.retain(|name| name.to_string_lossy().ends_with(".tfrec"));
    let training = |root: &Path, repeats: usize| {
        let shards = names.iter().cycle().take(names.len() * repeats).map(|name| root.join(name));
        let image = Image::new("image").op(ops::RandomResizedCrop::new(224));
        let builder = Pipeline::builder(infeed::tfrecord(shards))
            .field("image", image.op(ops::RandomHorizontalFlip::new()))
            .field("label", Int::new("label"));
        builder.batch_size(64).shuffle(true).endless()
    };
    let bucket = Path::new("s3://bucket");
    let ways = [
        ("local", training(folder, REPEATS)),
        ("bucket", training(bucket, REPEATS)),
        ("bucket, shards once", training(bucket, 1)),
        (
            "bucket, block shuffle",
            training(bucket, REPEATS).block_shuffle(BlockShuffle::new().window(512).lanes(1)),
        ),
    ];
    let mut rates = ways.each_ref().map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, pipeline), rates) in ways.iter().zip(&mut rates) {
            rates.push(rate(pipeline.clone())?);
        }
    }
    let median = |mut values: Vec<f64>| {
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    };
    for ((name, _), own) in ways.iter().zip(&rates) {
        // Taken within each round, since a shared machine's speed drifts.
        let percent = median(own.iter().zip(&rates[0]).map(|(a, b)| 100.0 * a / b).collect());
        println!("{name:>24} {:>8.0} samples/s {percent:>5.0}%", median(own.clone()));
    }
    Ok(())
}

fn rate(pipeline: PipelineBuilder) -> infeed::Result<f64> {
    let mut loader = pipeline.build()?.load()?;
    let mut run_for = |time| {
        let (start, mut samples) = (Instant::now(), 0);
        while start.elapsed() < time {
            samples += loader.next().expect("it is endless")?.ids().len();
        }
        Ok(samples as f64 / start.elapsed().as_secs_f64())
    };
    run_for(WARM_UP).and_then(|_| run_for(MEASURED))
}

/// Answers `HEAD` and ranged `GET` on one connection.
fn serve(mut stream: TcpStream, root: &Path) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        let headers: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let range = headers.iter().find_map(|line| {
            let (first, last) = line.strip_prefix("range: bytes=")?.split_once('-')?;
            Some((first.parse::<usize>().ok()?, last.parse::<usize>().ok()?))
        });
        let key = request.split(' ').nth(1).unwrap_or_default().trim_start_matches("/bucket/");
        let file = contents(&root.join(key));
        thread::sleep(LATENCY);
        let (head, body) = match (file, range) {
            (None, _) => ("404 Not Found\r\nContent-Length: 0".into(), &[][..]),
            (Some(file), None) => (format!("200 OK\r\nContent-Length: {}", file.len()), &[][..]),
            (Some(file), Some((first, last))) => {
                let (body, len) = (&file[first..=last], file.len());
                let range = format!("Content-Range: bytes {first}-{last}/{len}");
                (format!("206 Partial Content\r\n{range}\r\nContent-Length: {}", body.len()), body)
            }
        };
        let head = format!("HTTP/1.1 {head}\r\nETag: \"1\"\r\n\r\n");
        let sent =
            stream.write_vectored(&[io::IoSlice::new(head.as_bytes()), io::IoSlice::new(body)])?;
        stream.write_all(&body[sent.saturating_sub(head.len())..])?;
    }
    Ok(())
}

/// A shard, read once for all connections.
fn contents(path: &Path) -> Option<&'static [u8]> {
    static FILES: Mutex<BTreeMap<PathBuf, Option<&[u8]>>> = Mutex::new(BTreeMap::new());
    let read = || path.extension().filter(|&it| it == "tfrec").and_then(|_| fs::read(path).ok());
    *FILES.lock().ok()?.entry(path.to_owned()).or_insert_with(|| read().map(|bytes| &*bytes.leak()))
}
