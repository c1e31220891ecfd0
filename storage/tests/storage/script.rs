//! A server on loopback whose answers a test writes, and what such tests share.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use infeed_storage::{Piece, Result, Storage, StoredFile};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const DATA: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    headers: Vec<String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Each of `headers` ends in CR LF.
    pub fn answer(&self, status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
        [head.as_bytes(), if self.method == "HEAD" { b"" } else { body }].concat()
    }

    pub fn redirect(&self, to: &str) -> Vec<u8> {
        self.answer(302, &format!("location: {to}\r\n"), b"")
    }

    /// The part of an object that is asked for.
    pub fn serve(&self, bytes: &[u8]) -> Vec<u8> {
        let facts = "etag: \"1\"\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n";
        let range = self.header("range").and_then(|it| it.strip_prefix("bytes=")?.split_once('-'));
        let Some((first, last)) = range else { return self.answer(200, facts, bytes) };
        let Some(part) = bytes.get(first.parse::<usize>().unwrap()..=last.parse().unwrap()) else {
            return self.answer(416, "", b"");
        };
        let range = format!("content-range: bytes {first}-{last}/{}\r\n", bytes.len());
        self.answer(206, &format!("{facts}{range}"), part)
    }
}

pub struct Script {
    pub origin: String,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Script {
    pub fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start_with(None, answer)
    }

    pub fn start_with(
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let script = Self { origin, log: Arc::default() };
        let log = Arc::clone(&script.log);
        let answer = Arc::new(move |request: &Request| {
            log.lock().unwrap().push(request.clone());
            answer(request)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (tls, answer) = (tls.clone(), Arc::clone(&answer));
                thread::spawn(move || match tls.map(|it| ServerConnection::new(it).unwrap()) {
                    Some(tls) => converse(StreamOwned::new(tls, stream), &*answer),
                    None => converse(stream, &*answer),
                });
            }
        });
        script
    }

    pub fn url(&self, target: &str) -> String {
        format!("{}{target}", self.origin)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }
}

fn converse(stream: impl Read + Write, answer: &dyn Fn(&Request) -> Vec<u8>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines = stream.by_ref().lines().map_while(io::Result::ok);
        let headers: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let Some(first) = headers.first() else { return Ok(()) };
        let [method, target] = [0, 1].map(|at| first.split(' ').nth(at).unwrap_or_default().into());
        stream.get_mut().write_all(&answer(&Request { method, target, headers }))?;
        stream.get_mut().flush()?;
    }
}

pub fn open(url: &str) -> Result<StoredFile> {
    StoredFile::open(url.as_ref(), &Storage::default())
}

pub fn refusal(url: &str) -> String {
    open(url).err().expect("it must be refused").to_string()
}

/// Reads each byte in a request of its own, all at once.
pub fn read(file: &StoredFile) -> io::Result<Vec<u8>> {
    let start = |at| Arc::clone(file.object()).read(vec![Piece { number: at, range: at..at + 1 }]);
    let started: Vec<_> = (0..file.size()).map(start).collect();
    started.into_iter().map(|pending| Ok(pending()?[0][0])).collect()
}

#[track_caller]
pub fn assert_says(message: impl ToString, phrases: &[&str]) {
    let message = message.to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
}

/// Runs `body` in a new process, whose environment holds only `variables` and an empty home folder.
/// That folder is also its working directory. The rest of the test runs in both processes.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce(&Path)) {
    if let Some(home) = env::var_os("TEST_HOME") {
        return body(&PathBuf::from(home));
    }
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .current_dir(home.path())
        .env_clear()
        .envs([("HOME", home.path()), ("TEST_HOME", home.path())])
        .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("NO_GCE_CHECK", "true")])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    assert_says(String::from_utf8_lossy(&output.stdout), &["ok. 1 passed"]);
}
