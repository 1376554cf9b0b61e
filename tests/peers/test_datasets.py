"""Orders, HDF, generated and composed datasets beside RETURNN's, over many options. Needs returnn and datasets."""

import io
import json
import random
import subprocess

import datasets
import h5py
import numpy as np
import pyarrow.feather
import pyarrow.parquet
import pytest
import soundfile
from PIL import Image
from returnn.datasets import init_dataset
from returnn.datasets.hdf import HDFDatasetWriter, SimpleHDFWriter
from returnn.datasets.util.vocabulary import Vocabulary
from test_corpora import compare, ours, theirs

ORDERS = ["default", "reverse", "sorted", "sorted_reverse", "random", "random:3", "default_every_n:4", "laplace:3"]
ORDERS += ["laplace:.7", "laplace:.5:2", "sort_bin_shuffle:.6", "sort_bin_shuffle:4:2", "sort_bin_shuffle_x2:.6"]


def hdf(*files, **options):
    return {"class": "HDFDataset", "files": [f"{name}.hdf" for name in files], **options}


def dump(*arguments):
    words = [word if isinstance(word, str) else repr(word) for word in arguments]
    return subprocess.run(["rn-dump-dataset", *words], check=True, stdout=subprocess.PIPE).stdout


def write_simple(path, tags, rng, sparse=False):
    writer = SimpleHDFWriter(str(path), dim=9 if sparse else 3, ndim=1 if sparse else 2)
    for tag in tags:
        length = int(rng.integers(1, 12))
        values = rng.integers(0, 9, (1, length), np.int32) if sparse else rng.random((1, length, 3), np.float32)
        writer.insert_batch(values, [length], [tag])
    writer.close()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("datasets"), np.random.default_rng(0)
    for name, count in zip("abcdef", (37, 11, 23, 5, 16, 30), strict=True):
        write_simple(path / f"{name}.hdf", [f"{name}/{number}" for number in range(count)], rng)
    write_simple(path / "labels.hdf", [f"a/{number}" for number in rng.permutation(37)], rng, sparse=True)
    (path / "some.txt").write_text("".join(f"a/{number}\n" for number in range(0, 37, 2)))
    (path / "joined.txt").write_text("".join(f"a/{number};a/{36 - number}\n" for number in range(20)))
    (path / "lengths.py").write_text(repr({f"a/{number}": int(rng.integers(1, 9)) for number in range(37)}))
    return path


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def random_ordering(rng):
    choices = {"partition_epoch": [2, 3, 5], "repeat_epoch": [2], "random_seed_offset": [1, 77]}
    options = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.4}
    if "repeat_epoch" in options:
        options.pop("partition_epoch", None)
    return options | {"seq_ordering": rng.choice(ORDERS)}


@pytest.mark.parametrize("seed", range(80))
def test_orders(seed):
    rng = random.Random(seed)
    extra = [{}, {"fixed_random_seed": 5}, {"unique_seq_tags": True}, {"_num_shards": 3, "_shard_index": seed % 3}]
    extra += [{"seq_list_filter_file": "some.txt"}, {"seq_order_seq_lens_file": "lengths.py"}]
    options = random_ordering(rng) | rng.choice(extra)
    files = "a" if any(key.endswith("_file") for key in options) else "aba"
    compare(hdf(*files, **options), epoch=rng.randint(1, 12))


@pytest.mark.parametrize("seed", range(20))
def test_meta(seed):
    rng = random.Random(seed)
    order, is_controlled = random_ordering(rng), seed % 2 == 1
    spec = {"class": "MetaDataset", "datasets": {"x": hdf("a", **(order if is_controlled else {})), "y": hdf("labels")}}
    spec["data_map"] = {"data": ("x", "data"), "classes": ("y", "data")}
    compare(spec | ({"seq_order_control_dataset": "x"} if is_controlled else order), epoch=rng.randint(1, 7))


@pytest.mark.parametrize("seed", range(30))
def test_combined(seed):
    rng = random.Random(seed)
    mixes = seed % 2 == 1
    parts = {name: hdf(name, **(random_ordering(rng) if mixes else {})) for name in "cab"}
    spec = {"class": "CombinedDataset", "datasets": parts, "data_map": {(name, "data"): "data" for name in parts}}
    spec |= {"seq_ordering": rng.choice(["interleave", "random_dataset"])} if mixes else random_ordering(rng)
    compare(spec, epoch=rng.randint(1, 7))


