//! What every [`Object`] must do. A new one is added to `all_forms`.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, iter};

use flate2::write::GzEncoder;
use infeed_runtime::Progress;
use infeed_storage::{
    Cache, Chunk, Compression, DiskCached, InPlace, InflatedCopies, IoMode, Kind, Object, Piece,
    Storage, StoredFile, descriptor_limit, make_resident,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::server::Server;

const PIECE: u64 = 1000;
const PIECES: u64 = 1200;

/// Long enough for two checkpoints.
fn contents() -> Vec<u8> {
    let states =
        iter::successors(Some(1_u32), |it| Some(it.wrapping_mul(1_664_525).wrapping_add(12345)));
    states.map(|state| (state >> 26) as u8).take((PIECE * PIECES) as usize).collect()
}

fn piece(number: u64) -> Piece {
    Piece { number, range: number * PIECE..(number + 1) * PIECE }
}

fn bytes_of<'a>(contents: &'a [u8], piece: &Piece) -> &'a [u8] {
    &contents[piece.range.start as usize..piece.range.end as usize]
}

fn open(path: impl AsRef<Path>) -> StoredFile {
    StoredFile::open(path.as_ref(), &Storage::default()).unwrap()
}

fn disk_cached(inner: &StoredFile, cache: &Cache) -> Arc<dyn Object> {
    let contents = contents();
    let verify = Box::new(move |number, bytes: &[u8]| bytes == bytes_of(&contents, &piece(number)));
    let cached = [DiskCached::new(Arc::clone(inner.object()), PIECES, verify, cache, inner.key(0))];
    assert_eq!(DiskCached::admit(&cached, u64::MAX), [true]);
    let [cached] = cached;
    Arc::new(cached)
}

/// Objects that all hold `contents`.
fn all_forms(folder: &Path, contents: &[u8]) -> Vec<(String, Arc<dyn Object>)> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(2));
    encoder.write_all(contents).unwrap();
    let (gzip, cache) = (encoder.finish().unwrap(), Cache::at(folder.join("cache")));
    let local = |name, bytes| {
        fs::write(folder.join(name), bytes).map(|()| open(folder.join(name))).unwrap()
    };
    let remote = |bytes| open(Server::start(bytes).1);

    let mut forms = Vec::new();
    for (place, plain, compressed) in [
        ("local", local("plain", contents), local("gzip", &gzip)),
        ("remote", remote(contents), remote(&gzip)),
    ] {
        let progress = Progress::new(0, None);
        let copies = InflatedCopies::new(&[], &cache, &progress, u64::MAX, false);
        let stored = compressed.object().stream(1).unwrap();
        let ((), in_place) =
            InPlace::build(&compressed, stored, Compression::Gzip, u64::MAX, &cache, |plain| {
                Ok(((), (plain.read_at(&mut vec![0; contents.len() + 1], 0).unwrap() as u64, 0)))
            })
            .unwrap();
        forms.extend([
            (format!("{place} file"), Arc::clone(plain.object())),
            (format!("{place} disk cache"), disk_cached(&plain, &cache)),
            (
                format!("{place} copy"),
                copies.copy_of(&compressed, Compression::Gzip, None, 1).unwrap(),
            ),
            (format!("{place} in place"), Arc::new(in_place)),
        ]);
    }
    forms
}

