"""Writes twelve JPEGs for each of two classes: a red one and a green one."""

import sys
from pathlib import Path

from PIL import Image

for channel in 0, 1:
    folder = Path(sys.argv[1], str(channel))
    folder.mkdir(parents=True)
    for number in range(12):
        size = 300 + number, 260
        bands = [Image.effect_noise(size, 10).point(lambda level: level // 4)] * 3
        bands[channel] = Image.new("L", size, 200)
        Image.merge("RGB", bands).save(folder / f"{number}.jpg")
