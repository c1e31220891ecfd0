"""Small copies of real downloads, from their files to batches, in place and converted."""

import json
import shutil
import warnings

import numpy as np
import pytest

import infeed
from converting import pixels_of, write_files
from infeed import ops
from support import encode, noise

SHAPE = (24, 32, 3)
PHOTO = encode(noise(0), "JPEG")
CORNERS = [f"image/object/bbox/{it}" for it in ["xmin", "ymin", "xmax", "ymax"]]


@pytest.fixture
def read(tmp_path, monkeypatch):
    """`read(files, path, **layout)` gives the dataset and the notes. `convert` must agree."""
    monkeypatch.chdir(tmp_path)

    def read(files, path, **layout):
        write_files(tmp_path, files)
        report = infeed.convert(path, "out", shuffle=False, overwrite=True, **layout)
        dataset = infeed.folder(path, **layout)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert repr(list(dataset)) == repr(list(infeed.tfrecord("out")))
            assert dataset.classes == infeed.tfrecord("out").classes
        return dataset, " ".join(report["notes"] + report["skipped"])

    return read


def batch_of(dataset, **fields):
    return infeed.Pipeline(dataset, fields, len(dataset)).batch_at(0)


def suggested(source):
    names = {}
    exec(infeed.inspect(source)["pipeline"], names)
    return names["pipeline"]


def test_rxrx1(read):
    wells, endings = (
        [("HEPG2-01", 1, "B02", 513), ("HUVEC-03", 4, "O23", 7)],
        [f"_w{n}" for n in range(1, 7)],
    )
    cells = {
        (well, site): noise([sirna, site], (8, 8, 6))
        for _, _, well, sirna in wells
        for site in (1, 2)
    }
    files = {
        f"train/{experiment}/Plate{plate}/{well}_s{site}{ending}.png": encode(
            cells[well, site][..., n]
        )
        for experiment, plate, well, _ in wells
        for site in (1, 2)
        for n, ending in enumerate(endings)
    }
    rows = "".join(f"{a}_{b}_{c},{a},{b},{c},{d}\n" for a, b, c, d in wells)
    files["train.csv"] = "id_code,experiment,plate,well,sirna\n" + rows
    pattern = "{experiment}/Plate{plate}/{well}_s{site}"
    dataset, notes = read(files, "train", labels="train.csv", pattern=pattern, stack=endings)
    image = infeed.Image([f"image{it}" for it in endings], shape=(8, 8, 6))
    batch = batch_of(dataset, image=image, label=infeed.Int("label"), site=infeed.Int("site"))
    np.testing.assert_array_equal(batch["image"], list(cells.values()))
    assert (batch["label"].tolist(), batch["site"].tolist(), notes) == (
        [513, 513, 7, 7],
        [1, 2, 1, 2],
        "",
    )


def test_melanoma_with_its_metadata(read):
    rows = "".join(
        f"ISIC_{n},IP_{n // 2},{['male', 'female'][n % 2]},{['45.0', ''][n == 3]},{n % 2}\n"
        for n in range(8)
    )
    files = {f"jpeg/ISIC_{n}.jpg": PHOTO for n in range(8)}
    files["train.csv"] = "image_name,patient_id,sex,age_approx,target\n" + rows
    dataset, _ = read(files, "jpeg", labels="train.csv")
    sex, numbers = (
        infeed.Int("sex", classes=["female", "male"]),
        infeed.Float(["age_approx", "target"], default=-1),
    )
    batch = batch_of(dataset, image=infeed.Image("image", shape=SHAPE), sex=sex, numbers=numbers)
    assert (batch["sex"][2:4].tolist(), batch["numbers"][2:4].tolist()) == (
        [1, 0],
        [[45, 0], [-1, 1]],
    )
    assert len(dataset.fold(0, 4, key="id", group="patient_id", stratify="target")[1]) == 2


