//! A server that says when to come back is obeyed.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::script::{DATA, Script, assert_says, in_own_process, open, read, refusal};

#[test]
fn a_wait_is_kept_though_it_is_longer_than_the_time_for_retries() {
    in_own_process(&[("INFEED_RETRY_SECONDS", "0.3")], |_| {
        for header in ["retry-after: 2\r\n", "ratelimit: \"resolvers\";r=0;t=2\r\n"] {
            let first = OnceLock::new();
            let server = Script::start(move |it| {
                match first.get_or_init(Instant::now).elapsed() < Duration::from_secs(2) {
                    true => it.answer(429, header, b""),
                    false => it.serve(DATA),
                }
            });
            let file = open(&server.url("/a")).unwrap();
            assert_eq!(server.requests().len(), 2);
            assert_eq!(read(&file).unwrap(), DATA);
        }
    });
}

#[test]
fn a_wait_without_end_is_refused_at_once() {
    for seconds in [86_400, u64::MAX] {
        let server =
            Script::start(move |it| it.answer(503, &format!("retry-after: {seconds}\r\n"), b""));
        let phrases = ["503", &format!("{seconds} s"), "INFEED_RETRY_SECONDS"];
        assert_says(refusal(&server.url("/a")), &phrases);
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn an_object_that_the_server_inflates_is_not_waited_for() {
    let answer = b"HTTP/1.1 200 OK\r\nx-goog-stored-content-encoding: gzip\r\n\r\n";
    let server = Script::start(|_| answer.into());
    assert_says(refusal(&server.url("/a")), &["Content-Encoding: gzip"]);
    assert_eq!(server.requests().len(), 1);
}
