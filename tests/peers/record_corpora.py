"""Writes tests/fixtures/corpora: tiny synthetic corpora, and in cases.jsonl what RETURNN reads from them."""

import gzip
import json
import os
import pickle
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from test_corpora import Spec, learn_bpe, oggzip, sentences, theirs, write_numbers, write_zip

TRAIN = sentences(40, 1)
LINES = [*TRAIN[:3], " two  spaces\tand [noise] 語 ", "A alles"]


def write_recordings() -> None:
    rng = np.random.default_rng(0)
    time = np.arange(900) / 8000
    wave = 0.3 * np.sin(2 * np.pi * 440 * time * (1 + 9 * time)) + rng.normal(0, 0.02, time.shape)
    write_zip(Path("wav.zip"), [(wave, 8000, "wav")], ["a"])
    write_zip(Path("packed.zip"), [(wave, 8000, "ogg"), (wave[::2], 8000, "ogg"), (wave, 11025, "flac")], LINES[:3])
    write_zip(Path("stereo.zip"), [(wave[:20].reshape(10, 2), 8000, "wav")], ["a"])


def write_texts() -> None:
    write_zip(Path("texts.zip"), None, LINES)
    text = "".join(line + "\n" for line in LINES)
    Path("source.dev").write_text(text)
    Path("target.dev.gz").write_bytes(gzip.compress("".join(line + "\n" for line in LINES[::-1]).encode(), mtime=0))
    Path("bliss.xml").write_text(
        '<corpus><recording><segment name="1"><orth> a &amp;\n b </orth></segment></recording></corpus>'
    )
    words = ["UNK", "</s>", *sorted({word for line in TRAIN[:3] for word in line.split()})]
    Path("words.txt").write_text("\n".join(words) + "\n")
    for side in ("source", "target"):
        Path(f"{side}.vocab.pkl").write_bytes(pickle.dumps({word: number for number, word in enumerate(words)}))
    symbols = ["[END]", "[START]", "[UNKNOWN]", "@", "[NOISE]", *sorted(set("".join(TRAIN)))]
    Path("symbols.txt").write_text("\n".join(symbols) + "\n")
    for version in (1, 2):
        codes, labels = learn_bpe(TRAIN, 30, version)
        Path(f"bpe{version}.codes").write_text(codes)
        Path(f"bpe{version}.vocab").write_text("\n".join(labels) + "\n")
    with Path("pieces.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TRAIN),
            model_writer=model,
            vocab_size=40,
            normalization_rule_name="identity",
            minloglevel=2,
        )
    Path("nbest.txt").write_text(repr({"t0": [(-2.0, LINES[0]), (-0.5, LINES[1])], "t1": [(-1.0, LINES[3])]}) + "\n")


def audio_cases() -> list[Spec]:
    few = {"num_feature_filters": 6}
    options = [
        few,
        few | {"with_delta": 2, "preemphasis": 0.97, "feature_options": {"fmin": 60, "fmax": 3000, "n_mels": 20}},
        few | {"features": "log_mel_filterbank", "norm_mean": "per_seq", "norm_std_dev": "per_seq", "join_frames": 5},
        few | {"features": "log_log_mel_filterbank", "peak_normalization": False},
        few | {"features": "db_mel_filterbank", "window_len": 0.0171, "feature_options": {"center": False}},
        {"features": "linear_spectrogram", "num_feature_filters": 20, "window_len": 0.004, "step_len": 0.03},
    ]
    stereo = {"features": "raw", "num_channels": 2, "norm_mean": 0.5}
    return [
        *(oggzip("wav.zip", audio=audio) for audio in options),
        oggzip("packed.zip", audio=few | {"features": "log_mel_filterbank"}),
        oggzip("stereo.zip", audio=stereo),
        oggzip("stereo.zip", audio=stereo | {"preemphasis": 0.9}),
    ]


def text_cases() -> list[Spec]:
    words = {"vocab_file": "words.txt"}
    vocabularies = [
        words | {"seq_postfix": [1]},
        {"class": "CharacterTargets", "vocab_file": "symbols.txt"},
        {"class": "Utf8ByteTargets"},
        *({"vocab_file": f"bpe{version}.vocab", "bpe_file": f"bpe{version}.codes"} for version in (1, 2)),
        {"class": "SamplingBytePairEncoding", "vocab_file": "bpe2.vocab", "breadth_prob": 0.0},
        {"class": "SentencePieces", "model_file": "pieces.model", "add_eos": True},
    ]
    symbols = {"orth_symbols_file": "symbols.txt", "auto_replace_unknown_symbol": True, "add_delayed_seq_data": True}
    return [
        *({"class": "LmDataset", "corpus_file": "source.dev", "orth_vocab": vocab} for vocab in vocabularies),
        {"class": "LmDataset", "corpus_file": ["target.dev.gz", "bliss.xml"], "seq_ordering": "sorted", **symbols},
        oggzip("texts.zip", targets=vocabularies[1], targets_post_process="lowercase", fixed_random_subset=3),
        {
            "class": "TranslationDataset",
            "path": ".",
            "file_postfix": "dev",
            "unknown_label": "UNK",
            "target_postfix": " </s>",
        },
        {"class": "TextDictDataset", "filename": "nbest.txt", "vocab": words},
    ]


def number_cases() -> list[Spec]:
    shapes = {"num_inputs": 3, "num_outputs": {"data": (3, 2), "classes": (4, 1)}}
    cases: list[Spec] = [{"class": "NumpyDumpDataset", "prefix": "dump", "postfix": ".txt", **shapes}]
    for labels in ({"phoneme_file": "phonemes"}, {"state_tying_file": "tying"}):
        labeling = {"silence_phone": "si", "allophone_file": "allophones", **labels}
        classes = {"filename": "align.cache", "allophone_labeling": labeling}
        cases.append(
            {"class": "SprintCacheDataset", "data": {"data": {"filename": "features.cache"}, "classes": classes}}
        )
    return cases


def plain(value: Any) -> Any:
    if isinstance(value, str) or value.dtype.kind in "UO":
        return str(value)
    return {
        "shape": value.shape,
        "values": [float(f"{x:.6g}") if value.dtype.kind == "f" else int(x) for x in value.flat],
    }


def main() -> None:
    folder = Path(__file__).resolve().parents[1] / "fixtures" / "corpora"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    write_recordings()
    write_texts()
    write_numbers(Path())
    for spare in Path().glob("dump[2-9].*"):
        spare.unlink()
    with Path("cases.jsonl").open("w") as out:
        for spec in audio_cases() + text_cases() + number_cases():
            rows = [{key: plain(value) for key, value in row.items()} for row in theirs(spec)]
            print(json.dumps({"dataset": spec, "sequences": rows}, ensure_ascii=False, separators=(",", ":")), file=out)


if __name__ == "__main__":
    main()