def test_alaska2s_pairs_and_chosen_classes(read):
    kinds = ["Cover", "JMiPOD", "UERD", "Test"]
    files = {
        f"data/{kind}/{n}.jpg": encode(noise([n, k]), "JPEG")
        for k, kind in enumerate(kinds)
        for n in range(2)
    }
    pairs, notes = read(files, "data", stack=["Cover/", "UERD/"])
    assert pairs[1] == {
        "id": [b"1.jpg"],
        "image_cover": [files["data/Cover/1.jpg"]],
        "image_uerd": [files["data/UERD/1.jpg"]],
    }
    assert "passed over 4 images in other folders" in notes
    chosen, notes = read({}, "data", pattern="{label=Cover|UERD}/{name}")
    assert (chosen.classes, chosen[3]["label"], chosen[3]["name"], notes) == (
        ["Cover", "UERD"],
        [1],
        [1],
        "",
    )
    assert read({}, "data", pattern="**")[0][0].keys() == {"id", "image"}


@pytest.mark.parametrize("order", ["F", "C"])
def test_masks_as_run_lengths(read, order):
    labels = np.zeros(SHAPE[:2], np.uint8)
    labels[:, 0], labels[3:9, 5:20], labels[20:, 25:] = 1, 1, 4

    def runs(label):
        changes = np.flatnonzero(np.diff(np.r_[0, (labels == label).ravel(order), 0])) + 1
        return " ".join(f"{a} {b - a}" for a, b in changes.reshape(-1, 2))

    table = f"ImageId,ClassId,EncodedPixels\na.jpg,1,{runs(1)}\nb.jpg,2,\na.jpg,4,{runs(4)}\n"
    files = {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO, "train.csv": table}
    types = {"EncodedPixels": "rle_by_row"} if order == "C" else None
    dataset, _ = read(files, "images", labels="train.csv", masks="EncodedPixels", types=types)
    batch = batch_of(
        dataset, image=infeed.Image("image", shape=SHAPE), mask=infeed.Mask("mask", "image")
    )
    np.testing.assert_array_equal(batch["mask"], [labels, 0 * labels])
    assert suggested("out").fields["mask"].follows == "image"
    with pytest.raises(infeed.DataError, match=r"a\.jpg: the run 760 10 lies outside"):
        read({"train.csv": "id,rle\na,760 10\nb,\n"}, "images", labels="train.csv", masks="rle")


@pytest.mark.parametrize(
    ("name", "path", "masks"),
    [
        ("masks/x/{}.png", "data/images", "data/masks"),
        ("masks/x/{}_mask.gif", "data", "masks"),
        ("images/x/{}_seg.png", "data/images", "_seg"),
    ],
)
def test_masks_as_files(read, name, path, masks):
    labels = {key: noise(n, SHAPE[:2]) % 3 for n, key in enumerate(["a_1", "b_1"])}
    files = {f"data/{name.format(key)}": encode(it) for key, it in labels.items()}
    files |= {f"data/images/x/{key}.jpg": PHOTO for key in labels}
    dataset, notes = read(files, path, masks=masks)
    assert ([it.keys() for it in dataset], notes) == ([{"id", "image", "mask"}] * 2, "")
    np.testing.assert_array_equal(pixels_of(dataset[1]["mask"][0]), labels["b_1"])
    with pytest.raises(infeed.DataError, match=r"c\.jpg: no mask has its name"):
        read({"data/images/x/c.jpg": PHOTO}, path, masks=masks)
    with pytest.raises(infeed.DataError, match=r"c\.jpg: the image is .*, but its mask is"):
        read({f"data/{name.format('c')}": encode(noise(0, (12, 16)))}, path, masks=masks)


def test_a_black_and_white_mask_is_never_ignored_silently(read):
    flags = noise(0, SHAPE[:2]) > 127
    dataset, _ = read(
        {"images/a.jpg": PHOTO, "masks/a.png": encode(flags * np.uint8(255))},
        "images",
        masks="masks",
    )
    image = infeed.Image("image", [ops.Pad(1), ops.CenterCrop((26, 34))])
    with pytest.warns(infeed.InfeedWarning, match="threshold=128"):
        batch_of(dataset, image=image, mask=infeed.Mask("mask", "image"))
    batch = batch_of(dataset, image=image, mask=infeed.Mask("mask", "image", threshold=128))
    np.testing.assert_array_equal(
        batch["mask"][0], np.pad(flags.astype(int), 1, constant_values=255)
    )
    assert suggested("out").fields["mask"].threshold == 128


