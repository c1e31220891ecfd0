use std::fs;
use std::path::Path;

use infeed_formats::resolve;
use infeed_storage::IoMode;
use sha2::{Digest, Sha256};

use crate::example::assert_agrees_with_prost;
use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/tfrecords");

#[test]
#[ignore = "needs ../shared/data"]
fn real_shards_give_tensorflows_counts_and_digests() {
    let site = Site::new();
    let folder = Path::new(FOLDER);
    let expected: serde_json::Map<_, _> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert_eq!(resolve(&[format!("{FOLDER}/**/*")]).unwrap().len(), expected.len());
    for (name, expected) in expected {
        for mode in MODES {
            let set = site.open(&folder.join(&name)).unwrap();
            let digest = hex(&Sha256::digest(read_all(&set, mode).concat()));
            assert_eq!(set.len(), expected["records"], "{name}");
            assert_eq!(set.shards()[0].compression().name(), expected["compression"], "{name}");
            assert_eq!(digest, expected["payloads_sha256"], "{name}");
        }
        for payload in read_all(&site.open(&folder.join(&name)).unwrap(), IoMode::Auto) {
            assert_agrees_with_prost(&payload);
        }
    }
}
