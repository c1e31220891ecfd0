"""`infeed.folder`. What it shares with other sources is in test_sources.py."""

import io
import os
import shutil
import tarfile
import zipfile

import pytest

import infeed
from converting import write_files
from support import encode, noise, pipeline_bench

pytestmark = pytest.mark.usefixtures("empty_cache")

PHOTOS = {f"n0{n % 2}/n0{n % 2}_{n}.jpg": encode(noise(n), "JPEG") for n in range(6)}


def tar_of(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


def test_folders_archives_and_imagenets_tar_of_tars_give_the_same_records(tmp_path):
    expected = [
        {"id": [name.encode()], "image": [PHOTOS[name]], "label": [int(name[2])]}
        for name in sorted(PHOTOS)
    ]
    classes = {
        f"{it}.tar": tar_of(
            {name[4:]: data for name, data in PHOTOS.items() if name.startswith(it)}
        )
        for it in ("n00", "n01")
    }
    write_files(tmp_path, {"a.tar": tar_of(PHOTOS), "nested.tar": tar_of(classes)})
    write_files(tmp_path / "tars", classes)
    shutil.make_archive(tmp_path / "a", "gztar", write_files(tmp_path / "loose", PHOTOS))
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "loose")
    for name in "loose", "a.tar", "a.tar.gz", "a.zip", "nested.tar", "tars":
        dataset = infeed.folder(tmp_path / name)
        assert (list(dataset), dataset.classes) == (expected, ["n00", "n01"]), name
        infeed.convert(tmp_path / name, tmp_path / "out", shuffle=False, overwrite=True)
        assert list(infeed.tfrecord(tmp_path / "out")) == expected, name


def test_a_state_outlasts_a_copy_but_not_another_file(tmp_path):
    def pipeline(name):
        return infeed.Pipeline(infeed.folder(tmp_path / name), {"id": infeed.Bytes("id")}, 2)

    write_files(tmp_path / "a", PHOTOS)
    write_files(tmp_path / "b", PHOTOS)
    state = pipeline("a").state_at(1)
    assert len(list(pipeline("b").load(resume=state))) == 2
    write_files(tmp_path / "b", {"n00/n00_0.jpg": PHOTOS["n00/n00_0.jpg"] + b"\0"})
    with pytest.raises(infeed.SpecError, match="other contents"):
        pipeline("b").load(resume=state)


def test_a_large_folder_is_listed_once_and_its_changes_are_noticed(tmp_path, empty_cache):
    folder = write_files(tmp_path / "data", {f"{n % 2}/{n}.jpg": b"1" for n in range(10_000)})

    def settle():
        for path in folder, folder / "0", folder / "1":
            os.utime(path, (1e9, 1e9 + len(os.listdir(path))))

    settle()
    assert len(infeed.folder(folder)) == 10_000
    (entry,) = (empty_cache / "folders-v1").iterdir()
    written = entry.stat().st_ino
    assert (len(infeed.folder(folder)), entry.stat().st_ino) == (10_000, written)

    write_files(folder, {"1/new.jpg": b"1"})
    settle()
    assert len(infeed.folder(folder)) == 10_001
    (folder / "0" / "0.jpg").write_bytes(b"2")
    with pytest.raises(infeed.StorageError, match=r"0\.jpg.*changed since it was listed"):
        infeed.folder(folder)[0]
    assert infeed.folder(folder)[0]["image"] == [b"2"]


def test_bad_files_are_bad_records_under_their_own_names(tmp_path):
    folder = write_files(tmp_path / "data", PHOTOS | {"n00/empty.jpg": b""})
    (folder / "n01" / "gone.jpg").symlink_to("nowhere")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in PHOTOS.items():
            archive.writestr(name, data)
    data = bytearray((tmp_path / "a.zip").read_bytes())
    data[data.index(PHOTOS["n01/n01_1.jpg"]) + 800] ^= 1
    (tmp_path / "a.zip").write_bytes(data)
    for name, bad in ("data", ["n00/empty.jpg", "n01/gone.jpg"]), ("a.zip", ["n01/n01_1.jpg"]):
        fields = {"image": infeed.Image("image", shape=(24, 32, 3))}
        with pytest.raises(infeed.DataError, match=bad[0]):
            list(infeed.Pipeline(infeed.folder(tmp_path / name), fields, 2).load())
        problems = infeed.verify(tmp_path / name)["problems"]
        assert [it["message"].split(":")[0] for it in problems] == [
            str(tmp_path / name / it) for it in bad
        ]


def test_the_tools_take_a_folder(tmp_path):
    folder = write_files(tmp_path / "data", PHOTOS | {"LICENSE.txt": "free"})
    report, names = infeed.inspect(folder), {}
    assert [it["name"] for it in report["classes"]] == ["n00", "n01"]
    exec(report["pipeline"], names)
    assert names["pipeline"].dataset == infeed.folder(folder)
    assert infeed.index(folder)["features"][0]["jpegs"] == 6
    assert "folder = " in pipeline_bench(folder, "--print-spec")
    with pytest.raises(infeed.DataError, match="read its folder with `folder`"):
        len(infeed.tfrecord(folder / "n00"))


def test_real_photos_have_the_labels_that_torchvision_gives(shared_data):
    folder = shared_data / "flowers"
    dataset = infeed.folder(folder)
    assert dataset.classes == sorted(it.name for it in folder.iterdir() if it.is_dir())
    for record in dataset.take(range(0, len(dataset), 50)):
        name = record["id"][0].decode()
        assert record["image"] == [(folder / name).read_bytes()]
        assert dataset.classes[record["label"][0]] == name.split("/")[0]


def test_paths_may_start_in_the_home_folder(tmp_path, monkeypatch):
    files = {
        "photos/a.png": encode(noise(0)),
        "l.csv": "file,label\na,dog\n",
        "c.txt": "cat\ndog\n",
    }
    monkeypatch.setenv("HOME", str(write_files(tmp_path, files)))
    assert infeed.folder("~/photos", "~/l.csv", classes="~/c.txt")[0]["label"] == [1]


def test_a_row_for_another_splits_image_does_not_label_this_ones(tmp_path):
    photos = {
        "train/1.jpg": encode(noise(0), "JPEG"),
        "test/1.jpg": encode(noise(1, (9, 9)), "JPEG"),
    }
    photos["val/1.jpg"] = photos["small/1.jpg"] = photos["test/1.jpg"]
    tables = {"test.csv": "file,label\ntest/1.jpg,5\n"}
    tables["both.csv"] = tables["test.csv"] + "train/1.jpg,6\n"
    write_files(tmp_path, photos | tables)

    def labels(folder, table, **options):
        dataset = infeed.folder(tmp_path / folder, labels=tmp_path / table, **options)
        return [it["label"] for it in dataset]

    assert [labels(it, "test.csv") for it in ("test", "val", "small")] == [[[5]]] * 3
    with pytest.raises(infeed.Error, match='no file for "test/1'):
        labels("train", "test.csv")
    with pytest.warns(infeed.InfeedWarning):
        assert labels("train", "both.csv", skip_bad=True) == [[6]]
