"""Writes the files in this folder. It needs Pillow, tifffile and imagecodecs.

`NAME.raw` holds what one of those libraries reads from `NAME.tif`, in little-endian order.
"""

from pathlib import Path

import numpy as np
import PIL.Image
import tifffile

HERE = Path(__file__).parent
# Tiles of 16 by 16 hang over both edges.
Y, X = np.mgrid[:19, :18]
TILED = {"tile": (16, 16), "compression": "zlib"}


def bands(count):
    """Smooth values that tell the row, the column and the band."""
    return np.stack([Y * 3 + X * (2 + band) + band * 9 for band in range(count)], axis=-1)


def write(name, values, **options):
    is_planar = options.get("planarconfig") == "separate"
    stored = np.moveaxis(values, -1, 0) if is_planar else values.squeeze()
    tifffile.imwrite(HERE / f"{name}.tif", stored, metadata=None, **options)


def expect(name, values):
    (HERE / f"{name}.raw").write_bytes(values.astype(values.dtype.newbyteorder("<")).tobytes())


def as_stored(name, values, read_as=None, **options):
    write(name, values, **options)
    assert tifffile.imread(HERE / f"{name}.tif").sum() == values.sum()
    expect(name, values.astype(read_as or values.dtype))


def as_in_pillow(name, mode):
    expect(name, np.asarray(PIL.Image.open(HERE / f"{name}.tif").convert(mode)))


rgb, grey = bands(3).astype("u1"), bands(1)
as_stored("planar-tiles", rgb, photometric="rgb", planarconfig="separate", **TILED)
many = {"photometric": "minisblack", "predictor": True, **TILED}
as_stored("six-bands", (bands(6) * 200).astype("u2"), planarconfig="contig", bigtiff=True, **many)
near = {"photometric": "rgb", "extrasamples": [0], "predictor": True, "compression": "lzw"}
as_stored("infrared", bands(4).astype("u1"), rowsperstrip=5, **near)
speckled = np.random.default_rng(0).integers(0, 2, (160, 3), dtype="u1")
as_stored("lzw-tiles", speckled * (np.arange(160) % 16 < 9)[:, None], tile=(16, 16), compression=5)
as_stored("int16", (grey * 99 - 500).astype("i2"), "f4", byteorder=">", **many)
as_stored("int32", (grey * 70_000 - 1).astype("i4"), compression="packbits")
as_stored("float32", (grey * 1.25 - 9).astype("f4"), **many)
as_stored("float16", (grey / 128).astype("f2"), "f4")
as_stored("float64-classes", grey.astype("f8"), "i4", compression="zlib")

palette = (np.arange(768).reshape(3, 256) * 7 % 256 * 257).astype("u2")
write("palette", grey.astype("u1"), colormap=palette, byteorder=">", **TILED)
write("jpeg-tiles", rgb, photometric="rgb", tile=(16, 16), compression="jpeg")
write("four-bits", grey.astype("u1") % 16, bitspersample=4, photometric="miniswhite")
photo = PIL.Image.fromarray(rgb)
photo.convert("YCbCr").save(HERE / "jpeg-strips.tif", compression="jpeg", tiffinfo={278: 8})
photo.convert("YCbCr").save(HERE / "ycbcr.tif", compression="tiff_lzw")
photo.convert("CMYK").save(HERE / "cmyk.tif", compression="tiff_lzw")
photo.convert("1").save(HERE / "fax.tif", compression="group4", tiffinfo={266: 2})
for name in "palette", "jpeg-tiles", "jpeg-strips", "ycbcr", "cmyk", "fax", "four-bits":
    as_in_pillow(name, "RGB")
expect("palette-indices", np.asarray(PIL.Image.open(HERE / "palette.tif")))

write("zstd", grey.astype("u1"), compression="zstd")
write("lab", rgb[:2], photometric="cielab")
write("twelve-bits", grey[:2].astype("u2"), bitspersample=12)
write("complex", grey[:2].astype("c8"))
