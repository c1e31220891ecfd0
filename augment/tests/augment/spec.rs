//! Ops as TOML and JSON.

use std::collections::BTreeMap;

use infeed_augment::Op;
use infeed_augment::ops::*;

use crate::chain::Stamp;
use crate::colour::every_pixel_op;
use crate::image::ops;

fn parse(table: &str) -> Result<Op, String> {
    let parsed = toml::from_str::<BTreeMap<String, Op>>(&format!("it = {table}"));
    parsed.map(|mut ops| ops.remove("it").unwrap()).map_err(|error| error.message().into())
}

#[test]
fn tables_use_torchvisions_names_and_defaults() {
    let table = r#"{ op = "RandomResizedCrop", size = [9, 8], scale = [0.5, 1] }"#;
    assert_eq!(parse(table), Ok(RandomResizedCrop::new((9, 8)).scale(0.5, 1.0).into()));
    let json = r#"{"op": "Resize", "size": 9, "max_size": null, "interpolation": "bicubic"}"#;
    let resize = Resize::new(9).interpolation(Interpolation::Bicubic);
    assert_eq!(serde_json::from_str::<Op>(json).unwrap(), resize.into());
}

#[test]
fn every_op_survives_toml_and_json() {
    let ops = ops![
        CenterCrop::new((3, 4)),
        Letterbox::new(5).fill([1.0, 2.0, 3.0]),
        Normalize::new([0.1, 0.2], 0.3),
        Pad::new((1, 2)).padding_mode(PaddingMode::Reflect),
        RandomCrop::new(3).padding(4).pad_if_needed(true),
        RandomDihedral::new(),
        RandomHorizontalFlip::new(),
        RandomResizedCrop::new(224),
        RandomVerticalFlip::new().p(0.25),
        Resize::new(256),
        Resize::new(256).max_size(300),
        TurnIfTall::new(),
        RandomAffine::new(5).translate(0.1, 0.2).scale(0.5, 2.0).shear((1.0, 2.0, 3.0, 4.0)),
        RandomAffine::new((1.0, 2.0)).shear(3).distribution(Distribution::Normal),
        RandomApply::new([RandomInvert::new()]),
        RandomRotation::new(9).center(1.0, 2.0),
        Standardize::new(),
    ];
    let spec = BTreeMap::from([("ops".to_string(), [ops.to_vec(), every_pixel_op()].concat())]);
    assert_eq!(toml::from_str(&toml::to_string(&spec).unwrap()), Ok(spec.clone()));
    assert_eq!(serde_json::from_str(&serde_json::to_string(&spec).unwrap()).ok(), Some(spec));
}

#[test]
fn mistakes_name_the_op_and_the_argument() {
    for (table, expected) in [
        (r#"{ size = 9 }"#, "needs its name"),
        (r#"{ op = "Resise" }"#, "there is no op \"Resise\"; the ops are "),
        (r#"{ op = "Resize" }"#, "Resize: the argument \"size\" is missing"),
        (r#"{ op = "Resize", sise = 9 }"#, "unknown argument \"sise\"; it takes size, "),
        (r#"{ op = "Resize", size = -9 }"#, "Resize: size: expected a whole number"),
        (r#"{ op = "Resize", size = 9, interpolation = "box" }"#, "interpolation: unknown variant"),
    ] {
        let message = parse(table).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    let message = serde_json::to_string(&Op::custom(Stamp)).unwrap_err().to_string();
    assert!(message.contains("a spec cannot hold"), "{message}");
}