def test_yolo(read):
    files = {f"set/images/train/{name}.jpg": PHOTO for name in "abc"}
    files["set/data.yaml"] = "path: .\nnames:\n  0: cat\n  1: 'hot dog'\n"
    files["set/labels/train/a.txt"] = (
        "1 0.5 0.5 0.5 0.25\r\n0 0.25 0.25 0.75 0.25 0.75 0.75 0.25 0.75\r\n"
    )
    files["set/labels/train/b.txt"] = ""
    dataset, notes = read(
        files, "set/images/train", labels="set/labels/train", masks="segmentation"
    )
    assert (dataset.classes, "no file for 1 image" in notes) == (["cat", "hot dog"], True)
    with pytest.warns(infeed.InfeedWarning):
        batch = batch_of(
            dataset,
            image=infeed.Image("image", shape=SHAPE),
            boxes=infeed.Boxes(CORNERS, "image", 2),
            label=infeed.Int("image/object/class/label", follows="boxes"),
            mask=infeed.Mask("mask", "image"),
        )
    assert batch["boxes"][0].tolist() == [[8, 9, 24, 15], [8, 6, 24, 18]]
    assert batch["label"].tolist() == [[1, 0], [-1, -1], [-1, -1]]
    assert batch["mask"][0].sum() == batch["mask"][0, 6:18, 8:24].size
    for line, cause in [
        ("2 .5 .5 .1 .1", "2 is not the number"),
        ("0 10 10 5 5", "fractions"),
        ("0 .5 .5 .1", "no box"),
    ]:
        with pytest.raises(infeed.DataError, match=rf"b\.txt, line 1: .*{cause}"):
            read({"set/labels/train/b.txt": line}, "set/images/train", labels="set/labels/train")


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["dry", "dry wet", ""], " "), (["['dry']", "\"['dry', 'wet']\"", "[]"], ",")],
)
def test_several_labels_in_a_cell(read, cells, separator):
    files = {f"images/{n}.jpg": PHOTO for n in range(3)}
    files["t.csv"] = "image,tags\n" + "".join(f"{n}.jpg,{cell}\n" for n, cell in enumerate(cells))
    dataset, _ = read(files, "images", labels="t.csv", label_separator=separator)
    assert batch_of(dataset, y=infeed.Int("label", multi_hot=len(dataset.classes)))[
        "y"
    ].tolist() == [[1, 0], [1, 1], [0, 0]]
    assert suggested("out").fields["label"].multi_hot == 2
    assert (
        "--label-separator"
        in read({"t.csv": "image,tags\n0,a\n1,a b\n2,b\n"}, "images", labels="t.csv")[1]
    )


def test_a_row_for_each_box_or_caption(read):
    files = {f"images/{name}.jpg": PHOTO for name in "abc"}
    files["t.csv"] = (
        "file,width,height,class,x,y,w,h,score\na,32,24,u,1,2,3,4,\nb,32,24,,,,,,\na,32,24,v,5,6,7,8,0.5\nc,32,24,v,1,1,2,2,1\n"
    )
    dataset, _ = read(files, "images", labels="t.csv")
    assert [(it["x"], it["label"], it["width"]) for it in dataset] == [
        ([1, 5], [0, 1], [32]),
        ([], [], [32]),
        ([1], [1], [32]),
    ]
    np.testing.assert_array_equal(dataset[0]["score"], [np.nan, 0.5])
    fields = suggested("out").fields
    assert (fields["boxes"].format, fields["boxes"].normalized, fields["label"].follows) == (
        "xywh",
        False,
        "boxes",
    )

    files = {"t.csv": "file,caption,n\na,one,1\na,two,1\nb,x,2\nc,y,3\n"}
    with pytest.raises(infeed.DataError, match="--several-rows"):
        read(files, "images", labels="t.csv")
    assert read(files, "images", labels="t.csv", several_rows=True)[0][0]["caption"] == [
        b"one",
        b"two",
    ]


def test_nothing_vanishes_without_a_word(read, tmp_path):
    files = {"data/a/0.jpg": PHOTO, "data/c/1.jpg": PHOTO}
    (tmp_path / "data" / "b").mkdir(parents=True)
    assert 'no image is in "b"' in read(files, "data")[1]
    assert read({}, "data", classes=["a", "b", "c"])[0][1]["label"] == [2]

    rows = [
        {
            "file": "0.jpg",
            "t": [0.25, float("nan"), 1],
            "o": [{"a": 1}, {"a": 2, "b": "x"}],
            "lat": 48.1234567,
        }
    ]
    dataset, notes = read({"t.jsonl": json.dumps(rows)}, "data/a", labels="t.jsonl")
    assert "loses digits" in notes
    assert repr([dataset[0][name] for name in ("t", "o/b")]) == "[[0.25, nan, 1.0], [b'', b'x']]"


