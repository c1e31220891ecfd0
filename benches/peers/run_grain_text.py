"""Grain's first-fit packer with MaxText's 30 bins, in worker processes, reading ArrayRecord."""

import functools
import os

import grain
import numpy as np
from absl import flags
from measure import BATCH, THREADS, arguments, documents, report
from tokenizers import Tokenizer

ROW = 1024

os.environ["TOKENIZERS_PARALLELISM"] = "false"
workload, root = arguments()


@functools.cache
def tokenizer():
    return Tokenizer.from_file(str(root / "documents/tokenizer.json")).compile()


def prepare(record):
    if workload == "pack":
        return {"tokens": np.frombuffer(record, np.int32)}
    ids = np.from_dlpack(tokenizer().encode(record.decode()).ids_dlpack)
    return {"tokens": ids[:ROW].astype(np.int32)}


if __name__ == "__main__":
    from run_grain_text import prepare  # Workers then import it, with a tokenizer of their own.

    flags.FLAGS.mark_as_parsed()
    source = grain.sources.ArrayRecordDataSource(documents(root, workload, "grain"))
    records = grain.MapDataset.source(source).seed(0).shuffle().repeat().map(prepare)
    rows = grain.experimental.FirstFitPackIterDataset(
        records.to_iter_dataset(grain.ReadOptions(0, 0)),
        length_struct={"tokens": ROW},
        num_packing_bins=30,
    )
    batches = rows.batch(BATCH).mp_prefetch(grain.MultiprocessingOptions(num_workers=THREADS))
    report("Grain", workload, (batch["tokens"] for batch in batches))
