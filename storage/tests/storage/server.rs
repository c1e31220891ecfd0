//! A web server on loopback that answers range requests, and can be slow or fail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Serves the same bytes under every name, until the process ends.
#[derive(Default)]
pub struct Server {
    bytes: Vec<u8>,
    /// The range requests so far.
    pub requests: AtomicUsize,
    /// So many of the next are refused with 503.
    pub refusals: AtomicUsize,
    /// None is answered until there have been so many.
    pub held_until: AtomicUsize,
}

impl Server {
    /// The server, and the URL of its bytes.
    pub fn start(bytes: &[u8]) -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/data", listener.local_addr().unwrap());
        let server = Arc::new(Self { bytes: bytes.into(), ..Self::default() });
        let shared = Arc::clone(&server);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = Arc::clone(&shared);
                thread::spawn(move || server.serve(&stream));
            }
        });
        (server, url)
    }

    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok).peekable();
        while lines.peek().is_some() {
            let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let range =
                head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let len = self.bytes.len();
            let answer = match range
                .map(|(first, last)| (first.parse().unwrap(), last.parse::<usize>().unwrap()))
            {
                None => format!("HTTP/1.1 200 OK\r\netag: \"1\"\r\ncontent-length: {len}\r\n\r\n")
                    .into_bytes(),
                Some(_)
                    if self
                        .refusals
                        .fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1))
                        .is_ok() =>
                {
                    b"HTTP/1.1 503 Busy\r\ncontent-length: 0\r\n\r\n".to_vec()
                }
                Some((first, last)) => {
                    self.hold();
                    let body = &self.bytes[first..=last];
                    let head = format!(
                        "HTTP/1.1 206 Partial\r\netag: \"1\"\r\ncontent-range: bytes {first}-{last}/{len}\r\n\
                         content-length: {}\r\n\r\n",
                        body.len()
                    );
                    [head.as_bytes(), body].concat()
                }
            };
            stream.write_all(&answer)?;
        }
        Ok(())
    }

    fn hold(&self) {
        self.requests.fetch_add(1, SeqCst);
        let start = Instant::now();
        while self.requests.load(SeqCst) < self.held_until.load(SeqCst) {
            assert!(start.elapsed() < Duration::from_secs(120), "too few requests were in flight");
            thread::sleep(Duration::from_millis(100));
        }
    }
}
