use std::fs;

use infeed::ExampleBuilder;
use serde_json::{Value, json};

use crate::support::{Sandbox, picture, write_shard};

fn problems(sandbox: &Sandbox, shards: &str) -> Vec<Value> {
    let (status, output, errors) = sandbox.run(&format!("verify {shards} --json"));
    assert!(status == 1 && errors.contains("infeed repair"), "{errors}");
    serde_json::from_str::<Value>(&output).unwrap()["problems"].as_array().unwrap().clone()
}

#[test]
fn every_kind_of_damage_is_listed_and_the_rest_is_saved() {
    let (sandbox, (jpeg, png)) = (Sandbox::new(), picture(0));
    let example = |i: usize| {
        let image = match i {
            5 => &jpeg[..jpeg.len() / 2],
            6 => &png[..png.len() / 2],
            _ => &jpeg[..],
        };
        ExampleBuilder::new().bytes("image", [image]).bytes("id", [i.to_string()])
    };
    write_shard(&sandbox.path("data/a.tfrec"), (0..10).map(example));
    let (mut bytes, len) =
        (fs::read(sandbox.path("data/a.tfrec")).unwrap(), example(0).encode().len() + 16);
    bytes[len + 500] ^= 1;
    bytes[3 * len..3 * len + 8].fill(0xff);
    bytes.truncate(bytes.len() - 10);
    sandbox.write("data/a.tfrec", &bytes);
    sandbox.write("data/b.tfrec", "<html>Not Found</html>");

    let found = problems(&sandbox, "data");
    let records: Vec<_> = found.iter().map(|problem| problem["record"].as_u64()).collect();
    assert_eq!(records, [None, Some(1), Some(3), Some(5), Some(6), Some(9)]);
    let report = sandbox.report("repair data");
    assert_eq!((&report["records"], &report["problems"]), (&json!(5), &json!(found)));
    assert_eq!(
        Vec::from_iter(sandbox.records("data/repaired").into_keys()),
        ["0", "2", "4", "7", "8"]
    );
    assert_eq!(sandbox.report("verify data/repaired")["images"], 5);

    sandbox.assert_fails("repair data", &["--overwrite"]);
    sandbox.assert_fails("repair data --output data --overwrite", &["write to another"]);
    assert_eq!(fs::read(sandbox.path("data/a.tfrec")).unwrap(), bytes);
    sandbox.assert_fails("convert data/a.tfrec out", &["5 problems"]);
    assert_eq!(sandbox.report("convert data/a.tfrec out --skip-bad")["records"], 5);
}

#[test]
fn a_converted_dataset_is_held_to_its_manifest() {
    let sandbox = Sandbox::with_photos(60);
    let report = sandbox.report("convert photos data --shard-size 200kB");
    let shard = |index: usize| format!("data/{}", report["shards"][index].as_str().unwrap());
    fs::remove_file(sandbox.path(&shard(0))).unwrap();
    sandbox.write(&shard(1), "");
    // The index beside this shard still seems to fit it.
    let mut bytes = fs::read(sandbox.path(&shard(2))).unwrap();
    let second = u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize + 16;
    bytes[second..second + 12].fill(7);
    sandbox.write(&shard(2), bytes);

    let found = problems(&sandbox, "data");
    assert_eq!(found.len(), 3);
    for (problem, phrase) in found.iter().zip(["holds 0 records", "missing", "length field"]) {
        assert!(problem["message"].as_str().unwrap().contains(phrase), "{problem}");
    }
    sandbox.report("repair data -o fixed");
    assert_eq!(sandbox.report("verify fixed")["problems"], json!([]));
    assert_eq!(sandbox.report("inspect fixed")["classes"][2]["name"], "emu");
}

#[test]
fn an_empty_image_is_damage_only_where_there_is_no_other() {
    let (sandbox, (jpeg, png)) = (Sandbox::new(), picture(0));
    let pairs = [(&jpeg[..], &png[..]), (&jpeg, &[]), (&[], &[])];
    let examples = pairs
        .map(|(image, mask)| ExampleBuilder::new().bytes("image", [image]).bytes("mask", [mask]));
    write_shard(&sandbox.path("a.tfrec"), examples);
    assert_eq!(sandbox.report("repair a.tfrec")["records"], 2);
    assert_eq!(sandbox.report("convert a.tfrec out --resize 32 --skip-bad")["records"], 2);
}
