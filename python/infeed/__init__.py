"""The input pipeline that keeps accelerators busy: your data in, augmented batches out.

    train = infeed.Pipeline(
        infeed.tfrecord("data/train-*.tfrec"),
        fields={
            "image": infeed.Image("image", [ops.RandomResizedCrop(224)]),
            "label": infeed.Int("class"),
        },
        batch_size=1024,
        shuffle=True,
    )
    for batch in train.load():
        step(batch["image"], batch["label"])

`infeed.jax`, `infeed.torch` and `infeed.keras` adapt a pipeline to a framework, and
`infeed.device` feeds a compiled step. Each is imported when first used.
"""

import importlib
from types import ModuleType

from . import _native, ops, recipes
from ._batch import Batch
from ._batching import AspectBuckets, Pack
from ._dataset import Dataset
from ._decode import decode_image
from ._diagnosis import diagnose
from ._errors import DataError, DeviceError, Error, InfeedWarning, SpecError, StorageError
from ._examples import RecordWriter, decode_example, encode_example
from ._fields import (
    Boxes,
    Bytes,
    Field,
    Float,
    Geometry,
    Image,
    Int,
    JpegCoefficients,
    JpegTables,
    Keypoints,
    Mask,
    Mix,
    MixPartner,
    MixWeight,
    PatchCoordinates,
    Patches,
    RawImage,
    RecordIndex,
    Tensor,
    Text,
    TokenMask,
)
from ._loader import Loader
from ._pipeline import BlockShuffle, FieldShape, Pipeline
from ._sources import arrayrecord, folder, from_python, mixture, parquet, tfrecord, webdataset
from ._tools import convert, index, inspect, repair, verify

__version__ = _native.VERSION

__all__ = [
    "AspectBuckets",
    "Batch",
    "BlockShuffle",
    "Boxes",
    "Bytes",
    "DataError",
    "Dataset",
    "DeviceError",
    "Error",
    "Field",
    "FieldShape",
    "Float",
    "Geometry",
    "Image",
    "InfeedWarning",
    "Int",
    "JpegCoefficients",
    "JpegTables",
    "Keypoints",
    "Loader",
    "Mask",
    "Mix",
    "MixPartner",
    "MixWeight",
    "Pack",
    "PatchCoordinates",
    "Patches",
    "Pipeline",
    "RawImage",
    "RecordIndex",
    "RecordWriter",
    "SpecError",
    "StorageError",
    "Tensor",
    "Text",
    "TokenMask",
    "arrayrecord",
    "convert",
    "decode_example",
    "decode_image",
    "diagnose",
    "encode_example",
    "folder",
    "from_python",
    "index",
    "inspect",
    "mixture",
    "ops",
    "parquet",
    "recipes",
    "repair",
    "tfrecord",
    "verify",
    "webdataset",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("device", "jax", "keras", "ray", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