def test_one_odd_coco_entry_costs_only_itself(read):
    sizes = [(32, 24), (None, None), (32, 24), (32, 24), (24, 32)]
    images = [
        {"id": id, "file_name": f"{n}.jpg", "width": w, "height": h}
        for n, (id, (w, h)) in enumerate(zip([0, 1, 2, 2, 4], sizes, strict=True))
    ]
    boxes = [[8, 6, 8, 6], [], [9, 9, -2, 1], "?"]
    annotations = [{"image_id": 0, "category_id": 1, "bbox": it} for it in boxes]
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "x"}]}
    files = {f"images/{n}.jpg": PHOTO for n in range(4)} | {"coco.json": json.dumps(coco)}
    dataset, notes = read(files, "images", labels="coco.json", skip_bad=True)
    assert [it[CORNERS[0]] for it in dataset] == [[0.25], []]
    assert all(it in notes for it in ["has 0 numbers", "negative", "annotation 3", "the id 2 too"])
    with pytest.raises(
        infeed.DataError, match=r"4\.jpg: the image is .*, but its annotations are for"
    ):
        read({"images/4.jpg": PHOTO}, "images", labels="coco.json", skip_bad=True)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("gbk", ["狗和猫的照片", "金鱼"]), ("shift_jis", ["いぬのしゃしん", "ねこ"])],
)
def test_other_encodings_are_read_and_named(read, encoding, names):
    files = {f"images/{n}.jpg": PHOTO for n in range(4)}
    files["t.csv"] = ("file,label\n" + "".join(f"{n},{names[n % 2]}\n" for n in range(4))).encode(
        encoding
    )
    dataset, notes = read(files, "images", labels="t.csv")
    assert dataset.classes == sorted(names) and encoding in notes.lower()
    assert read({}, "images", labels="t.csv", encoding=encoding)[1] == ""


def test_verify_finds_what_would_not_load(write_shard):
    good = {
        "image": PHOTO,
        "mask": encode(noise(0, SHAPE[:2]) % 2),
        **dict(zip(CORNERS, [0.1, 0.1, 0.5, 0.5], strict=True)),
    }
    records = [good, good | {CORNERS[2]: 0.0}, good | {"mask": encode(noise(0, (5, 5)) % 2)}]
    assert [it["record"] for it in infeed.verify(write_shard(records))["problems"]] == [1, 2]


@pytest.mark.parametrize(
    ("table", "value", "note"),
    [
        ("id,fold,rle\na,4,1 5\n", 1, "drawn as 1"),
        ("id,ClassId,rle,note\na,3,1 5,x\n", 3, ""),
        ("id,class,rle\na,0,1 5\n", 1, "plus 1"),
    ],
)
def test_runs_are_drawn_as_their_class_and_no_other_column(read, table, value, note):
    files = {"images/a.jpg": PHOTO, "t.csv": table}
    dataset, notes = read(files, "images", labels="t.csv", masks="rle")
    assert note in notes
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert pixels_of(dataset[0]["mask"][0]).max() == value


def test_a_row_with_only_a_name_is_an_image_with_no_objects(read):
    table = "file,class,x,y,width,height\na,cat,1,2,3,4\nb,,,,,\n"
    files = {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO, "t.csv": table}
    _, notes = read(files, "images", labels="t.csv")
    assert [list(it["label"]) for it in infeed.tfrecord("out")] == [[0], []]
    assert "taken for a box" in notes


def test_masks_that_are_taken_for_images_are_pointed_out(read):
    _, notes = read({"set/images/a.jpg": PHOTO, "set/masks/a.jpg": PHOTO}, "set")
    assert "--masks" in notes


