"""Initial parameters and SpecAugment's masks are distributed as RETURNN's are."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import returnn.frontend as rf
import safetensors.numpy
import torch
from numpy.typing import NDArray
from returnn.frontend.decoder.transformer import FeedForwardGated, TransformerDecoder
from returnn.frontend.encoder.conformer import ConformerEncoder
from returnn.frontend.encoder.e_branchformer import EBranchformerLayer
from returnn.frontend.encoder.transformer import TransformerEncoder
from returnn.tensor import Dim, Tensor
from returnn.util.basic import BehaviorVersion

BehaviorVersion.set(30)
rf.select_backend_torch()

IN, OUT, INNER, LABELS = Dim(64, name="in"), Dim(96, name="out"), Dim(160, name="inner"), Dim(40, name="labels")
HEADS: dict[str, Any] = {"num_heads": 4, "key_dim_total": OUT, "value_dim_total": INNER, "proj_dim": IN}
STACK: dict[str, Any] = {"num_layers": 1, "num_heads": 4, "ff_dim": INNER}
FILTER: dict[str, Any] = {"filter_size": 5, "padding": "valid"}

MODULES: list[tuple[Callable[..., Any], tuple[Dim, ...], dict[str, Any]]] = [
    (rf.Linear, (IN,), {"out_dim": OUT}),
    (rf.Embedding, (LABELS,), {"out_dim": OUT}),
    (rf.Conv1d, (IN,), {"out_dim": OUT, "groups": 4, **FILTER}),
    (rf.TransposedConv1d, (IN,), {"out_dim": OUT, **FILTER}),
    (rf.LSTM, (IN,), {"out_dim": OUT}),
    (rf.ZoneoutLSTM, (IN,), {"out_dim": OUT}),
    (rf.GroupNorm, (IN,), {"num_groups": 4}),
    (rf.RMSNorm, (IN,), {}),
    (rf.SelfAttention, (IN,), HEADS),
    (rf.RelPosSelfAttention, (IN,), HEADS),
    (rf.RelPosSelfAttention, (IN,), {**HEADS, "learnable_pos_emb": True, "with_linear_pos": False}),
    (FeedForwardGated, (IN,), {"ff_dim": INNER}),
    (ConformerEncoder, (IN,), {"out_dim": OUT, "input_layer": None, **STACK}),
    (EBranchformerLayer, (), {"out_dim": IN, "ff_dim": INNER, "cgmlp_ff_dim": INNER}),
    (TransformerEncoder, (LABELS,), {"model_dim": OUT, "num_layers": 1}),
    (TransformerDecoder, (IN, LABELS), {"model_dim": OUT, **STACK}),
]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    rf.set_random_seed(0)
    rf.init_forward_step_run_ctx(step=0, epoch=1)


def write_stream(records: list[dict[str, NDArray[Any]]]) -> None:
    Path("in.rns").write_bytes(b"".join(safetensors.numpy.save(x, {"seq_tag": str(i)}) for i, x in enumerate(records)))


def initial_parameters(node: dict[str, Any]) -> dict[str, NDArray[np.float32]]:
    write_stream([{"data": np.ones((9, 64), np.float32), "classes": np.zeros(3, np.int32)}])
    config = {
        "train": "in.rns",
        "extern_data": {"data": {"dim": 64}, "classes": {"dim": 40, "sparse": True}},
        "network": {"output": node},
        "losses": {"sum": {"class": "as_is"}},
        "optimizer": {"class": "sgd"},
        "learning_rate": 1e-30,
        "batch_size": 100,
        "num_epochs": 1,
        "model": "model",
    }
    Path("config.json").write_text(json.dumps(config))
    subprocess.run(["rn-train", "--threads", "1", "config.json"], check=True)
    saved = safetensors.numpy.load_file("model.001.safetensors")
    return {name.removeprefix("output."): values for name, values in saved.items()}


@pytest.mark.parametrize(("kind", "inputs", "options"), MODULES)
def test_initial_parameters(kind: Callable[..., Any], inputs: tuple[Dim, ...], options: dict[str, Any]) -> None:
    node = {name: value.dimension if isinstance(value, Dim) else value for name, value in options.items()}
    node |= {"class": kind.__name__, "from": "bos:classes" if LABELS in inputs else "data"}
    got = initial_parameters(node | ({"encoder": "data"} if kind is TransformerDecoder else {}))
    for name, parameter in kind(*inputs, **options).named_parameters():
        if parameter.auxiliary:  # running statistics, which the one step has changed
            continue
        want = parameter.raw_tensor.detach().numpy()
        tolerance = 1e-20 + 5 * float(want.std()) / want.size**0.5
        for statistic in (np.min, np.max, np.mean, np.std):
            assert statistic(got[name]) == pytest.approx(statistic(want), abs=tolerance)


def describe(masked: NDArray[np.bool_]) -> list[NDArray[Any]]:
    """For each sequence: the share of masked frames and of masked channels, and the number of runs of each."""
    lines = [masked.all(axis=2), masked.all(axis=1)]
    return [line.mean(axis=1) for line in lines] + [(np.diff(1 * line, prepend=0) > 0).sum(axis=1) for line in lines]


@pytest.mark.parametrize("frames", [150, 450])
@pytest.mark.parametrize("steps", [(0, 1, 1), (0, 0, 1), (0, 0, 0)])
def test_specaugment(frames: int, steps: tuple[int, int, int]) -> None:
    count, channels = 500, 30
    options = {"only_on_train": False, "steps": steps, "max_consecutive_spatial_dims": 9}
    write_stream([{"data": np.ones((frames, channels), np.float32)}] * count)
    network = {"output": {"class": "specaugment", **options}}
    config = {"extern_data": {"data": {"dim": channels}}, "network": network, "batch_size": count * frames}
    Path("config.json").write_text(json.dumps(config))
    safetensors.numpy.save_file({}, "none.safetensors")
    subprocess.run(["rn-forward", "--config=config.json", "none.safetensors", "in.rns", "-o", "out.rns"], check=True)
    stream, outputs = Path("out.rns").read_bytes(), []
    at = 0
    while at < len(stream):
        start = at + 8 + int.from_bytes(stream[at : at + 8], "little")
        size = frames * channels if "output" in json.loads(stream[at + 8 : start]) else 0
        outputs.append(np.frombuffer(stream, np.float32, size, start))
        at = start + 4 * size

    batch, feature = Dim(count, name="batch"), Dim(channels, name="feature")
    time = Dim(Tensor("lengths", [batch], "int32", raw_tensor=torch.full([count], frames, dtype=torch.int32)))
    x = Tensor("x", [batch, time, feature], "float32", raw_tensor=torch.ones(count, frames, channels))
    y = rf.audio.specaugment(x, spatial_dim=time, feature_dim=feature, **options).copy_transpose(x.dims).raw_tensor
    ours = np.concatenate(outputs).reshape(count, frames, channels)
    for got, want in zip(describe(ours == 0), describe(y.numpy() == 0), strict=True):
        assert got.mean() == pytest.approx(want.mean(), abs=4 * want.std() * (2 / count) ** 0.5)
        assert got.std() == pytest.approx(want.std(), rel=0.15)
