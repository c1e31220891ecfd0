"""TIFFs of every common kind, and the orientation tag in every place, against Pillow."""

import io

import numpy as np
import PIL.features
import PIL.Image
import PIL.ImageOps
import PIL.PngImagePlugin
import pytest

import infeed
from infeed import ops
from support import ROOT, encode, noise

ROWS, COLUMNS = np.mgrid[:24, :32]
PLACES = ROWS * 32 + COLUMNS
FILES = ROOT / "codec/tests/files/tiff"


def saved(image, format="TIFF", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


@pytest.fixture
def read(write_shard):
    """`read(data, field)` gives the field for a record that holds `data` as "x"."""

    def read(data, field):
        source = infeed.tfrecord(write_shard([{"x": data, "photo": encode(noise(0))}]))
        fields = {"photo": infeed.Image("photo", shape=(24, 32, 3)), "x": field}
        return infeed.Pipeline(source, fields, batch_size=1).batch_at(0)["x"][0]

    return read


@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "packbits"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_lossless_tiffs_are_exact(mode, compression):
    data = saved(PIL.Image.fromarray(noise(1, (24, 32, 4))).convert(mode), compression=compression)
    expected = np.asarray(opened(data).convert("RGB"))
    assert np.array_equal(infeed.decode_image(data), expected)


@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr"])
def test_jpeg_in_a_tiff_is_close(mode):
    smooth = np.stack([ROWS * 9, COLUMNS * 7, PLACES // 4], axis=-1).astype(np.uint8)
    data = saved(PIL.Image.fromarray(smooth).convert(mode), compression="jpeg")
    expected = np.asarray(opened(data).convert("RGB")).astype(int)
    assert np.abs(infeed.decode_image(data) - expected).mean() <= 1


def test_a_palette_mask_gives_its_indices(read):
    mask = infeed.Mask("x", "photo", dtype="int32")
    palette = PIL.Image.fromarray(noise(2)).quantize(20)
    assert np.array_equal(read(saved(palette), mask), np.asarray(palette))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_wide_masks_follow_their_image(write_shard, dtype):
    classes = PLACES * 1000 - 1
    record = {"x": encode(classes.astype(dtype), "TIFF"), "photo": encode(noise(0))}
    fields = {
        "photo": infeed.Image("photo", [ops.CenterCrop(16), ops.RandomHorizontalFlip(p=1.0)]),
        "x": infeed.Mask("x", "photo", dtype="int32"),
    }
    batch = infeed.Pipeline(infeed.tfrecord(write_shard([record])), fields, 1).batch_at(0)
    assert np.array_equal(batch["x"][0], classes[4:20, 8:24][:, ::-1])


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_depth_maps_keep_their_values(read, dtype):
    depths = (PLACES * 2.5 - 100).astype(dtype)
    data = encode(depths, "TIFF")
    field = infeed.Image("x", shape=(24, 32, 1), dtype="float32")
    assert np.array_equal(read(data, field)[..., 0], depths)
    with pytest.raises(infeed.DataError, match="float32"):
        infeed.decode_image(data)


def test_many_bands_are_read_as_stored(read):
    expected = np.fromfile(FILES / "six-bands.raw", "<u2").reshape(19, 18, 6)
    field = infeed.Image("x", shape=(19, 18, 6), dtype="float32")
    assert np.allclose(read((FILES / "six-bands.tif").read_bytes(), field), expected / 65535)


@pytest.mark.parametrize(
    ("format", "feature", "name"), [("AVIF", "avif", "AVIF"), ("JPEG2000", "jpg_2000", "JPEG 2000")]
)
def test_other_formats_are_refused_by_name(format, feature, name):
    if not PIL.features.check(feature):
        pytest.skip(f"this Pillow cannot write {name}")
    with pytest.raises(infeed.DataError, match=f"{name} images are not supported"):
        infeed.decode_image(encode(noise(3), format))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_orientation_is_found_where_pillow_finds_it(orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    xmp = f'<rdf:Description tiff:Orientation="{orientation}"/>'
    in_xmp, in_profile = PIL.PngImagePlugin.PngInfo(), PIL.PngImagePlugin.PngInfo()
    in_xmp.add_itxt("XML:com.adobe.xmp", xmp, zip=True)
    in_profile.add_text("Raw profile type exif", f"\nexif\n0\n{exif.tobytes().hex()}\n", zip=True)
    places = [(format, {"exif": exif.tobytes()}) for format in ("JPEG", "PNG", "WEBP", "TIFF")]
    places += [(format, {"xmp": xmp.encode()}) for format in ("JPEG", "WEBP")]
    places += [("PNG", {"pnginfo": info}) for info in (in_xmp, in_profile)]
    places += [("TIFF", {"tiffinfo": {700: xmp.encode()}})]
    for format, options in places:
        data = encode(noise(4), format, **options)
        expected = np.asarray(PIL.ImageOps.exif_transpose(opened(data)))
        assert expected.shape[0] == (32 if orientation > 4 else 24), (format, options)
        turned = infeed.decode_image(data, exif_orientation=True)
        assert np.array_equal(turned, expected), (format, options)
