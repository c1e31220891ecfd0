use std::fs;

use infeed_formats::resolve;
use tempfile::TempDir;

const INFO: &str = r#"{"name": "toy", "splits": [
    {"name": "train", "shardLengths": ["3", "2"]},
    {"name": "test", "shardLengths": ["1"], "filepathTemplate": "{SPLIT}-{SHARD_INDEX}.rec"}]}"#;
const SHARDS: [&str; 3] =
    ["toy-train.tfrecord-00000-of-00002", "toy-train.tfrecord-00001-of-00002", "test-00000.rec"];

#[test]
fn a_split_is_named_unless_it_is_the_only_one() {
    let root = TempDir::new().unwrap();
    let folder = root.path().join("1.10.0");
    fs::create_dir(root.path().join("1.9.0")).unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("dataset_info.json"), INFO).unwrap();
    let shards = SHARDS.map(|name| folder.join(name));
    shards.iter().for_each(|path| fs::write(path, "").unwrap());
    let find = |suffix| resolve(&[format!("{}{suffix}", root.path().display())]);
    let refusal = |suffix| find(suffix).unwrap_err().to_string();

    assert_eq!(find(":train").unwrap(), shards[..2]);
    assert_eq!(find("/1.10.0:test").unwrap(), shards[2..]);
    assert!(refusal("").contains("the splits train, test; name one"));
    assert!(refusal(":val").contains("the splits train, test; name one"));

    fs::remove_file(&shards[2]).unwrap();
    assert_eq!(find("").unwrap(), shards[..2]);
    fs::remove_file(&shards[1]).unwrap();
    assert!(refusal(":train").contains("lacks the shard"));
}
