"""A batch as a picture, and a JPEG's insides as fields."""

import io

import numpy as np
from PIL import Image

import infeed


def encoded(pixels, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, **options)
    return buffer.getvalue()


def test_a_batch_shows_its_current_pixels_in_a_notebook(write_shard):
    record = {"image": encoded(np.zeros((160, 160, 3), np.uint8), format="PNG"), "id": b"\xff<b>"}
    fields = {"image": infeed.Image("image", shape=(160, 160, 3)), "id": infeed.Bytes("id")}
    pipeline = infeed.Pipeline(
        infeed.tfrecord(write_shard([record] * 3)), fields=fields, batch_size=4
    )
    batch = pipeline.batch_at(0)
    batch["image"][..., 0] = 255
    sheet = np.asarray(Image.open(io.BytesIO(batch._repr_png_())))
    assert (sheet == (255, 0, 0)).all(axis=2).sum() == 3 * 160 * 160
    assert pipeline.replace(fields={"id": fields["id"]}).batch_at(0)._repr_png_() is None


def test_coefficients_and_tables_give_the_unrounded_ycbcr(write_shard):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3), dtype=np.uint8)
    jpeg = encoded(pixels, format="JPEG", quality=80, subsampling="4:4:4")
    fields = {
        "dct": infeed.JpegCoefficients("image", shape=(16, 24, 3), layout="NCHW"),
        "steps": infeed.JpegTables(follows="dct"),
        "ycbcr": infeed.Image("image", shape=(16, 24, 3), colorspace="ycbcr", layout="NCHW"),
    }
    dataset = infeed.tfrecord(write_shard([{"image": jpeg}]))
    batch = infeed.Pipeline(dataset, fields=fields, batch_size=1).batch_at(0)

    tables = Image.open(io.BytesIO(jpeg)).quantization
    assert batch["steps"][0].reshape(3, 64).tolist() == [tables[0], tables[1], tables[1]]
    basis = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    basis[0] /= np.sqrt(2)
    blocks = batch["dct"][0].reshape(3, 2, 8, 3, 8) * batch["steps"][0][:, None, :, None, :]
    expected = np.einsum("ciujv,uy,vx->ciyjx", blocks, basis, basis).reshape(3, 16, 24) + 128
    np.testing.assert_allclose(batch["ycbcr"][0], expected, atol=1e-3)
