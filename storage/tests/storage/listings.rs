//! A bucket's listing says enough to read its objects.

use std::path::Path;

use infeed_storage::{Storage, StoredFile};

use crate::credentials::write_profile;
use crate::script::{DATA, Script, in_own_process, read};

const NAMES: [&str; 3] = ["cats/1.jpg", "cats/why?a=b.jpg", "dogs/old/2.jpg"];

/// A bucket whose listings give each object this tag.
fn bucket(tag: &'static str) -> Script {
    Script::start(move |it| {
        let object = |name| {
            format!(
                "<Contents><Key>photos/{name}</Key><Size>{}</Size>{tag}\
                 <LastModified>2026-01-01T00:00:00.250Z</LastModified></Contents>",
                DATA.len()
            )
        };
        let listing =
            format!("<ListBucketResult>{}</ListBucketResult>", NAMES.map(object).concat());
        if it.target.contains("list-type") {
            it.answer(200, "", listing.as_bytes())
        } else {
            it.serve(DATA)
        }
    })
}

fn heads(server: &Script) -> usize {
    server.requests().iter().filter(|it| it.method == "HEAD").count()
}

#[test]
fn listed_objects_need_no_request_to_open_unless_the_listing_cannot_be_trusted() {
    in_own_process(&[], |home| {
        // One request checks the listing.
        let cases =
            [("<ETag>\"1\"</ETag>", 1), ("<ETag>1</ETag>", 1), ("<ETag>2</ETag>", 5), ("", 4)];
        for (number, (tag, expected)) in cases.into_iter().enumerate() {
            let (server, storage) = (bucket(tag), Storage::default());
            write_profile(home, &server, None);
            let folder = format!("s3://bucket{number}/photos");
            let entries = storage.list_objects(&folder, "", true).unwrap();
            assert!(entries.iter().map(|it| &*it.name).eq(NAMES));
            let listed = |entry| StoredFile::listed(folder.as_ref(), entry, &storage).unwrap();
            let files: Vec<_> = entries.iter().map(listed).collect();
            assert!(files.iter().all(|file| read(file).unwrap() == DATA));

            storage.remember(&folder, &entries);
            let open = || StoredFile::open(&Path::new(&folder).join(NAMES[0]), &storage).unwrap();
            let remembered = open();
            assert_eq!(heads(&server), expected, "{tag}");
            let asked = open();
            assert_eq!(heads(&server), expected + 1, "{tag}");
            for file in [&files[0], &remembered] {
                assert_eq!((file.key(0), file.version()), (asked.key(0), asked.version()));
            }
        }
    });
}
