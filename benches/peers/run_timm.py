"""timm's own loader, with RandAugment, erasing, MixUp and CutMix, reading loose files.

Its prefetcher normalises and erases on the device, which here is the CPU.
"""

import PIL.Image
import torch
from measure import BATCH, CLASSES, THREADS, arguments, files, report
from timm.data import FastCollateMixup, create_loader

workload, root = arguments()
FILES = files(root, workload)


class Photos(torch.utils.data.Dataset):
    transform = None

    def __len__(self):
        return len(FILES) * 1000

    def __getitem__(self, index):
        number = index % len(FILES)
        return self.transform(PIL.Image.open(FILES[number]).convert("RGB")), number % CLASSES


loader = create_loader(
    Photos(),
    (3, 224, 224),
    BATCH,
    is_training=True,
    auto_augment="rand-m9-mstd0.5-inc1",
    interpolation="random",
    re_prob=0.25,
    re_mode="pixel",
    collate_fn=FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=CLASSES),
    num_workers=THREADS,
    device=torch.device("cpu"),
)
report("timm", workload, (images for images, _ in loader))
