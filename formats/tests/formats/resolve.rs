use std::path::PathBuf;

use infeed_storage::{Error, ErrorKind};

use crate::support::*;

fn site_with(names: &[&str]) -> Site {
    let site = Site::new();
    for name in names {
        site.write(name, b"");
    }
    site
}

/// What `sources` stand for, all relative to the site.
fn resolve(site: &Site, sources: &[&str]) -> Result<Vec<String>, Error> {
    let sources: Vec<_> = sources.iter().map(|s| site.path(s).display().to_string()).collect();
    let relative = |path: PathBuf| path.strip_prefix(site.path("")).unwrap().display().to_string();
    Ok(infeed_formats::resolve(&sources)?.into_iter().map(relative).collect())
}

#[test]
fn folders_and_patterns_are_sorted_bytewise_without_notes() {
    let site = site_with(&[
        "d/a10",
        "d/a2",
        "d/B.gz",
        "d/._a2",
        "d/info.json",
        "d/README.TXT",
        "d/map.pbtxt",
        "d/_SUCCESS",
        "d/a2.idx",
        "d/sub/c",
        "d/.checkpoints/c",
    ]);
    for source in ["d", "d/", "d/*"] {
        assert_eq!(resolve(&site, &[source]).unwrap(), ["d/B.gz", "d/a10", "d/a2"]);
    }
    assert_eq!(resolve(&site, &["d/**/c"]).unwrap(), ["d/sub/c"]);
    assert_eq!(resolve(&site, &["d/.checkpoints/*"]).unwrap(), ["d/.checkpoints/c"]);
    assert_eq!(resolve(&site, &["d/a[0-9]"]).unwrap(), ["d/a2"]);
}

#[test]
fn a_list_keeps_its_order_and_repeats_and_takes_any_file_by_name() {
    let site = site_with(&["a", "b", "c.txt"]);
    assert_eq!(resolve(&site, &["b", "?", "c.txt"]).unwrap(), ["b", "a", "b", "c.txt"]);
}

#[test]
fn what_exists_is_never_a_pattern() {
    let site = site_with(&["a[1]", "a1", "run [v2]/x"]);
    assert_eq!(resolve(&site, &["a[1]", "run [v2]/*"]).unwrap(), ["a[1]", "run [v2]/x"]);
}

#[test]
fn a_relative_pattern_gives_relative_paths() {
    let found = infeed_formats::resolve(&["src/li?.rs".into(), "./src/li?.rs".into()]).unwrap();
    assert!(found.iter().all(|path| path.is_relative() && path.ends_with("src/lib.rs")));
    assert_eq!(found.len(), 2);
}

#[test]
fn a_dangling_link_is_not_dropped() {
    let site = site_with(&["d/a"]);
    std::os::unix::fs::symlink("nowhere", site.path("d/b")).unwrap();
    assert_eq!(resolve(&site, &["d", "d/*"]).unwrap(), ["d/a", "d/b", "d/a", "d/b"]);
}

#[test]
fn a_source_without_shards_says_why() {
    let site = site_with(&["d/val-0.tfrec", "notes/info.json", "splits/train/a", "bare/.keep"]);
    let refusals = [
        ("d/train-*", "no file matches"),
        ("d/train-*", "holds val-0.tfrec"),
        ("d/absent", "no such file"),
        ("d/[", "not a valid pattern"),
        ("notes", "only notes (info.json)"),
        ("splits", "splits/train"),
        ("bare", "empty"),
    ];
    for (source, phrase) in refusals {
        assert_fails(resolve(&site, &["d", source]), ErrorKind::Path, &[source, phrase]);
    }
    assert_fails(resolve(&site, &[]), ErrorKind::Path, &["empty"]);
    assert_fails(
        infeed_formats::resolve(&["ftp://host/*".into()]),
        ErrorKind::Path,
        &["ftp:// URLs"],
    );
}
