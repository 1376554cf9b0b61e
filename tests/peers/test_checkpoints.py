"""PyTorch, safetensors, NumPy and RETURNN read the checkpoints that rn writes, and rn reads theirs."""

import json
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
import xxhash
from returnn.config import Config
from returnn.torch.updater import Updater

DTYPES = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 uint16 uint32 uint64 bool".split()


def convert(*arguments):
    subprocess.run(["rn-ckpt-convert", *map(str, arguments)], check=True)


def assert_same(got, expected):
    torch.testing.assert_close(dict(got), dict(expected), rtol=0, atol=0)


@pytest.fixture(name="tensors")
def make_tensors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    tensors = {name: (torch.rand(3, 5, 7) * 100).to(getattr(torch, name)).permute(2, 0, 1) for name in DTYPES}
    tensors.update({"scalar": torch.tensor(1.5), "empty": torch.zeros(0, 3), "größe": torch.rand(100_003)})
    torch.save({"model": tensors, "epoch": 4, "step": 99}, "in.pt")
    return tensors


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_our_file(tensors, mmap):
    convert("in.pt", "-o", "out.pt")
    loaded = torch.load("out.pt", weights_only=True, mmap=mmap)
    assert_same(loaded["model"], tensors)
    assert (loaded["epoch"], loaded["step"]) == (4, 99)


def test_safetensors_loads_our_shards(tensors):
    convert("in.pt", "--shard-size", "1K", "-o", "model.safetensors.index.json")
    with open("model.safetensors.index.json") as index:
        files = json.load(index)["weight_map"]
    assert len(set(files.values())) > 2
    assert_same({name: safetensors.torch.load_file(file)[name] for name, file in files.items()}, tensors)


def test_numpy_loads_our_npz(tensors):
    convert("in.pt", "--exclude", "bfloat16", "-o", "out.npz")
    del tensors["bfloat16"]
    assert_same({name: torch.from_numpy(array) for name, array in np.load("out.npz").items()}, tensors)


@pytest.mark.usefixtures("tensors")
def test_the_checksum_is_as_documented():
    convert("in.pt", "-o", "out.safetensors")
    texts = safetensors.safe_open("out.safetensors", "pt").metadata()
    checksum = texts.pop("rn.checksum")
    with open("out.safetensors", "rb") as file:
        tensors = safetensors.deserialize(file.read())
    parts = [f"{name}\0{text}".encode() for name, text in texts.items()]
    parts += [f"{name}\0{t['dtype']}\0{t['shape']}\0".encode() + t["data"] for name, t in tensors]
    assert checksum == f"xxh64:{sum(map(xxhash.xxh64_intdigest, parts)) % 2**64:016x}"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_casts_round_as_torch_does(tensors, dtype):
    convert("in.pt", "--select", "größe", "--dtype", dtype, "-o", "out.safetensors")
    assert_same(safetensors.torch.load_file("out.safetensors"), {"größe": tensors["größe"].to(getattr(torch, dtype))})


def make_run(options):
    torch.manual_seed(1)
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    updater = Updater(config=Config({"optimizer": options}), network=network, device="cpu", initial_learning_rate=0.1)
    updater.create_optimizer()
    return network, updater


def train(network, updater):
    for step in range(3):
        updater.set_current_train_step(global_train_step=step, epoch=1)
        network.zero_grad()
        network(torch.ones(3) * step).square().sum().backward()
        updater.step()


@pytest.mark.parametrize("from_rn", [False, True], ids=["groups kept", "groups made"])
@pytest.mark.parametrize(
    "options",
    [
        {"class": "adamw", "weight_decay": 0.1, "epsilon": 1e-3, "betas": (0.8, 0.9)},
        {"class": "adam", "amsgrad": True},
        {"class": "sgd", "momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
        *({"class": name} for name in ("adamw", "nadam", "radam", "rmsprop", "adagrad", "adadelta")),
    ],
    ids=str,
)
def test_returnn_goes_on_from_converted_optimizer_state(tmp_path, options, from_rn):
    network, updater = make_run(options)
    train(network, updater)
    updater.save_optimizer(str(tmp_path / "a.opt.pt"))
    ours = tmp_path / "a.opt.safetensors"
    convert(tmp_path / "a.opt.pt", "-o", ours)
    if from_rn:
        safetensors.torch.save_file(
            safetensors.torch.load(ours.read_bytes()), ours, {"rn.optimizer": json.dumps(options)}
        )
    convert(ours, "-o", tmp_path / "b.opt.pt")
    resumed_network, resumed = make_run(options)
    resumed_network.load_state_dict(network.state_dict())
    resumed.load_optimizer(str(tmp_path / "b.opt.pt"))
    train(network, updater)
    train(resumed_network, resumed)
    assert_same(resumed_network.state_dict(), network.state_dict())