@pytest.mark.parametrize("seed", range(8))
def test_concatenations(seed):
    rng = random.Random(seed)
    parts = [hdf(name, **random_ordering(rng)) for name in "ab"]
    compare({"class": "ConcatDataset", "datasets": parts}, epoch=seed + 1)
    spec = {"class": "ConcatSeqsDataset", "dataset": hdf("a"), "seq_list_file": "joined.txt"}
    compare(spec | {"seq_len_file": "lengths.py"} | random_ordering(rng), epoch=seed + 1)


GENERATED = [
    {"class": "Task12AXDataset", "num_seqs": 9},
    {"class": "Task12AXDataset", "num_seqs": 4, "fixed_random_seed": 3},
    {"class": "TaskEpisodicCopyDataset", "num_seqs": 3},
    {"class": "TaskXmlModelingDataset", "num_seqs": 3, "limit_stack_depth": 3},
    {"class": "TaskNumberBaseConvertDataset", "num_seqs": 9, "input_base": 7, "output_base": 3},
    {"class": "CopyTaskDataset", "num_seqs": 9, "nsymbols": 7, "minlen": 2, "maxlen": 9, "maxlen_epoch_factor": 1.5},
    {"class": "DummyDataset", "num_seqs": 5, "input_dim": 3, "output_dim": 4, "seq_len": 7},
]


@pytest.mark.parametrize("epoch", [1, 4])
@pytest.mark.parametrize("spec", GENERATED)
def test_generated(spec, epoch):
    compare(spec, epoch=epoch)


@pytest.mark.parametrize("spec", [GENERATED[0], GENERATED[5], hdf("a"), hdf("labels")])
def test_returnn_reads_our_hdf(spec, tmp_path):
    dump(spec, "-o", f"{tmp_path}/ours.hdf")
    compare(hdf(tmp_path / "ours"))
    assert ours(hdf(tmp_path / "ours")) == ours(spec)


@pytest.mark.parametrize("spec", [GENERATED[0], GENERATED[5]])
def test_we_read_the_hdf_of_returnn(spec, tmp_path):
    writer = HDFDatasetWriter(f"{tmp_path}/theirs.hdf")
    writer.dump_from_dataset(init_dataset(spec), use_progress_bar=False)
    writer.close()
    compare(hdf(tmp_path / "theirs"))


@pytest.mark.parametrize(
    "storage", [{"chunks": (5, 2)}, {"chunks": (1, 1)}, {"compression": "gzip", "shuffle": True}, {"dtype": ">f4"}]
)
def test_hdf_storage(storage):
    with h5py.File("a.hdf") as source, h5py.File("stored.hdf", "w") as copy:
        copy.attrs.update(source.attrs)
        for name in source:
            if name != "inputs":
                source.copy(name, copy)
        copy.create_dataset("inputs", data=source["inputs"][...], **storage)
    assert ours(hdf("stored", seq_ordering="random")) == ours(hdf("a", seq_ordering="random"))


def test_png():
    picture = Image.open(io.BytesIO(dump("a.hdf", "--limit=2", "--type=png")))
    first, second = (row["data"] for row in theirs(hdf("a"))[:2])
    assert picture.size == (max(len(first), len(second)), 3 + 2 + 3)
    shades = np.asarray(picture)[2::-1, : len(first)].T
    np.testing.assert_allclose(shades, 1 + 254 * (first - first.min()) / np.ptp(first), atol=0.51)


def test_returnn_reads_our_vocabularies():
    with open("text.txt", "w") as file:
        file.write('b a "q" \\ a\nü a b\n')
    dump("text.txt", "--type=words", "-o", "words.vocab")
    assert Vocabulary("words.vocab").labels == ["</s>", "UNK", "a", "b", '"q"', "\\", "ü"]


@pytest.fixture(scope="module")
def corpus(folder):
    rng = np.random.default_rng(1)
    lengths = rng.integers(1, 9, 21)
    types = {
        "id": datasets.Value("string"),
        "text": datasets.Value("string"),
        "seconds": datasets.Value("float64"),
        "tokens": datasets.Sequence(datasets.ClassLabel(names=list("abcde"))),
        "frames": datasets.Sequence(datasets.Sequence(datasets.Value("float32"), length=3)),
    }
    columns = {
        "id": [f"row/{number}" for number in range(21)],
        "text": [" ".join(rng.choice(["x", "ü", "z"], length)) for length in lengths],
        "seconds": rng.random(21),
        "tokens": [rng.integers(0, 5, length) for length in lengths],
        "frames": [rng.random((length, 3), np.float32).tolist() for length in lengths],
    }
    corpus = datasets.Dataset.from_dict(columns, datasets.Features(types))
    corpus.save_to_disk(str(folder / "saved"), num_shards=3)
    corpus.to_parquet(folder / "corpus.parquet", batch_size=4)
    pyarrow.feather.write_feather(corpus.data.table, folder / "corpus.feather", chunksize=5)
    (folder / "xuz.vocab").write_text(json.dumps({"x": 0, "ü": 1, "z": 2}))
    return corpus