def test_a_yolo_description_is_found_in_a_zip_and_never_passed_over(read, tmp_path):
    files = {"set/train/images/a.jpg": PHOTO, "set/data.yaml": "names:\n  '0': cat\n"}
    files["set/train/labels/a.txt"] = "0 .5 .5 .2 .2 .4 .4 2 .6 .6 2"
    files["set/data.yaml"] += "kpt_shape: [2, 3]\n"
    shutil.make_archive("all", "zip", write_files(tmp_path, files) / "set")
    dataset, _ = read({}, "all.zip/train/images", labels="all.zip/train/labels")
    assert dataset.classes == ["cat"]
    points = suggested("out").batch_at(0)["keypoints"]
    assert (points.shape, points[..., 2].tolist()) == ((1, 1, 2, 3), [[[2, 2]]])
    for text, cause in (
        ("names:\n  1: cat\n", "no name for class 0"),
        ("names: [a", "no valid YAML"),
    ):
        with pytest.raises(infeed.DataError, match=rf"data\.yaml: .*{cause}"):
            read({"set/data.yaml": text}, "set/train/images", labels="set/train/labels")


def test_row_numbers_are_not_taken_for_numbered_files(read):
    files = {f"images/{n}.jpg": PHOTO for n in (1, 2, 3)}
    rows = "1,3{0},30\n2,1{0},10\n3,2{0},20\n"
    for header in "id,img_name,label\n", "index,photo,label\n":
        files["t.csv"] = header + rows.format(".jpg")
        dataset, _ = read(files, "images", labels="t.csv")
        assert {it["path"][0]: it["label"][0] for it in dataset} == {
            f"{n}.jpg".encode(): 10 * n for n in (1, 2, 3)
        }
    _, notes = read({"t.csv": "id,photo,label\n" + rows.format("")}, "images", labels="t.csv")
    assert '"photo" names some too; --id-column' in notes


@pytest.mark.parametrize("id_column", [None, "filename"])
@pytest.mark.parametrize("extension", ["", ".jpg"])
def test_rows_that_agree_with_a_pattern_still_go_to_the_files_they_name(read, id_column, extension):
    places = [("train", "a"), ("train", "b"), ("val", "a")]
    files = {f"images/{split}/{name}.jpg": PHOTO for split, name in places}
    files["t.csv"] = "filename,split,xmin,ymin,xmax,ymax\n" + "".join(
        f"{name}{extension},{split},{n},2,9,9\n" for n, (split, name) in enumerate(places)
    )
    dataset, _ = read(files, "images", labels="t.csv", pattern="{split}/*", id_column=id_column)
    assert [it["xmin"] for it in dataset] == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("path", "pattern", "folders"),
    [("images/val", None, ["train", "val"]), ("images", "{site=b}/*", ["a", "b"])],
)
def test_no_image_gets_the_mask_or_boxes_of_one_that_is_left_out(read, path, pattern, folders):
    files = {f"images/{it}/{n}.jpg": PHOTO for it in folders for n in (0, 1)}
    for value, folder in enumerate(folders):
        mask = encode(np.full(SHAPE[:2], value, np.uint8))
        files |= {f"masks/{folder}/{n}.png": mask for n in (0, 1)}
        files[f"labels/{folder}/{value}.txt"] = f"{value} .5 .5 .2 .2"
    dataset, notes = read(files, path, masks="masks", pattern=pattern)
    assert ([pixels_of(it["mask"][0]).max() for it in dataset], notes) == ([1, 1], "")
    dataset, _ = read({}, path, labels="labels", pattern=pattern)
    assert [it["image/object/class/label"] for it in dataset] == [[], [1]]


def test_masks_are_told_apart_by_the_order_of_their_folders_and_serve_stacks(read):
    folders = ["1/1", "1/2", "2/1"]
    files = {f"images/{it}/0_w{n}.png": PHOTO for it in folders for n in (1, 2)}
    for value, folder in enumerate(folders):
        files[f"masks/{folder}/0.png"] = encode(np.full(SHAPE[:2], value, np.uint8))
    dataset, _ = read(files, "images", masks="masks", pattern="**", stack=["_w1", "_w2"])
    assert [pixels_of(it["mask"][0]).max() for it in dataset] == [0, 1, 2]


def test_the_right_yolo_description_is_found_among_others(read):
    files = {
        "set/images/train/a.jpg": PHOTO,
        "set/labels/train/a.txt": "0 .5 .5 .5 .5 .4 .4 .6 .6",
        "set/app.yaml": "namespace: x",
        "set/data.yaml": "kpt_shape: [2, 2]\nnames: [card]",
    }
    for more, note in [
        ({}, ""),
        ({"set/labels/train/classes.txt": "card"}, ""),
        ({"set/coco.yaml": "names: [person]"}, "coco.yaml has others"),
    ]:
        dataset, notes = read(files | more, "set/images/train", labels="set/labels/train")
        assert (dataset.classes, dataset[0][CORNERS[0]]) == (["card"], [0.25])
        assert note in notes and bool(note) == bool(notes)


