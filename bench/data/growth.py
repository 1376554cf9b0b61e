#!/usr/bin/env python3
"""Show how memory and time grow with a corpus, for each kind of dataset. `make bench-growth` runs this.

Each corpus is made up at two sizes, and rn-dump-dataset reads one epoch of it in a laplace order. Memory is the peak
resident size, and time the best of several runs.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
import wave
from pathlib import Path
from typing import Any

Spec = dict[str, Any]
WORDS = [f"word{number}" for number in range(1000)]
VOCAB = {"vocab_file": "words.vocab", "unknown_label": None}
ORDER = {"seq_ordering": "laplace:.100"}
TEXT = {"class": "LmDataset", "corpus_file": "corpus.txt", "seq_list_file": "tags.txt", "orth_vocab": VOCAB}
HDF = {"class": "HDFDataset", "files": ["labels.hdf"]}
PARTS = {"a": HDF, "b": HDF}
TO_NOWHERE = ["--type", "stream"]

CASES: dict[str, tuple[Spec, list[str]]] = {
    "HDF": (HDF, TO_NOWHERE),
    "HDF with texts": (HDF | {"files": ["texts.hdf"]}, TO_NOWHERE),
    "LmDataset": (TEXT, TO_NOWHERE),
    "OggZip": (
        {"class": "OggZipDataset", "path": "speech.zip", "audio": {"features": "raw"}, "targets": VOCAB},
        TO_NOWHERE,
    ),
    "table": ({"class": "TableDataset", "path": "table.tsv"}, TO_NOWHERE),
    "Kaldi": ({"class": "KaldiDataset", "path": "kaldi"}, TO_NOWHERE),
    "Meta of two": (
        {"class": "MetaDataset", "datasets": PARTS, "data_map": {"data": ("a", "data"), "classes": ("b", "data")}},
        TO_NOWHERE,
    ),
    "Combined": ({"class": "CombinedDataset", "datasets": {"a": HDF}, "data_map": {("a", "data"): "data"}}, TO_NOWHERE),
    "filtered": (
        {"class": "PostprocessingDataset", "dataset": HDF | ORDER, "map_seq": ["cat"], "seq_ordering": "default"},
        TO_NOWHERE,
    ),
    "unique tags": (HDF | {"unique_seq_tags": True, "seq_list_filter_file": "tags.txt"}, TO_NOWHERE),
    "--check": (HDF, ["--check"]),
    "writing HDF": (TEXT, ["-o", "copy.hdf"]),
    "writing OggZip": ({"class": "TableDataset", "path": "table.tsv"}, ["-o", "copy.zip"]),
}


def dump(spec: Spec, arguments: list[str]) -> tuple[float, int]:
    """Returns the seconds and the peak in bytes."""
    start = time.perf_counter()
    # A child's peak would include this process' memory if it were started from here.
    command = ["time", "-f", "%M", "rn-dump-dataset", repr(spec), *arguments]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024


def write_lines(path: str, lines: list[str]) -> None:
    Path(path).write_text("".join(line + "\n" for line in lines))


def make_corpora(count: int) -> None:
    """Tags are as long as LibriSpeech's in RETURNN's setups, and all rows share one very short recording."""
    chance = random.Random(0)
    tags = [f"train-other-960/{n // 100}-{n // 30}-{n % 30:04}/{n // 100}-{n // 30}-{n % 30:04}" for n in range(count)]
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(5, 40))) for _ in tags]
    Path("words.vocab").write_text(json.dumps({word: number for number, word in enumerate(WORDS)}))
    with wave.open("short.wav", "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(chance.randbytes(64))
    write_lines("corpus.txt", texts)
    write_lines("tags.txt", tags)
    write_lines("table.tsv", ["id\tpath\tsentence", *(f"{tag}\tshort.wav\t{text}" for tag, text in zip(tags, texts))])
    Path("kaldi").mkdir(exist_ok=True)
    write_lines("kaldi/wav.scp", [f"{tag} short.wav" for tag in tags])
    write_lines("kaldi/text", [f"{tag} {text}" for tag, text in zip(tags, texts)])
    dump(TEXT, ["-o", "texts.hdf"])
    dump(TEXT, ["--key", "data", "-o", "labels.hdf"])
    dump({"class": "TableDataset", "path": "table.tsv"}, ["-o", "speech.zip"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=CASES, action="append", help="run this case; may be repeated")
    parser.add_argument("--runs", type=int, default=3, help="for each case and size (default: 3)")
    parser.add_argument("--sequences", type=int, default=30000, help="in the smaller corpus (default: 30000)")
    arguments = parser.parse_args()
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in arguments.only or CASES}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for count in (arguments.sequences, 10 * arguments.sequences):
            make_corpora(count)
            for name, sizes in results.items():
                spec, flags = CASES[name]
                sizes.append(min(dump(ORDER | spec, flags) for _ in range(arguments.runs)))
    print("| dataset | more bytes a sequence | seconds | at ten times the size |\n| --- | ---: | ---: | ---: |")
    for name, ((seconds, peak), (more_seconds, higher_peak)) in results.items():
        print(
            f"| {name} | {(higher_peak - peak) / (9 * arguments.sequences):.0f} | {seconds:.3f} | {more_seconds:.3f} |"
        )


main()
