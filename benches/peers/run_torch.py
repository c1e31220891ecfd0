"""PyTorch's DataLoader with torchvision.transforms.v2 on uint8 tensors, reading loose files."""

import torch
from measure import BATCH, THREADS, arguments, files, report
from torchvision.io import decode_image
from torchvision.transforms import v2


def view(size, scale):
    return v2.Compose(
        [
            v2.RandomResizedCrop(size, scale, interpolation=v2.InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(9)], p=0.5),
        ]
    )


VIEWS = [view(224, (0.32, 1))] * 2 + [view(96, (0.05, 0.32))] * 8
RECIPES = {
    "multicrop": lambda image: [view(image) for view in VIEWS],
    "train": v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]),
    "randaugment": v2.Compose(
        [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            v2.RandAugment(interpolation=v2.InterpolationMode.BILINEAR),
        ]
    ),
    "eval": v2.Compose([v2.Resize(256), v2.CenterCrop(224)]),
}
workload, root = arguments()
FILES = files(root, workload)


class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return len(FILES) * 1000

    def __getitem__(self, index):
        label = index % len(FILES)
        return RECIPES[workload](decode_image(FILES[label], mode="RGB")), label


loader = torch.utils.data.DataLoader(Photos(), BATCH, shuffle=True, num_workers=THREADS)
report("DataLoader", workload, (it[0] if workload == "multicrop" else it for it, _ in loader))
