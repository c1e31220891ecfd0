//! A redirect's target is kept for as long as it serves.

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::script::{DATA, Script, assert_says, in_own_process, open, read, refusal};

#[test]
fn the_first_url_is_asked_once_and_once_more_when_its_target_expires() {
    let [current, is_gone] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let valid = Arc::clone(&current);
    let files =
        Script::start(move |it| match it.target == format!("/f?sig={}", valid.load(SeqCst)) {
            true => it.serve(DATA),
            false => it.answer(403, "", b""),
        });
    let (valid, gone, origin) = (Arc::clone(&current), Arc::clone(&is_gone), files.origin.clone());
    let hub = Script::start(move |it| match gone.load(SeqCst) {
        0 => it.redirect(&format!("{origin}/f?sig={}", valid.load(SeqCst))),
        _ => it.answer(404, "", b""),
    });
    let file = open(&hub.url("/a")).unwrap();
    assert_eq!((read(&file).unwrap(), hub.requests().len()), (DATA.into(), 1));
    current.store(1, SeqCst);
    assert_eq!((read(&file).unwrap(), hub.requests().len()), (DATA.into(), 2));
    is_gone.store(1, SeqCst);
    current.store(2, SeqCst);
    assert_says(read(&file).unwrap_err(), &["vanished"]);
}

#[test]
fn each_opening_asks_where_the_first_url_leads_now() {
    let opened = AtomicUsize::new(0);
    let server = Script::start(move |it| match &*it.target {
        "/main" => it.redirect(["/old", "/new"][opened.fetch_add(1, SeqCst).min(1)]),
        "/old" => it.serve(DATA),
        _ => it.serve(&DATA.to_ascii_uppercase()),
    });
    let old = open(&server.url("/main")).unwrap();
    assert_eq!(read(&old).unwrap(), DATA);
    assert_eq!(read(&open(&server.url("/main")).unwrap()).unwrap(), DATA.to_ascii_uppercase());
}

#[test]
fn a_first_url_that_is_busy_is_waited_for() {
    let has_expired = Arc::new(AtomicBool::new(false));
    let (expired, asked) = (Arc::clone(&has_expired), AtomicUsize::new(0));
    let server = Script::start(move |it| match &*it.target {
        "/a" => match asked.fetch_add(1, SeqCst) {
            0 => it.redirect("old"),
            1 => it.answer(429, "retry-after: 1\r\n", b""),
            _ => it.redirect("/new"),
        },
        "/old" if expired.load(SeqCst) => it.answer(410, "", b""),
        _ => it.serve(DATA),
    });
    let file = open(&server.url("/a")).unwrap();
    has_expired.store(true, SeqCst);
    assert_eq!(read(&file).unwrap(), DATA);
    assert_eq!(server.requests().iter().filter(|it| it.target == "/a").count(), 3);
}

#[test]
fn a_target_that_is_signed_for_get_alone_is_read() {
    let server = Script::start(|it| match (&*it.method, &*it.target) {
        (_, "/refs%2Fconvert/a") => it.redirect("/f?sig=1"),
        ("GET", "/f?sig=1") => it.serve(DATA),
        _ => it.answer(403, "", b""),
    });
    assert_eq!(read(&open(&server.url("/refs%2Fconvert/a")).unwrap()).unwrap(), DATA);
}

#[test]
fn another_origin_gets_neither_the_token_nor_the_query() {
    let files = Script::start(|it| match &*it.target {
        "/step" => it.redirect("/f"),
        _ => it.serve(DATA),
    });
    let target = files.url("/step");
    let hub = Script::start(move |it| it.redirect(&target));
    let token = format!("{}=Bearer secret", hub.origin);
    in_own_process(&[("INFEED_HTTP_AUTHORIZATION", &token), ("HUB", &hub.origin)], |_| {
        let url = format!("{}/a?sig=secret", env::var("HUB").unwrap());
        assert_eq!(read(&open(&url).unwrap()).unwrap(), DATA);
    });
    assert!(hub.requests().iter().all(|it| it.header("authorization") == Some("Bearer secret")));
    assert!(files.requests().iter().all(|it| it.header("authorization").is_none()));
    assert!(files.requests().iter().all(|it| it.header("referer").is_none()));
}

#[test]
fn redirects_that_lead_nowhere_are_explained() {
    for to in ["/a?sig=secret", "file:///a?sig=secret", "http://[?sig=secret"] {
        let message = refusal(&Script::start(move |it| it.redirect(to)).url("/a"));
        assert!(message.contains("redirects go round") && !message.contains("secret"), "{message}");
    }
}
