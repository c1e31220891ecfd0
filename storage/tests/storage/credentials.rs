//! Credentials that expire are looked up again, or else explained.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::script::{DATA, Script, assert_says, in_own_process, open, read, refusal};

/// Names an S3 server in the default profile, with temporary keys if there is a token.
pub fn write_profile(home: &Path, server: &Script, token: Option<usize>) {
    let keys = token.map_or_else(String::new, |token| {
        format!("aws_access_key_id=a\naws_secret_access_key=b\naws_session_token=secret{token}\n")
    });
    fs::create_dir_all(home.join(".aws")).unwrap();
    let profile = format!("[default]\nendpoint_url={}\n{keys}", server.origin);
    fs::write(home.join(".aws/credentials"), profile).unwrap();
}

fn s3_that_wants(token: &Arc<AtomicUsize>) -> Script {
    let token = Arc::clone(token);
    Script::start(move |it| match it.header("x-amz-security-token") {
        Some(given) if given == format!("secret{}", token.load(SeqCst)) => it.serve(DATA),
        Some(given) => it.answer(400, "", format!("<Code>ExpiredToken</Code>{given}").as_bytes()),
        None if token.load(SeqCst) == 0 => it.serve(DATA),
        None => it.answer(403, "", b""),
    })
}

#[test]
fn temporary_keys_are_read_again_when_they_expire() {
    in_own_process(&[], |home| {
        let token = Arc::new(AtomicUsize::new(1));
        let server = s3_that_wants(&token);
        write_profile(home, &server, Some(1));
        let file = open("s3://bucket/a").unwrap();
        token.store(2, SeqCst);
        write_profile(home, &server, Some(2));
        assert_eq!(read(&file).unwrap(), DATA);

        token.store(3, SeqCst);
        for message in [read(&file).unwrap_err().to_string(), refusal("s3://bucket/a")] {
            assert_says(&message, &["400 ExpiredToken", "~/.aws/credentials"]);
            assert!(!message.contains("secret"), "{message}");
        }
    });
}

#[test]
fn anonymous_access_takes_up_credentials_that_appear_for_its_own_endpoint() {
    in_own_process(&[], |home| {
        let token = Arc::new(AtomicUsize::new(0));
        let (server, other) = (s3_that_wants(&token), s3_that_wants(&token));
        write_profile(home, &server, None);
        let file = open("s3://bucket/a").unwrap();
        token.store(1, SeqCst);
        write_profile(home, &other, Some(1));
        assert_says(read(&file).unwrap_err(), &["403", "anonymous"]);
        write_profile(home, &server, Some(1));
        assert_eq!((read(&file).unwrap(), other.requests().len()), (DATA.into(), 0));
    });
}

#[test]
fn an_expired_google_token_is_explained() {
    let server = Script::start(|it| it.answer(401, "", b""));
    let variables = [("STORAGE_EMULATOR_HOST", &*server.origin), ("GOOGLE_BEARER_TOKEN", "secret")];
    in_own_process(&variables, |_| {
        assert_says(refusal("gs://bucket/a"), &["401", "GOOGLE_BEARER_TOKEN", "expired"]);
    });
}

#[test]
fn a_federated_google_login_reads_public_objects_and_is_explained_for_others() {
    let server = Script::start(|it| match it.target.ends_with("public") {
        true => it.serve(DATA),
        false => it.answer(403, "", b""),
    });
    let variables =
        [("STORAGE_EMULATOR_HOST", &*server.origin), ("GOOGLE_APPLICATION_CREDENTIALS", "login")];
    in_own_process(&variables, |home| {
        fs::write(home.join("login"), r#"{"type": "external_account"}"#).unwrap();
        assert_eq!(read(&open("gs://bucket/public").unwrap()).unwrap(), DATA);
        assert_says(refusal("gs://bucket/private"), &["403", "federated"]);
    });
}

#[test]
fn the_stores_own_proxy_setting_is_used() {
    let (proxy, direct) = (Script::start(|it| it.serve(DATA)), Script::start(|it| it.serve(b"")));
    in_own_process(&[("AWS_PROXY_URL", &proxy.origin)], |home| {
        write_profile(home, &direct, None);
        assert_eq!(read(&open("s3://bucket/a").unwrap()).unwrap(), DATA);
    });
}
