//! `Image` and `RawImage`. The ops and decoders have their own tests; these check the wiring.

use image::{GrayImage, ImageFormat};
use infeed::{
    Colorspace, DType, ErrorKind, ExampleBuilder, Image, JpegCoefficients, JpegTables, Layout,
    RawImage, ops,
};

use crate::support::*;

#[test]
fn a_crop_comes_out_in_either_layout_and_any_type() {
    let records = [png_record(coordinates(6, 8))];
    let field = Image::new("image").op(ops::CenterCrop::new((2, 2)));
    let last = read_field(&records, field.clone()).unwrap();
    assert_eq!(values::<u8>(&last, "out"), [2, 3, 255, 2, 4, 255, 3, 3, 255, 3, 4, 255]);
    let first =
        read_field(&records, field.layout(Layout::ChannelsFirst).dtype(DType::Float32)).unwrap();
    assert_eq!(first.array("out").unwrap().shape(), [1, 3, 2, 2]);
    let levels: Vec<_> =
        values::<f32>(&first, "out").iter().map(|v| (v * 255.0).round() as u8).collect();
    assert_eq!(levels, [2, 2, 3, 3, 3, 4, 3, 4, 255, 255, 255, 255]);
}

#[test]
fn formats_and_channels_may_differ_within_a_batch() {
    let grey = GrayImage::from_pixel(4, 4, [90].into());
    let record = |format| ExampleBuilder::new().bytes("image", [encode(grey.clone(), format)]);
    let records =
        [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp, ImageFormat::WebP].map(record);
    let batch = read_field(&records, Image::new("image").shape([4, 4, 3])).unwrap();
    assert_eq!(values::<u8>(&batch, "out"), [90; 4 * 48]);
}

#[test]
fn sixteen_bit_pixels_keep_their_depth_in_a_wider_type() {
    let deep = image::ImageBuffer::<image::Luma<u16>, _>::from_pixel(1, 1, [0x8001].into());
    let read = |dtype| {
        read_field(&[png_record(deep.clone())], Image::new("image").shape([1, 1, 1]).dtype(dtype))
    };
    assert_eq!(values::<u16>(&read(DType::UInt16).unwrap(), "out"), [0x8001]);
    assert_eq!(values::<u8>(&read(DType::UInt8).unwrap(), "out"), [128]);
}

#[test]
fn features_stack_as_channels() {
    let plane = |size, base: u8| {
        encode(GrayImage::from_fn(size, 1, |x, _| [base + x as u8].into()), ImageFormat::Png)
    };
    let record =
        |size| ExampleBuilder::new().bytes("w1", [plane(3, 10)]).bytes("w2", [plane(size, 20)]);
    let field = Image::new("w1").stack("w2").op(ops::CenterCrop::new((1, 3)));
    let batch = read_field(&[record(3)], field.clone()).unwrap();
    assert_eq!(values::<u8>(&batch, "out"), [10, 20, 11, 21, 12, 22]);
    assert_refused(
        read_field(&[record(4)], field),
        ErrorKind::Data,
        &["\"w2\" is 1x4", "must match"],
    );
}

#[test]
fn raw_pixels_are_read_in_either_stored_layout() {
    let records = [ExampleBuilder::new().bytes("image", [(0..12).collect::<Vec<u8>>()])];
    let field = RawImage::new("image", [1, 2, 6]).op(ops::RandomHorizontalFlip::new().p(1.0));
    let read = |field| values::<u8>(&read_field(&records, field).unwrap(), "out");
    assert_eq!(read(field.clone()), [6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5]);
    assert_eq!(
        read(field.stored_layout(Layout::ChannelsFirst)),
        [1, 3, 5, 7, 9, 11, 0, 2, 4, 6, 8, 10]
    );
}

#[test]
fn raw_floats_pass_through_unchanged() {
    let pixels = [0.25f32, -3.0, 7.5];
    let records = [ExampleBuilder::new().bytes("image", [pixels.map(f32::to_le_bytes).concat()])];
    let field =
        RawImage::new("image", [1, 3, 1]).stored_dtype(DType::Float32).dtype(DType::Float32);
    assert_eq!(values::<f32>(&read_field(&records, field).unwrap(), "out"), pixels);
}

#[test]
fn reduced_idct_changes_a_large_photo_only_slightly() {
    let records =
        [ExampleBuilder::new().bytes("image", [encode(coordinates(250, 250), ImageFormat::Jpeg)])];
    let read = |reduced| {
        let field = Image::new("image").op(ops::Resize::new((20, 20))).reduced_idct(reduced);
        values::<u8>(&read_field(&records, field).unwrap(), "out")
    };
    let (exact, reduced) = (read(false), read(true));
    assert_ne!(exact, reduced);
    assert!(exact.iter().zip(reduced).all(|(a, b)| a.abs_diff(b) <= 3));
}

#[test]
fn sizes_that_do_not_match_are_explained() {
    let records = [png_record(coordinates(6, 8))];
    assert_refused(
        read_field(&records, Image::new("image").shape([8, 8, 3])),
        ErrorKind::Data,
        &["6x8", "8x8"],
    );
    assert_refused(
        read_field(&records, RawImage::new("image", [6, 8, 3])),
        ErrorKind::Data,
        &["takes 144", "use Image"],
    );
    assert_refused(read_field(&records, Image::new("image")), ErrorKind::Spec, &["field \"out\""]);
}

#[test]
fn a_flat_jpeg_has_only_dc_coefficients_which_give_its_luma() {
    let flat = image::RgbImage::from_pixel(20, 12, [200, 200, 200].into());
    let shards =
        Shards::of(&[ExampleBuilder::new().bytes("image", [encode(flat, ImageFormat::Jpeg)])]);
    let builder = infeed::Pipeline::builder(shards.dataset())
        .field("dct", JpegCoefficients::new("image", [12, 20, 3]))
        .field("steps", JpegTables::new("dct"))
        .field("ycbcr", Image::new("image").shape([12, 20, 3]).colorspace(Colorspace::Ycbcr));
    let batch = &run(builder.batch_size(1)).unwrap()[0];
    assert_eq!(batch.array("dct").unwrap().shape(), [1, 16, 24, 3]);
    let (dct, steps) = (values::<i16>(batch, "dct"), values::<u16>(batch, "steps"));
    let is_luma_dc = |index: usize| index.is_multiple_of(24) && (index / 72).is_multiple_of(8);
    assert!(
        dct.iter()
            .enumerate()
            .all(|(index, &value)| value == if is_luma_dc(index) { dct[0] } else { 0 })
    );
    let luma = f32::from(dct[0]) * f32::from(steps[0]) / 8.0 + 128.0;
    assert!((luma - 200.0).abs() < 1.0);
    for (value, expected) in
        values::<f32>(batch, "ycbcr").iter().zip([luma, 128.0, 128.0].iter().cycle())
    {
        assert!((value - expected).abs() < 1e-3);
    }
}

#[test]
fn ycbcr_refuses_what_would_round_or_clip_it() {
    let field = Image::new("image").shape([8, 8, 3]).colorspace(Colorspace::Ycbcr);
    let records = [png_record(coordinates(8, 8))];
    assert_refused(
        read_field(&records, field.clone().dtype(DType::UInt8)),
        ErrorKind::Spec,
        &["float dtype"],
    );
    assert_refused(
        read_field(&records, field.clone().op(ops::Invert::new())),
        ErrorKind::Spec,
        &["need RGB"],
    );
    assert_refused(read_field(&records, field), ErrorKind::Data, &["only a JPEG"]);
}
