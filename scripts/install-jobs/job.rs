//! The main job in a user's crate, on the photos that photos.py wrote.

use infeed::{ExampleBuilder, Image, Int, Pipeline, RecordWriter, ops};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut writer = RecordWriter::create("photos.tfrec")?;
    for label in 0..2 {
        for file in std::fs::read_dir(format!("photos/{label}"))? {
            let example = ExampleBuilder::new().bytes("image", [std::fs::read(file?.path())?]);
            writer.write(&example.ints("label", [label]).encode())?;
        }
    }
    writer.finish()?;

    let image = Image::new("image")
        .op(ops::RandomResizedCrop::new(224))
        .op(ops::RandomHorizontalFlip::new());
    let train = Pipeline::builder(infeed::tfrecord(["photos.tfrec"]))
        .field("image", image)
        .field("label", Int::new("label"))
        .batch_size(8)
        .shuffle(true)
        .build()?;
    let mut samples = 0;
    for batch in train.load()? {
        let batch = batch?;
        let images = batch.array("image").and_then(|it| it.as_slice::<u8>()).ok_or("no image")?;
        let labels = batch.array("label").and_then(|it| it.as_slice::<i64>()).ok_or("no label")?;
        for (image, &label) in images.chunks(224 * 224 * 3).zip(labels) {
            assert!(image.chunks(3).all(|pixel| pixel[label as usize] > 150));
            samples += 1;
        }
    }
    assert_eq!(samples, 24);
    println!("{samples} samples in a new crate");
    Ok(())
}
