use std::fs;

use crate::support::Sandbox;

#[test]
fn shards_and_specs_are_drawn_and_only_a_png_is_overwritten() {
    let sandbox = Sandbox::with_photos(5);
    sandbox.report("convert photos shards");
    let report = sandbox.report("preview shards --samples 4 --output look.png");
    assert_eq!(report["output"], "look.png");
    assert_eq!(report["samples"].as_array().unwrap().len(), 4);
    assert!(fs::read(sandbox.path("look.png")).unwrap().starts_with(b"\x89PNG"));

    sandbox.write("SPEC.TOML", sandbox.report("inspect shards")["spec"].as_str().unwrap());
    assert_eq!(sandbox.report("preview SPEC.TOML")["output"], "preview.png");
    sandbox.assert_fails("preview shards -o SPEC.TOML", &["SPEC.TOML", ".png"]);
}
