"""TensorBoard, safetensors, PyTorch and RETURNN read what rn-train writes, and a training changes hands both ways."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from returnn.learning_rate_control import ConstantLearningRate
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HERE = Path(__file__).parent
RECIPE = HERE / "training" / "recipe.py"


def run(*words, status=0):
    result = subprocess.run([*map(str, words)], capture_output=True, text=True)
    assert result.returncode == status, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def place(folder):
    return ["++model", f"{folder}/model", "++learning_rate_file", f"{folder}/learning_rates"]


def rn_train(folder, *overrides, status=0):
    run("rn-train", RECIPE, HERE / "training" / "for_rn.py", *place(folder), *overrides, status=status)


def returnn(folder, *overrides):
    run(sys.executable, "-m", "returnn", RECIPE, HERE / "training" / "for_returnn.py", *place(folder), *overrides)


def history(folder):
    """As RETURNN's own reader sees the file."""
    control = ConstantLearningRate(default_learning_rate=1, filename=f"{folder}/learning_rates")
    return {
        number: {"rate": epoch.learning_rate, **{k: v for k, v in epoch.error.items() if "_loss_" in k}}
        for number, epoch in control.epoch_data.items()
        if epoch.error
    }


def assert_like_returnn(folder, weights, reference):
    expected = history(reference)
    assert list(history(folder)) == list(expected) == [1, 2, 3]
    for number, epoch in history(folder).items():
        assert epoch == pytest.approx(expected[number], rel=1e-4)
    theirs = torch.load(reference / "model.003.pt")["model"]
    assert set(weights) == set(theirs)
    for name, tensor in theirs.items():
        # BatchNorm cancels the bias before it, whose gradient is thus rounding noise, which Adam scales up.
        is_noise = name.endswith(("depthwise_conv.bias", "norm.running_mean"))
        assert (weights[name] - tensor).abs().max() <= (2e-3 if is_noise else 1e-4), name


@pytest.fixture(autouse=True)
def work_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(name="reference", scope="module")
def three_epochs_of_returnn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("returnn")
    returnn(folder)
    epochs = history(folder)
    assert epochs[3]["rate"] < epochs[2]["rate"], "the schedule should have a part in epoch 3"
    assert epochs[3]["train_loss_ce"] < 0.99 * epochs[2]["train_loss_ce"], "and so should training"
    return folder


def test_two_epochs_of_returnn_and_one_of_ours_are_like_three_of_returnn(reference):
    returnn("out", "++num_epochs", 2)
    rn_train("out")
    assert not Path("out/model.002.safetensors").exists()
    assert_like_returnn("out", safetensors.torch.load_file("out/model.003.safetensors"), reference)


def test_returnn_goes_on_from_an_epoch_of_ours(reference):
    returnn("out", "++num_epochs", 1)
    rn_train("out", "++num_epochs", 2)
    run("rn-ckpt-convert", "out/model.002.safetensors", "-o", "out/model.002.pt")
    run("rn-ckpt-convert", "out/model.002.opt.safetensors", "-o", "out/model.002.opt.pt")
    returnn("out")
    assert_like_returnn("out", dict(torch.load("out/model.003.pt")["model"]), reference)


def test_returnn_gives_our_outputs_from_our_weights():
    rn_train("out")
    run("rn-ckpt-convert", "out/model.003.safetensors", "-o", "ours.pt")
    returnn("theirs", "++task", "forward", "++load", "ours.pt", "++forward_data", "dev")
    theirs = np.load("outputs.npz")
    lines = run("rn-forward", "--type", "jsonl", "out/model.003.safetensors", f"{RECIPE}:dev").splitlines()
    ours = {line["seq_tag"]: line["output"] for line in map(json.loads, lines)}
    assert len(ours) == 12 and set(ours) == set(theirs)
    for tag, output in ours.items():
        np.testing.assert_allclose(output, theirs[tag], rtol=0, atol=2e-5)


def test_safetensors_and_torch_read_a_trainings_files():
    rn_train("out", "++weight_average_decay", 0.9)
    model = safetensors.torch.load_file("out/model.best.safetensors")
    assert model["output.weight"].shape == (16, 2)
    assert safetensors.torch.load_file("out/model.003.avg.safetensors").keys() == model.keys()
    assert safetensors.torch.load_file("out/model.003.opt.safetensors")["output.weight:exp_avg"].shape == (16, 2)
    metadata = safetensors.safe_open("out/model.best.safetensors", "pt").metadata()
    assert json.loads(metadata["rn.config"])["num_epochs"] == 3
    run("rn-ckpt-convert", "out/model.best.safetensors", "-o", "best.pt")
    loaded = torch.load("best.pt", weights_only=True)
    torch.testing.assert_close(dict(loaded["model"]), model, rtol=0, atol=0)
    assert (loaded["epoch"], loaded["step"]) == (int(metadata["epoch"]), int(metadata["step"]))


def curves(folder):
    events = EventAccumulator(folder).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_tensorboard_shows_the_curves_that_returnn_would_draw(reference):
    options = ["++use_tensorboard", "True", "++import_model_train_epoch1", reference / "model.003.pt"]
    returnn("theirs", *options)
    (their_run,) = Path("runs").iterdir()
    their_run.rename("theirs/runs")
    rn_train("out", *options)
    ours, theirs = curves("runs"), curves("theirs/runs")
    assert set(ours) == {"train/ce", "train/fer", "train/learning_rate", "dev/ce", "dev/fer"}
    for tag, points in ours.items():
        np.testing.assert_allclose(points, theirs[tag], rtol=1e-3, err_msg=tag)


def test_tensorboard_shows_a_repeated_epoch_once():
    rn_train("unbroken", "++use_tensorboard", "True")
    shutil.move("runs", "unbroken/runs")
    rn_train("out", "++use_tensorboard", "True")
    Path("out/model.003.safetensors").write_bytes(b"")
    rn_train("out", "++use_tensorboard", "True")
    assert curves("runs") == curves("unbroken/runs")