def test_what_boxes_and_drawn_masks_cannot_hold_is_pointed_out(read):
    files = {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO}
    files["t.csv"] = "patientId,x,y,w,h,Target\na,,,,,0\nb,2,2,5,5,1\nb,8,8,5,5,1\n"
    _, notes = read(files, "images", labels="t.csv")
    assert 'line 2, and perhaps others: the row has no object, so its "target" is left out' in notes
    files = {"labels/a.txt": "0 .5 .5 .4 .4\n254 0 0 .2 0 .2 .2"}
    _, notes = read(files, "images", labels="labels", masks="segmentation")
    assert "no shape for 1 object" in notes and "class 254 is drawn as 255" in notes


@pytest.mark.parametrize(
    ("pattern", "table", "labels"),
    [
        ("{split}/*", "id,img_name,split,label\n1,2.jpg,a,7\n2,1.jpg,a,8\n3,3.jpg,b,9", [8, 7, 9]),
        ("{split}/*", "id,split,label\n1,a,7\n2,a,8\n3,b,9", [7, 8, 9]),
        ("{patient}/*", "id,patient,label\n1,a,7\n2,b,9", [7, 7, 9]),
        (None, "image_id,twin,label\na/1,2.jpg,7\na/2,3.jpg,8\nb/3,1.jpg,9", [7, 8, 9]),
    ],
)
def test_the_column_of_files_is_found_among_others_that_match(read, pattern, table, labels):
    files = {f"images/{name}.jpg": PHOTO for name in ("a/1", "a/2", "b/3")} | {"t.csv": table}
    dataset, _ = read(files, "images", labels="t.csv", pattern=pattern)
    assert [it["label"][0] for it in sorted(dataset, key=lambda it: it["path"])] == labels


@pytest.mark.parametrize(
    ("images", "path", "pattern", "labels"),
    [
        (["train/0", "valid/0"], "", None, [[0], [1]]),
        (["train/0", "valid/0"], "/valid", None, [[1]]),
        (["rgb/train/0", "rgb/val/0", "depth/train/0", "depth/val/0"], "", "rgb/**", [[0], [1]]),
    ],
)
def test_labels_go_to_their_split_however_it_is_spelt(read, images, path, pattern, labels):
    files = {f"test/images/{name}.jpg": PHOTO for name in images}
    files |= {
        f"test/labels/{it}/0.txt": f"{n} .5 .5 .2 .2" for n, it in enumerate(["train", "val"])
    }
    dataset, _ = read(files, f"test/images{path}", labels="test/labels", pattern=pattern)
    assert [it["image/object/class/label"] for it in dataset] == labels


def test_labels_of_another_split_alone_are_refused(read):
    files = {"images/val/0.jpg": PHOTO, "labels/train/0.txt": "0 .5 .5 .2 .2"}
    with pytest.raises(infeed.DataError, match="only an image of another split has its name"):
        read(files, "images/val", labels="labels")


def test_a_missing_file_does_not_let_row_numbers_name_the_others(read):
    files = {f"images/{n}.jpg": PHOTO for n in range(6)}
    files["t.csv"] = "idx,filename,label\n0,5.jpg,5\n1,4.jpg,4\n2,9.jpg,9\n3,0.jpg,0\n"
    dataset, _ = read(files, "images", labels="t.csv", skip_bad=True)
    assert {it["id"][0]: it["label"][0] for it in dataset} == {b"5": 5, b"4": 4, b"0": 0}


def test_only_near_folders_tell_the_split_and_what_they_exclude_is_named(read):
    files = {f"{it}/{name}.jpg": PHOTO for it in ("dev/project/images", "train") for name in "ab"}
    files |= {"labels/train/a.txt": "0 .5 .5 .2 .2", "labels/val/b.txt": "1 .5 .5 .2 .2"}
    dataset, notes = read(files, "dev/project/images", labels="labels")
    assert ([it["image/object/class/label"] for it in dataset], notes) == ([[0], [1]], "")
    assert "labels/val/b.txt is of another split" in read({}, "train", labels="labels")[1]
