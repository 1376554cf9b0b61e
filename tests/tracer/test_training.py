"""Whole trainings beside RETURNN's, which start from the same weights."""

import os
import shutil

import h5py
import numpy
import pytest
import torch


def test_a_step_that_changes_trains_as_in_returnn_resumes_and_decodes_without_python(folder):
    config = folder.config("stages.config")
    folder.returnn(config, "++model", "theirs/model", "++learning_rate_file", "theirs/scores")
    folder.run("rn-train", config, "++num_epochs", "2")
    resumed = folder.run("rn-train", config)
    assert "padding" not in resumed.stderr
    ours, theirs = folder.scores("scores"), folder.scores("theirs/scores")
    assert ["train_loss_late" in epoch for epoch in ours] == [False, True, True]
    assert ours == [pytest.approx(epoch, rel=1e-3) for epoch in theirs]

    for name in ("model.003.pt", "model.003.opt.pt"):
        (folder.path / "theirs" / name).rename(folder.path / f"their-{name}")
    folder.run("rn-train", config, "++model", "theirs/model", "++learning_rate_file", "theirs/scores")
    assert folder.scores("theirs/scores")[2] == pytest.approx(theirs[2], rel=1e-3)

    folder.run("rn-ckpt-convert", "model.003.safetensors", "-o", "ours.pt")
    weights = [torch.load(folder.path / name)["model"] for name in ("ours.pt", "their-model.003.pt")]
    weights[1]["ceiling"].nan_to_num_()
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4, check_dtype=False)

    data = '{"class": "Task12AXDataset", "num_seqs": 2}'
    folder.run("rn-dump-dataset", data, "-o", "in.hdf")
    without_python = {**os.environ, "PATH": "/nowhere", "RN_PYTHON": "/nowhere"}
    folder.run(shutil.which("rn-forward"), "model.003.safetensors", "in.hdf", "-o", "out.hdf", env=without_python)
    frames = h5py.File(folder.path / "in.hdf")["inputs"][:]
    found = h5py.File(folder.path / "out.hdf")["targets/data/output"][:]
    state = weights[1]
    hidden = torch.tensor(frames) @ state["embed.weight"].T
    statistics = [state[f"norm.{name}"] for name in ("running_mean", "running_var", "weight", "bias")]
    hidden = torch.nn.functional.batch_norm(hidden, *statistics).tanh().minimum(state["ceiling"])
    expected = (hidden @ state["out.weight"].T + state["out.bias"]).softmax(-1)
    numpy.testing.assert_allclose(found, expected, atol=1e-3)


def test_random_layers_have_returnns_distributions(folder):
    config = folder.config("chance.config")
    folder.returnn(config, "++model", "theirs/model", "++learning_rate_file", "theirs/scores")
    folder.run("rn-train", config)
    # Each score is a mean over 600 steps. The most scattered has a standard error of 1.2 %.
    assert folder.scores("scores")[0] == pytest.approx(folder.scores("theirs/scores")[0], rel=0.06)


@pytest.mark.parametrize("group", ["time", "lattices"])
def test_bfloat16_activations_only_round_a_traced_model(folder, group):
    folder.config("blocks.py")
    train = ["rn-train", folder.config("blocks.config"), "++group", group, "++optimizer", '{"class": "sgd"}']
    train += ["++learning_rate", "0.1"]
    on_any_cpu = {**os.environ, "RN_EMULATE_BFLOAT16": "1"}
    folder.run(*train, "++model", "exact/model", "++learning_rate_file", "exact/scores")
    train += ["++torch_amp", "bfloat16"]
    folder.run(*train, "++model", "rounded/model", "++learning_rate_file", "rounded/scores", env=on_any_cpu)
    (exact,), (rounded,) = folder.scores("exact/scores"), folder.scores("rounded/scores")
    assert rounded != exact
    assert rounded == pytest.approx(exact, abs=5e-3)
