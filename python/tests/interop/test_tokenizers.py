"""Published tokenizers against their own library, and patches against timm's."""

import huggingface_hub
import numpy as np
import pytest
import tokenizers
from timm.data.naflex_transforms import get_image_size_for_seq

import infeed
from support import encode

MODELS = ["google-bert/bert-base-uncased", "openai-community/gpt2", "google-t5/t5-small"]
TEXTS = [
    "The quick brown fox doesn't jump; it's 3.14159 km/h, or $1,000,000!",
    "Größe, façade, naïve, Ångström, İstanbul, ǅ and e\u0301",
    "Съешь ещё этих мягких французских булок",
    "ΟΔΥΣΣΕΥΣ ήταν βασιλιάς της Ιθάκης",
    "我能吞下玻璃而不伤身体。私はガラスを食べられます。나는 유리를 먹을 수 있어요",
    "أنا قادر على أكل الزجاج, אני יכול לאכול זכוכית",
    "मैं काँच खा सकता हूँ, ฉันกินกระจกได้",
    "👩\u200d👩\u200d👧 🇫🇷 ﬁ ½ \uff21\uff22\uff23 \u00a0\u200b\ufeff\x00\x7f",
    "  leading,\ttabs\r\n\n\nand trailing   ",
    "[SEP] </s> <|endoftext|> <extra_id_0> [MASK]",
    "x" * 300,
    "",
]


def shuffled_texts(count):
    rng, letters = np.random.default_rng(0), list("".join(TEXTS[:-2]))
    starts = rng.integers(len(letters), size=(count, 6))
    return ["".join("".join(letters[it : it + 9]) for it in row) for row in starts]


@pytest.fixture(params=MODELS)
def published(request):
    path = huggingface_hub.try_to_load_from_cache(request.param, "tokenizer.json")
    if not isinstance(path, str):
        pytest.skip("needs scripts/download-weights")
    return path


@pytest.mark.parametrize("length", [400, 12])
@pytest.mark.parametrize("special_tokens", [True, False])
def test_ids_equal_the_librarys(write_shard, published, length, special_tokens):
    texts, theirs = TEXTS + shuffled_texts(300), tokenizers.Tokenizer.from_file(published)
    field = infeed.Text("text", published, length, truncate=True, special_tokens=special_tokens)
    fields = {"ids": field, "mask": infeed.TokenMask("ids")}
    dataset = infeed.tfrecord(write_shard({"text": it} for it in texts))
    (batch,) = infeed.Pipeline(dataset, fields, len(texts)).load()
    theirs.enable_truncation(length)
    for text, ids, mask in zip(texts, batch["ids"], batch["mask"], strict=True):
        expected = theirs.encode(text, add_special_tokens=special_tokens).ids
        assert ids[mask].tolist() == expected, text
        assert not ids[~mask].any()


def test_grids_of_patches_equal_timms(write_shard):
    sizes = np.random.default_rng(0).integers(8, 700, (200, 2))
    shard = write_shard({"image": encode(np.zeros(size, np.uint8))} for size in sizes)
    image = infeed.Image("image", channels=1, patches=infeed.Patches(4, 196))
    fields = {"image": image, "at": infeed.PatchCoordinates("image")}
    (batch,) = infeed.Pipeline(infeed.tfrecord(shard), fields, len(sizes)).load()
    expected = [get_image_size_for_seq(size, 4, 196, eps=1e-9)[1] for size in sizes.tolist()]
    np.testing.assert_array_equal((batch["at"].max(1) + 1) * 4, expected)
