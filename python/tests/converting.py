"""Helpers for the tests of the data tools."""

import io
import tarfile

import numpy as np
import PIL.Image

import infeed


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_tar(path, files, format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=format) as tar:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5
            tar.addfile(info, io.BytesIO(data))
    return path


def read_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def records_by_id(folder):
    dataset = infeed.tfrecord(folder)
    records = (dataset[index] for index in range(len(dataset)))
    return {record["id"][0].decode(): record for record in records}


def pixels_of(data):
    return np.asarray(PIL.Image.open(io.BytesIO(data)))


def smooth(height, width):
    """An image whose pixels say where they are."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 // width, y * 255 // height, (x + y) % 128]).astype(np.uint8)
