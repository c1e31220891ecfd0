//! Signed URLs are read, and their queries go nowhere but to their server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use infeed_storage::hide_query;

use crate::script::{DATA, Script, assert_says, open, read, refusal};

#[test]
fn a_url_that_is_signed_again_is_the_same_file_and_serves_its_readers() {
    let current = Arc::new(AtomicUsize::new(0));
    let valid = Arc::clone(&current);
    let target = |number| format!("/a%2Bb%3D.tar?X-Amz-Date=1&X-Amz-Signature=secret%2F{number}");
    let server = Script::start(move |it| {
        match it.method == "GET" && it.target == target(valid.load(SeqCst)) {
            true => it.serve(DATA),
            false => {
                it.answer(403, "", format!("<Code>AccessDenied</Code>{}", it.target).as_bytes())
            }
        }
    });
    let old = open(&server.url(&target(0))).unwrap();
    assert_eq!(old.path().to_str(), Some(&*server.url("/a%2Bb%3D.tar")));
    assert_eq!(read(&old).unwrap(), DATA);

    current.store(1, SeqCst);
    let error = old.unreadable(read(&old).unwrap_err());
    for message in [format!("{error:?}"), refusal(&server.url(&target(0)))] {
        assert_says(&message, &["403 AccessDenied", "sign it again"]);
        assert!(!message.contains("secret"), "{message}");
    }
    let new = open(&server.url(&target(1))).unwrap();
    assert_eq!((new.key(0), new.version()), (old.key(0), old.version()));
    assert_eq!(read(&old).unwrap(), DATA);
}

#[test]
fn queries_that_choose_the_object_are_kept_apart() {
    let server =
        Script::start(|it| it.serve(it.target.strip_prefix("/get?id=").unwrap().as_bytes()));
    let names = ["one", "two", ""].map(|id| hide_query(&server.url(&format!("/get?id={id}"))));
    let files = names.each_ref().map(|name| open(name).unwrap());
    assert_eq!(files.each_ref().map(|it| read(it).unwrap()), [&b"one"[..], b"two", b""]);
    assert_ne!(files[0].key(0), files[1].key(0));
    assert_says(refusal(&server.url("/get#query-0123456789abcdef")), &["give the whole URL"]);
}

#[test]
fn one_signature_serves_numbered_shards_and_their_side_files() {
    let server = Script::start(|it| match it.target.strip_suffix("?sig=secret") {
        Some(path) => it.serve(path.as_bytes()),
        None => it.answer(403, "", b""),
    });
    hide_query(&server.url("/d/{00..11}.tar?sig=secret"));
    let file = open(&server.url("/d/07.tar")).unwrap();
    assert_eq!(read(&file).unwrap(), b"/d/07.tar");
    assert_eq!(file.request_beside(".index", None).unwrap()().unwrap(), b"/d/.infeed/07.tar.index");
}

#[test]
fn a_url_that_cannot_be_read_is_refused_without_its_secret() {
    for url in ["https://bad host/a?sig=secret", "s3://b/a?sig=secret", "https://me:secret?@host/a"]
    {
        assert!(!refusal(url).contains("secret"), "{url}");
    }
}
