"""TurboLoader's fused path over a tar file: cropped decode, no antialiasing, and always float32."""

import itertools

import turboloader
from measure import BATCH, arguments, images_of, report

workload, root = arguments()
loader = turboloader.DataLoader(
    str(root / "tars" / f"{images_of(workload)}.tar"),
    batch_size=BATCH,
    image_size=224,
    output_format="numpy",
    shuffle=True,
    drop_last=True,
    train_aug=True,
)


def batches():
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        yield from (images for images, _ in loader)


report("TurboLoader", workload, batches())
