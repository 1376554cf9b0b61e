#!/usr/bin/env python3
"""Time one epoch of loading in rn and in RETURNN, on corpora that are made up here. `make bench-data` runs this.

Both get the same dict and the same cores, open the dataset and read every key of every sequence in a shuffled order.
Each is timed inside its process, and RETURNN after a first epoch, in which librosa compiles its code.
Each time is the best of several runs.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from returnn.datasets import init_dataset
from returnn.datasets.hdf import HDFDatasetWriter, SimpleHDFWriter
from returnn.log import log

Spec = dict[str, Any]
RATE = 16000


def make_frames(shape: tuple[int, ...], rng: np.random.Generator, sparse: bool) -> np.ndarray:
    """Each is one label, or 40 features."""
    return rng.integers(0, 40, shape, np.int32) if sparse else rng.random((*shape, 40), np.float32)


def write_chunked(count: int, rng: np.random.Generator, sparse: bool) -> Spec:
    writer = SimpleHDFWriter(path := f"chunked-{sparse}.hdf", dim=40, ndim=1 if sparse else 2)
    for first in range(0, count, 100):
        lengths = rng.integers(100, 500, min(100, count - first))
        values = make_frames((len(lengths), lengths.max()), rng, sparse)
        writer.insert_batch(values, lengths.tolist(), [f"corpus/{first + i}" for i in range(len(lengths))])
    writer.close()
    return {"class": "HDFDataset", "files": [path]}


def write_contiguous(count: int, rng: np.random.Generator, sparse: bool) -> Spec:
    """As RETURNN's hdf_dump writes it, with one more label for each frame."""
    sequences = [
        {"data": make_frames((length,), rng, sparse), "classes": make_frames((length,), rng, sparse=True)}
        for length in rng.integers(100, 500, count)
    ]
    writer = HDFDatasetWriter(path := f"contiguous-{sparse}.hdf")
    dims = {"data": (40, 1 if sparse else 2), "classes": (40, 1)}
    source = {"class": "StaticDataset", "data": sequences, "output_dim": dims}
    with contextlib.redirect_stdout(None):
        writer.dump_from_dataset(init_dataset(source), use_progress_bar=False)
    writer.close()
    return {"class": "HDFDataset", "files": [path]}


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


def load_with_returnn(spec: Spec) -> tuple[float, int]:
    """Returns the seconds and the number of frames."""
    start = time.perf_counter()
    dataset = init_dataset(spec)
    dataset.init_seq_order(1)
    keys, index, frames = dataset.get_data_keys(), 0, 0
    while dataset.is_less_than_num_seqs(index):
        dataset.load_seqs(index, index + 1)
        dataset.get_tag(index)
        frames += len({key: dataset.get_data(index, key) for key in keys}["data"])
        index += 1
    return time.perf_counter() - start, frames


def load_with_rn(program: Path, spec: Spec, threads: int) -> tuple[float, int]:
    seconds, frames = subprocess.check_output([program, repr(spec), str(threads)]).split()
    return float(seconds), int(frames)


CASES: dict[str, tuple[Callable[[int, np.random.Generator], Spec], int]] = {
    "hdf-features": (partial(write_contiguous, sparse=False), 5000),
    "hdf-labels": (partial(write_contiguous, sparse=True), 10000),
    "chunked-features": (partial(write_chunked, sparse=False), 2000),
    "chunked-labels": (partial(write_chunked, sparse=True), 10000),
    "text": (make_text, 100000),
    "oggzip-mfcc": (make_oggzip, 50),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=lambda path: Path(path).resolve(), help="what load.c builds")
    parser.add_argument("--only", choices=CASES, action="append", help="run this case; may be repeated")
    parser.add_argument("--runs", type=int, default=3, help="for each system and case (default: 3)")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of sequences")
    arguments = parser.parse_args()
    log.initialize(verbosity=[0])
    threads = len(os.sched_getaffinity(0))
    print("| corpus | sequences | RETURNN (ms) | rn (ms) | ratio |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in arguments.only or CASES:
            make, count = CASES[name]
            count *= arguments.scale
            spec = make(count, np.random.default_rng(0)) | {"seq_ordering": "random"}
            _, frames = load_with_returnn(spec)
            theirs = min(load_with_returnn(spec) for _ in range(arguments.runs))[0]
            ours, our_frames = min(load_with_rn(arguments.program, spec, threads) for _ in range(arguments.runs))
            if our_frames != frames:
                raise SystemExit(f"{name}: rn has read {our_frames} frames, and RETURNN {frames}")
            print(f"| {name} | {count:,} | {theirs * 1000:.0f} | {ours * 1000:.1f} | {theirs / ours:.1f} |", flush=True)


main()