#[test]
fn every_form_gives_the_same_bytes_in_every_way() {
    let (folder, contents) = (tempfile::tempdir().unwrap(), contents());
    for (name, object) in all_forms(folder.path(), &contents) {
        assert_eq!(object.size(), contents.len() as u64, "{name}");
        for ahead in [0, 2] {
            let mut tail = vec![0; 5000];
            let len =
                object.stream(ahead).unwrap().read_at(&mut tail, object.size() - 3000).unwrap();
            assert!(tail[..len] == contents[contents.len() - 3000..], "{name}");
        }
        let access = object.access(IoMode::Mmap);
        if access.is_mapped {
            let chunk =
                Chunk::Mapped(Arc::clone(object.map().unwrap().unwrap()), 0..contents.len());
            make_resident([&chunk].into_iter());
            assert!(*chunk == *contents && chunk.is_intact(), "{name}");
        }
        let config = Config {
            cases: 12,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..Config::default()
        };
        let runs =
            (0..PIECES, 1..20_usize, 1..=1 + access.widest_gap.min(9000) as usize / PIECE as usize);
        let outcome = TestRunner::new(config).run(&runs, |(first, count, stride)| {
            let pieces: Vec<_> = (first..PIECES).step_by(stride).take(count).map(piece).collect();
            // Two at once and one after them, which a cache answers.
            let started = [(); 2].map(|()| Arc::clone(&object).read(pieces.clone()));
            for pending in started
                .into_iter()
                .chain(iter::once_with(|| Arc::clone(&object).read(pieces.clone())))
            {
                prop_assert!(
                    pending().unwrap().iter().eq(pieces.iter().map(|it| bytes_of(&contents, it)))
                );
            }
            Ok(())
        });
        assert!(outcome.is_ok(), "{name}: {outcome:?}");
        let empty = Piece { number: 7, range: 7000..7000 };
        assert_eq!(Arc::clone(&object).read(vec![empty])().unwrap(), [[0_u8; 0]], "{name}");
    }
}

#[test]
fn refusals_are_retried_and_the_disk_cache_asks_once() {
    let (folder, contents) = (tempfile::tempdir().unwrap(), contents());
    let (server, url) = Server::start(&contents);
    let object = disk_cached(&open(url), &Cache::at(folder.path()));
    server.refusals.store(2, SeqCst);
    for _ in 0..3 {
        assert!(
            Arc::clone(&object).read(vec![piece(5)])().unwrap() == [bytes_of(&contents, &piece(5))]
        );
    }
    assert_eq!((server.refusals.load(SeqCst), server.requests.load(SeqCst)), (0, 1));
}

#[test]
fn a_thousand_requests_are_in_flight_at_once_where_the_system_allows() {
    let contents = contents();
    let (server, url) = Server::start(&contents);
    let file = open(url);
    // Opening has raised the limit as far as it may. The other tests need a few requests too.
    let count = (descriptor_limit() / 5).min(1000);
    server.held_until.store(count as usize, SeqCst);
    let started: Vec<_> =
        (0..count).map(|number| Arc::clone(file.object()).read(vec![piece(number)])).collect();
    for (number, pending) in (0..).zip(started) {
        assert!(pending().unwrap() == [bytes_of(&contents, &piece(number))]);
    }
}

#[test]
fn the_disk_cache_fetches_a_bad_or_forgotten_piece_again_though_its_format_has_no_checksum() {
    let (folder, contents) = (tempfile::tempdir().unwrap(), contents());
    let (server, url) = Server::start(&contents);
    let (inner, cache) = (Arc::clone(open(url).object()), Cache::at(folder.path()));
    let cached = [DiskCached::new(inner, PIECES, Box::new(|_, _| true), &cache, 0)];
    assert_eq!(DiskCached::admit(&cached, u64::MAX), [true]);
    let [cached] = cached.map(Arc::new);
    let requests_so_far = || {
        for _ in 0..2 {
            assert!(
                Arc::clone(&cached).read(vec![piece(0)])().unwrap()
                    == [bytes_of(&contents, &piece(0))]
            );
        }
        server.requests.load(SeqCst)
    };
    let file = fs::File::options().write(true).open(cache.entry(Kind::Download, 0)).unwrap();
    assert_eq!(requests_so_far(), 1);
    file.write_all_at(b"damage", PIECES + 500).unwrap();
    assert_eq!(requests_so_far(), 2);
    cached.forget(0);
    assert_eq!(requests_so_far(), 3);
    // The mark that version 0.1 wrote.
    file.write_all_at(&[1], 0).unwrap();
    assert_eq!(requests_so_far(), 3);
}
