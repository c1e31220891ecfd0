//! Any bytes as the labels of a folder of two photos. The first byte chooses their layout.
#![no_main]

use std::fs;

use infeed_catalog::{FolderLayout, open_folder};
use infeed_formats::{Example, OpenOptions, ShardSet};
use infeed_fuzz::files::{Folder, seeded_shard};
use infeed_storage::ErrorKind;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, input)) = input.split_first() else { return };
    let folder = Folder::create();
    let photo = fs::read(seeded_shard().with_file_name("photo.jpg")).unwrap();
    for name in ["set/images/a.jpg", "set/images/b.jpg"] {
        folder.write(name, &photo);
    }
    let layout = FolderLayout::new().skip_bad(true);
    let layout = match choice % 7 {
        0 => layout.labels(folder.write("labels.csv", input)),
        1 => layout.labels(folder.write("labels.csv", input)).masks("runs"),
        2 => layout.labels(folder.write("labels.jsonl", input)),
        3 => layout.labels(folder.write("labels.json", input)).masks("segmentation"),
        4 => layout.labels(folder.write("labels.json", input)).masks("instances"),
        5 => {
            for (name, part) in
                ["set/labels/a.txt", "set/data.yaml"].iter().zip(input.split(|&it| it == 0))
            {
                folder.write(name, part);
            }
            layout.labels(folder.path().join("set/labels")).masks("segmentation")
        }
        _ => layout.pattern(String::from_utf8_lossy(input)),
    };
    let options = OpenOptions { is_quiet: true, ..folder.options() };
    let Ok(source) = open_folder(&[folder.path().join("set/images")], &layout, &options) else {
        return;
    };
    let set = ShardSet::of([source], options.cache);
    for id in 0..set.len() {
        match set.fetch(id).unwrap().payload() {
            Ok(payload) => drop(Example::parse(&payload).unwrap()),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged, "{error}"),
        }
    }
});