def hugging_face(path, **options):
    vocab = {"vocab_file": "xuz.vocab", "unknown_label": None}
    keys = {"frames": {"shape": (None, 3), "dtype": "float32"}}
    keys["text"] = {"shape": (None,), "dtype": "int32", "sparse": True, "dim": 3, "vocab": vocab}
    keys["tokens"] = {"shape": (None,), "dtype": "int64", "sparse": True, "dim": 5}
    return {"class": "HuggingFaceDataset", "dataset_opts": path, "data_format": keys, **options}


@pytest.mark.usefixtures("corpus")
@pytest.mark.parametrize(
    "options",
    [
        {"seq_tag_column": None, "seq_ordering": "random", "partition_epoch": 2},
        {"seq_ordering": "laplace:3", "sorting_seq_len_column_data": "tokens"},
        {"seq_ordering": "sorted", "sorting_seq_len_column_data": "text"},
    ],
)
def test_hugging_face(options):
    compare(hugging_face("saved", **options), epoch=2)
    for path in ("corpus.parquet", "corpus.feather"):
        assert ours(hugging_face(path, **options)) == ours(hugging_face("saved", **options))


def test_hugging_face_without_options(corpus):
    rows = ours(
        {"class": "HuggingFaceDataset", "dataset_opts": "saved", "seq_ordering": "sorted"}
        | {"sorting_seq_len_column": "seconds"}
    )
    wanted = corpus.sort("seconds")
    for key, column in {"seq_tag": "id", "raw": "text", "seconds": "seconds", "tokens": "tokens"}.items():
        assert [row[key] for row in rows] == list(wanted[column])
    assert dump("saved", "--key=tokens", "--limit=1", "--type=text").decode().split() == [
        "row/0",
        *("abcde"[label] for label in corpus[0]["tokens"]),
    ]


def test_hugging_face_audio():
    samples = np.random.default_rng(2).integers(-9000, 9000, 800, np.int16)
    soundfile.write("clip.flac", samples, 8000)
    with open("clip.flac", "rb") as file:
        clips = [{"bytes": file.read(), "path": None}, {"bytes": None, "path": "clip.flac"}]
    pyarrow.parquet.write_table(pyarrow.table({"audio": clips, "sentence": ["a", "b"]}), "speech.parquet")
    for row in map(json.loads, dump("speech.parquet", "--type=jsonl").splitlines()):
        np.testing.assert_allclose(row["data"], samples[:, None] / np.abs(samples).max(), atol=1e-6)
    spec = {"class": "HuggingFaceDataset", "dataset_opts": "speech.parquet"}
    plain = spec | {"data_format": {"audio": {"shape": [None], "dtype": "float32"}}}
    np.testing.assert_allclose(ours(plain)[1]["audio"], samples / 32768, atol=1e-7)
    assert len(ours(plain | {"cast_columns": {"audio": {"_type": "Audio", "sampling_rate": 4000}}})[0]["audio"]) == 400
    assert np.shape(ours(spec | {"audio": {"features": "mfcc", "num_feature_filters": 13}})[0]["data"])[1] == 13


def test_hugging_face_faults():
    clips = [{"bytes": b"junk" * 20, "path": None}, None, {"bytes": None, "path": "gone.wav"}]
    pyarrow.parquet.write_table(pyarrow.table({"id": [7, 8, 9], "audio": clips}), "bad.parquet")
    result = subprocess.run(["rn-dump-dataset", "--check", "bad.parquet"], capture_output=True, text=True)
    assert result.returncode == 1
    assert [line.split('"')[1] for line in result.stdout.splitlines()[:-1]] == ["7", "8", "9"]
    with open("bad.parquet", "r+b") as file:
        file.truncate(100)
    result = subprocess.run(["rn-dump-dataset", "bad.parquet"], capture_output=True, text=True)
    assert result.returncode == 1 and "bad.parquet" in result.stderr and result.stderr.count("\n") == 1
