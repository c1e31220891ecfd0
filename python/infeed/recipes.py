"""The input pipelines of published training recipes, for any dataset.

Each function returns an ordinary `Pipeline`, which shuffles if `train` is true. `image`, `label`
and `text` name the dataset's features. Further keywords, such as `epochs`, go to the pipeline.
To change more than that, copy the function: it is a few lines.

All of them shuffle the whole dataset, and draw from infeed's own random numbers. Where a recipe
mixes, each sample's partner is its neighbour in the batch, which the shuffle makes a random one.
Each docstring names what else departs from the original.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from . import ops
from ._batching import AspectBuckets, Pack
from ._dataset import Dataset, as_list
from ._fields import (
    Boxes,
    Field,
    Geometry,
    Image,
    Int,
    Mask,
    Mix,
    PatchCoordinates,
    Patches,
    Text,
    TokenMask,
)
from ._pipeline import Pipeline
from ._spec import Path, plain

_MEAN = (0.485, 0.456, 0.406)
_NORMALIZE = ops.Normalize(_MEAN, (0.229, 0.224, 0.225))
_FLIP = ops.RandomHorizontalFlip()
_CAPTION: dict[str, Any] = {"truncate": True, "random_choice": True}


def big_vision_vit(
    dataset: Dataset,
    batch_size: int,
    *,
    classes: int,
    train: bool = True,
    size: int = 224,
    image: str = "image",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """big_vision's `vit_s16_i1k`: images from -1 to 1, and one-hot labels.

    MixUp is done here, so leave it out of the step. Resizes round where the original truncates,
    and the evaluation's crop may lie one pixel from the original's.
    """
    steps: list[ops.Op] = [ops.Resize(size * 256 // 224, "area"), ops.CenterCrop(size)]
    if train:
        steps = [ops.InceptionCrop(size), _FLIP, ops.BigVisionRandAugment(2, 10)]
        settings.setdefault("mix", Mix(mixup_alpha=0.2, per_batch=True))
    fields = {
        "image": Image(image, [*steps, ops.Normalize(0.5, 0.5)]),
        "label": Int(label, one_hot=classes),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def flax_imagenet(
    dataset: Dataset,
    batch_size: int,
    *,
    train: bool = True,
    size: int = 224,
    image: str = "image",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """Flax's ImageNet example: normalised images, and integer labels.

    The bicubic resize is rounded and clipped to bytes, where the original keeps floats. The
    evaluation pads its last batch, where the original drops it.
    """
    middle = size / (size + 32)
    steps: list[ops.Op] = [ops.CenterResizedCrop(size, middle, "bicubic", antialias=False)]
    if train:
        crop = ops.InceptionCrop(
            size,
            scale=(0.08, 1),
            ratio=(3 / 4, 4 / 3),
            interpolation="bicubic",
            min_object_covered=0.1,
            max_attempts=10,
            fallback_fraction=middle,
        )
        steps = [crop, _FLIP]
    fields = {"image": Image(image, [*steps, _NORMALIZE]), "label": Int(label)}
    return _pipeline(dataset, fields, batch_size, train, settings)


def timm(
    dataset: Dataset,
    batch_size: int,
    *,
    classes: int,
    train: bool = True,
    strong: bool = False,
    interpolation: str | None = None,
    size: int = 224,
    image: str = "image",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """The recipe of timm's `train.py`: normalised NCHW images, and one-hot labels.

    `strong` stands for `--aa rand-m9-mstd0.5-inc1 --reprob 0.25 --mixup 0.8 --cutmix 1`. Without an
    `interpolation`, training draws bilinear or bicubic, and evaluation is bicubic.

    Training labels are smoothed by 0.1 here, so leave that out of the loss. Erasing comes before
    the mix, as with `--no-prefetcher`. `repeats=3` stands for `--aug-repeats 3`, but makes an epoch
    three times as long, where timm cuts it short: divide `epochs` by 3.
    """
    resize = ops.Resize(int(size / 0.875), interpolation or "bicubic")
    steps: list[ops.Op] = [resize, ops.CenterCrop(size), _NORMALIZE]
    if train:
        filters = [interpolation] if interpolation else ["bilinear", "bicubic"]
        crop = ops.RandomChoice([ops.RandomResizedCrop(size, interpolation=it) for it in filters])
        steps = [crop, _FLIP, ops.ColorJitter(0.4, 0.4, 0.4), _NORMALIZE]
        if strong:
            fill = [round(255 * mean) for mean in _MEAN]
            policy = ops.TimmRandAugment(interpolation=interpolation, fill=fill)
            erase = ops.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random")
            steps = [crop, _FLIP, policy, _NORMALIZE, erase]
            settings.setdefault("mix", Mix(mixup_alpha=0.8, cutmix_alpha=1, per_batch=True))
    fields = {
        "image": Image(image, steps, layout="NCHW"),
        "label": Int(label, one_hot=classes, smoothing=0.1 if train else 0.0),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def torchvision_classification(
    dataset: Dataset,
    batch_size: int,
    *,
    classes: int,
    train: bool = True,
    v2: bool = False,
    image: str = "image",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """The classification reference of torchvision: normalised NCHW images, and one-hot labels.

    `v2` is the recipe of ResNet-50's `IMAGENET1K_V2` weights. Its labels are smoothed here, so
    leave that out of the loss. Its four repeats make an epoch four times as long, where the
    original cuts it short: 150 epochs here are its 600.
    """
    steps: list[ops.Op] = [ops.Resize(232 if v2 else 256), ops.CenterCrop(224), _NORMALIZE]
    if train and v2:
        policy, erase = ops.TrivialAugmentWide(), ops.RandomErasing(0.1)
        steps = [ops.RandomResizedCrop(176), _FLIP, policy, _NORMALIZE, erase]
        settings.setdefault("mix", Mix(mixup_alpha=0.2, cutmix_alpha=1, per_batch=True))
        settings.setdefault("repeats", 4)
    elif train:
        steps = [ops.RandomResizedCrop(224), _FLIP, _NORMALIZE]
    fields = {
        "image": Image(image, steps, layout="NCHW"),
        "label": Int(label, one_hot=classes, smoothing=0.1 if train and v2 else 0.0),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def torchvision_segmentation(
    dataset: Dataset,
    batch_size: int,
    *,
    train: bool = True,
    base_size: int = 520,
    crop_size: int = 480,
    image: str = "image",
    mask: str = "mask",
    **settings: Any,
) -> Pipeline:
    """The segmentation reference of torchvision: normalised NCHW images, and `int64` masks.

    Padding is 255 in the mask. The evaluation squashes images to a square, as the original does
    with `--use-v2`; without that flag it keeps each one's ratio.
    """
    steps: list[ops.Op] = [ops.Resize((base_size, base_size))]
    if train:
        resize = ops.RandomResize(base_size // 2, 2 * base_size)
        steps = [resize, _FLIP, ops.PadIfSmaller(crop_size), ops.RandomCrop(crop_size)]
    fields = {
        "image": Image(image, [*steps, _NORMALIZE], layout="NCHW"),
        "mask": Mask(mask, "image", dtype="int64"),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def mae(
    dataset: Dataset, batch_size: int, *, size: int = 224, image: str = "image", **settings: Any
) -> Pipeline:
    """MAE's pretraining: normalised NCHW images. The model masks the patches, as in the original.

    Its fine-tuning is `timm(..., strong=True, interpolation="bicubic")`.
    """
    crop = ops.RandomResizedCrop(size, scale=(0.2, 1), interpolation="bicubic")
    fields = {"image": Image(image, [crop, _FLIP, _NORMALIZE], layout="NCHW")}
    return _pipeline(dataset, fields, batch_size, True, settings)


def dinov2(
    dataset: Dataset,
    batch_size: int,
    *,
    global_size: int = 224,
    local_size: int = 96,
    local_views: int = 8,
    image: str = "image",
    **settings: Any,
) -> Pipeline:
    """DINOv2's crops, from one decode: `global` and `local`, each (batch, views, 3, size, size).

    The two global views are blurred with probability 0 and 0.9, which is what the original does
    although it writes 1 and 0.1. The original puts the views' axis first. Its masks of patches do
    not depend on the data, and are left to `map_batches` or the step.
    """

    def views(count: int, size: int, scale: Sequence[float], last: ops.Op) -> Image:
        crop = ops.RandomResizedCrop(size, scale, interpolation="bicubic")
        jitter = ops.RandomApply([ops.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
        steps = [crop, _FLIP, jitter, ops.RandomGrayscale(0.2), last, _NORMALIZE]
        return Image(image, steps, layout="NCHW", views=count)

    blur = [ops.GaussianBlur(9)]
    second = ops.Compose([ops.RandomApply(blur, p=0.9), ops.RandomSolarize(128, p=0.2)])
    fields = {
        "global": views(2, global_size, (0.32, 1), ops.PerView([ops.Compose([]), second])),
        "local": views(local_views, local_size, (0.05, 0.32), ops.RandomApply(blur, p=0.5)),
    }
    return _pipeline(dataset, fields, batch_size, True, settings)


def yolo(
    dataset: Dataset,
    batch_size: int,
    *,
    boxes: str | Sequence[str],
    format: str,
    normalized: bool = True,
    count: int = 300,
    truncate: bool = False,
    train: bool = True,
    mosaic: float = 1.0,
    mixup: float = 0.0,
    size: int = 640,
    image: str = "image",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """Ultralytics' YOLO detection: `uint8` NCHW images, with `count` rows of `boxes` and `label`.

    `boxes`, `format`, `normalized` and `truncate` are as for `Boxes`. `count` must cover the boxes
    of four images, or of eight with MixUp. `mosaic` and `mixup` are probabilities.
    To end without mosaics, resume a pipeline that has `mosaic=0`. Photos are turned upright, as
    OpenCV does, unless a record's `image/exif_orientation` says that its boxes are not.

    Boxes come out as corners in pixels. A mosaic's partners come from the whole dataset, and not
    from a buffer of recent images. Shifts are whole pixels, and a resized side may be one pixel
    shorter. The rare blurs and CLAHE that the original adds if Albumentations is installed are left
    out. A box is dropped if less than a tenth of the stored box is left, where the original first
    clips it to the mosaic. The evaluation letterboxes every image to a square.
    """
    steps: list[ops.Op] = [ops.Letterbox(size, fill=114, antialias=False)]
    limits: dict[str, Any] = {"truncate": truncate}
    if train:
        steps = [
            ops.ScaleJitter(size, (1, 1), antialias=False),
            ops.Mosaic(2 * size, p=mosaic),
            ops.RandomAffine(0, translate=(0.05, 0.05), scale=(0.5, 1.5), fill=114),
            ops.CenterCrop(size),
            *([ops.MixUp(32, p=mixup)] if mixup else []),
            _FLIP,
            ops.RandomHSV(0.015, 0.7, 0.4),
        ]
        limits |= {"min_visible": 0.1, "min_size": 2, "max_ratio": 100}
    fields = {
        "image": Image(image, steps, layout="NCHW", exif_orientation=True),
        "boxes": Boxes(boxes, "image", count, format=format, normalized=normalized, **limits),
        "label": Int(label, follows="boxes"),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def siglip(
    dataset: Dataset,
    batch_size: int,
    *,
    tokenizer: Path,
    train: bool = True,
    size: int = 224,
    length: int = 16,
    image: str = "image",
    text: str = "caption",
    **settings: Any,
) -> Pipeline:
    """big_vision's `siglip_lit_coco`: images from -1 to 1, and the `tokens` of a random caption.

    A long caption keeps its end token. The original's BERT tokens have none.
    """
    steps: list[ops.Op] = [ops.Resize((size, size), antialias=False)]
    if train:
        steps += [_FLIP, ops.BigVisionRandAugment(2, 10)]
    fields = {
        "image": Image(image, [*steps, ops.Normalize(0.5, 0.5)]),
        "tokens": Text(text, tokenizer, length, **_CAPTION, lowercase=True),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def open_clip(
    dataset: Dataset,
    batch_size: int,
    *,
    tokenizer: Path,
    train: bool = True,
    size: int = 224,
    length: int = 77,
    image: str = "image",
    text: str = "txt",
    **settings: Any,
) -> Pipeline:
    """OpenCLIP's training: normalised NCHW images, and `tokens` that are padded with 0.

    Captions are not mended with ftfy, and their HTML entities are left as they are.
    """
    steps: list[ops.Op] = [ops.Resize(size, "bicubic"), ops.CenterCrop(size)]
    if train:
        steps = [ops.RandomResizedCrop(size, (0.9, 1), interpolation="bicubic")]
    mean, deviation = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    fields = {
        "image": Image(image, [*steps, ops.Normalize(mean, deviation)], layout="NCHW"),
        "tokens": Text(text, tokenizer, length, **_CAPTION, lowercase=True, pad=0),
    }
    return _pipeline(dataset, fields, batch_size, train, settings)


def maxtext(
    dataset: Dataset,
    batch_size: int,
    *,
    tokenizer: Path | None = None,
    train: bool = True,
    length: int = 2048,
    start: str | None = None,
    end: str | None = None,
    text: str = "text",
    **settings: Any,
) -> Pipeline:
    """MaxText's text pipeline: packed `inputs` with their `targets`, `segments` and `positions`.

    Without a `tokenizer`, `text` names stored tokens. `start` and `end` are as for `Text`. Rows are
    filled by best fit, and a record's last token has the target -1. Use `targets >= 0` where the
    original has `targets_segmentation`.
    """
    inputs: Field = Int(text, shape=length, dtype="int32", truncate=True)
    if tokenizer is not None:
        inputs = Text(text, tokenizer, length, truncate=True, start=start, end=end)
    settings.setdefault("pack", Pack("inputs", targets=True))
    return _pipeline(dataset, {"inputs": inputs}, batch_size, train, settings)


def sdxl(
    dataset: Dataset,
    batch_size: int,
    *,
    tokenizers: Path | Sequence[Path],
    train: bool = True,
    size: int = 1024,
    image: str = "image",
    text: str = "caption",
    **settings: Any,
) -> Pipeline:
    """SDXL's fine-tuning with buckets: NCHW images from -1 to 1, their `geometry`, and tokens.

    `tokens` comes from the first of the `tokenizers`, and `tokens_2` from a second, which pads with
    0. The buckets have sides from half of `size` to twice that, in steps of a sixteenth, and each
    is as large as the area of a square of `size` allows. Ratios are compared by their quotient,
    where kohya takes their difference, and every resize is Lanczos'.
    """
    step = max(size // 16, 1)
    sides = range(8 * step, 32 * step + 1, step)
    pairs = {(side, size * size // side // step * step) for side in sides}
    largest_of_ratio = {
        height / width: (height, width)
        for height, width in sorted(pairs | {pair[::-1] for pair in pairs})
    }
    sizes = [it for _, it in sorted(largest_of_ratio.items())]
    buckets = AspectBuckets("image", sizes, interpolation="lanczos", random_crop=train)
    settings.setdefault("aspect_buckets", buckets)
    fields: dict[str, Field] = {
        "image": Image(image, [ops.Normalize(0.5, 0.5)], layout="NCHW", exif_orientation=True),
        "geometry": Geometry("image"),
    }
    for number, tokenizer in enumerate(as_list(plain(tokenizers, "tokenizers")), 1):
        name, pad = ("tokens", None) if number == 1 else (f"tokens_{number}", 0)
        fields[name] = Text(text, tokenizer, 77, truncate=True, pad=pad)
    return _pipeline(dataset, fields, batch_size, train, settings)


def naflex(
    dataset: Dataset,
    batch_size: int,
    *,
    tokenizer: Path | None = None,
    train: bool = True,
    patch_size: int = 16,
    patches: int = 256,
    length: int = 64,
    image: str = "image",
    text: str = "caption",
    label: str = "label",
    **settings: Any,
) -> Pipeline:
    """big_vision's NaFlex: `patches` from -1 to 1 at each image's own ratio, `coordinates`, `mask`.

    With a `tokenizer` it also gives the `tokens` of a caption, as SigLIP 2 takes them, and without
    one a `label`. The resize is rounded to bytes.
    """
    fields: dict[str, Field] = {
        "patches": Image(image, [ops.Normalize(0.5, 0.5)], patches=Patches(patch_size, patches)),
        "coordinates": PatchCoordinates("patches"),
        "mask": TokenMask("patches"),
    }
    if tokenizer is None:
        fields["label"] = Int(label)
    else:
        fields["tokens"] = Text(text, tokenizer, length, **_CAPTION, lowercase=True)
    return _pipeline(dataset, fields, batch_size, train, settings)


def _pipeline(
    dataset: Dataset,
    fields: Mapping[str, Field],
    batch_size: int,
    train: bool,
    settings: dict[str, Any],
) -> Pipeline:
    settings.setdefault("shuffle", train)
    return Pipeline(dataset, fields, batch_size, **settings)
