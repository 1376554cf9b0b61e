#!/usr/bin/env python3
"""Time one epoch of loading in rn and in RETURNN, on corpora that are made up here. `make bench-data` runs this.

Both get the same dict and one core, open the dataset and read every key of every sequence in a shuffled order.
rn's time is that of the whole process, which also writes the sequences as a stream. RETURNN's leaves out imports and
a first epoch, in which librosa compiles its code. Each time is the best of several runs.
"""

import argparse
import io
import json
import os
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")

import numpy as np
import soundfile
from returnn.datasets import init_dataset
from returnn.datasets.hdf import SimpleHDFWriter
from returnn.log import log

Spec = dict[str, Any]
RATE = 16000


def make_hdf(count: int, rng: np.random.Generator) -> Spec:
    """1 to 5 seconds of 40 features each."""
    writer = SimpleHDFWriter("features.hdf", dim=40, ndim=2)
    for first in range(0, count, 100):
        lengths = rng.integers(100, 500, min(100, count - first))
        values = rng.random((len(lengths), lengths.max(), 40), np.float32)
        writer.insert_batch(values, lengths.tolist(), [f"corpus/{first + i}" for i in range(len(lengths))])
    writer.close()
    return {"class": "HDFDataset", "files": ["features.hdf"]}


def make_text(count: int, rng: np.random.Generator) -> Spec:
    """5 to 40 words a line, out of 10,000 with Zipf's frequencies."""
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = list(dict.fromkeys("".join(rng.choice(letters, rng.integers(2, 10))) for _ in range(12000)))[:10000]
    weights = 1 / np.arange(1, len(words) + 1)
    lengths = rng.integers(5, 41, count)
    lines = np.split(rng.choice(words, lengths.sum(), p=weights / weights.sum()), lengths.cumsum()[:-1])
    Path("corpus.txt").write_text("".join(" ".join(line.tolist()) + "\n" for line in lines))
    Path("words.vocab").write_text(json.dumps({word: number for number, word in enumerate(words)}))
    vocab = {"vocab_file": "words.vocab", "unknown_label": None}
    return {"class": "LmDataset", "corpus_file": "corpus.txt", "orth_vocab": vocab}


def make_oggzip(count: int, rng: np.random.Generator) -> Spec:
    """2 to 12 seconds of gliding harmonics in noise, as Vorbis."""
    entries = []
    with zipfile.ZipFile("speech.zip", "w") as archive:
        for number in range(count):
            times = np.arange(rng.integers(2 * RATE, 12 * RATE)) / RATE
            phase = 2 * np.pi * rng.uniform(90, 250) * (times + 0.01 * np.sin(9 * times))
            samples = 0.2 * sum(np.sin(k * phase) / k for k in range(1, 6)) + rng.normal(0, 0.02, len(times))
            soundfile.write(file := io.BytesIO(), samples, RATE, format="OGG")
            archive.writestr(f"speech/{number}.ogg", file.getvalue())
            entries.append({"file": f"{number}.ogg", "duration": len(times) / RATE, "text": "some words"})
        archive.writestr("speech.txt", repr(entries))
    audio = {"features": "mfcc", "num_feature_filters": 40}
    return {"class": "OggZipDataset", "path": "speech.zip", "audio": audio, "targets": {"class": "Utf8ByteTargets"}}


def load_with_returnn(spec: Spec) -> int:
    """Returns the number of frames."""
    dataset = init_dataset(spec)
    dataset.init_seq_order(1)
    keys, index, frames = dataset.get_data_keys(), 0, 0
    while dataset.is_less_than_num_seqs(index):
        dataset.load_seqs(index, index + 1)
        dataset.get_tag(index)
        frames += len({key: dataset.get_data(index, key) for key in keys}["data"])
        index += 1
    return frames


def load_with_rn(spec: Spec) -> None:
    subprocess.run(["rn-dump-dataset", "--threads=1", repr(spec)], check=True, stdout=subprocess.DEVNULL)


def frames_in_rn(spec: Spec) -> int:
    stats = subprocess.check_output(["rn-dump-dataset", "--stats", "--key=data", repr(spec)], text=True)
    return next(int(line.split()[1][:-1]) for line in stats.splitlines() if '"frames"' in line or '"labels"' in line)


def seconds(load: Callable[[Spec], object], spec: Spec) -> float:
    start = time.perf_counter()
    load(spec)
    return time.perf_counter() - start


CASES = {"hdf": (make_hdf, 10000), "text": (make_text, 200000), "oggzip": (make_oggzip, 100)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=CASES, help="run one case")
    parser.add_argument("--runs", type=int, default=3, help="for each system and case (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of sequences")
    arguments = parser.parse_args()
    log.initialize(verbosity=[0])
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| corpus | sequences | RETURNN (s) | rn (s) | ratio |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in [arguments.only] if arguments.only else CASES:
            make, count = CASES[name]
            count = round(count * arguments.scale)
            spec = make(count, np.random.default_rng(0)) | {"seq_ordering": "random"}
            if load_with_returnn(spec) != frames_in_rn(spec):
                raise SystemExit(f"{name}: the two have read different data")
            runs = [(seconds(load_with_returnn, spec), seconds(load_with_rn, spec)) for _ in range(arguments.runs)]
            theirs, ours = np.min(runs, axis=0)
            print(f"| {name} | {count:,} | {theirs:.2f} | {ours:.3f} | {theirs / ours:.1f} |", flush=True)


main()
