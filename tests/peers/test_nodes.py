"""Single nodes give what RETURNN gives, or PyTorch where RETURNN cannot run them."""

import itertools
import json
import subprocess

import numpy as np
import pytest
import returnn.frontend as rf
import safetensors.numpy
import torch
from returnn.tensor import Dim, Tensor
from returnn.util.basic import BehaviorVersion

BehaviorVersion.set(30)
rf.select_backend_torch()

LENGTHS = [11, 8, 9, 10]
CHANNELS = Dim(4, name="channels")
PLANES = [Dim(7, name="height"), Dim(6, name="width")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def run_rn(node, parameters, sequences):
    extern_data = {key: {"shape": [None, *value.shape[1:]]} for key, value in sequences[0].items()}
    with open("config.json", "w") as config:
        json.dump({"extern_data": extern_data, "network": {"output": node}}, config)
    safetensors.numpy.save_file({f"output.{name}": value for name, value in parameters.items()}, "model.safetensors")
    stream = b"".join(safetensors.numpy.save(keys, {"seq_tag": str(i)}) for i, keys in enumerate(sequences))
    command = ["rn-forward", "--threads", "1", "--config", "config.json", "--type", "jsonl", "model.safetensors", "-"]
    lines = subprocess.run(command, input=stream, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return [np.array(json.loads(line)["output"]) for line in lines]


def randomise(module):
    parameters = dict(module.named_parameters()) if module else {}
    for parameter in parameters.values():
        parameter.raw_tensor.data.uniform_(-0.7, 0.7)
    return {name: parameter.raw_tensor.detach().numpy() for name, parameter in parameters.items()}


def random_frames(length, static):
    return torch.randn(length, *[dim.dimension for dim in static]).numpy()


def as_batch(frames, static, batch):
    """One sequence, as a batch of its own so that no padding can reach it."""
    lengths = Tensor("lengths", [batch], "int32", raw_tensor=torch.tensor([len(frames)], dtype=torch.int32))
    time = Dim(lengths, name="time")
    x = Tensor("x", [batch, time, *static], "float32", raw_tensor=torch.tensor(frames[None]), feature_dim=static[-1])
    return x, time


def check(node, reference, module=None, static=(CHANNELS,)):
    """reference(x, time) gives RETURNN's result, and its axes behind the batch in rn's order."""
    parameters = randomise(module)
    sequences = [{"data": random_frames(length, static)} for length in LENGTHS]
    for got, sequence in zip(run_rn(node, parameters, sequences), sequences, strict=True):
        batch = Dim(1, name="batch")
        y, axes = reference(*as_batch(sequence["data"], static, batch))
        assert_same(got, y.copy_transpose([batch, *axes]).raw_tensor[0])


def assert_same(got, expected):
    assert got.shape == tuple(expected.shape)
    np.testing.assert_allclose(got, expected.detach().numpy(), atol=2e-5, rtol=1e-4)


def check_sliding(node, function, dims, out_dim, module=None):
    def reference(x, time):
        y, spatial = function(x, [time, *PLANES[: dims - 1]])
        return y, [*spatial, out_dim]

    check(node, reference, module, (*PLANES[: dims - 1], CHANNELS))


def check_convolution(name, dims, options):
    out_dim = Dim(6, name="out")
    module = getattr(rf, name)(CHANNELS, out_dim, **options)

    def call(x, spatial):
        if dims > 1:
            return module(x, in_spatial_dims=spatial)
        y, time = module(x, in_spatial_dim=spatial[0])
        return y, [time]

    check_sliding({"class": name, "out_dim": 6, **options}, call, dims, out_dim, module)


def per_axis(sizes, dims):
    return sizes[0] if dims == 1 else list(sizes[:dims])


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("padding", ["same", "valid", 1])
@pytest.mark.parametrize(
    ("size", "strides", "dilation", "groups"),
    [
        ((3, 2, 3), (1, 1, 1), (1, 1, 1), 1),
        ((4, 3, 1), (2, 3, 2), (1, 1, 1), 2),
        ((3, 4, 2), (3, 2, 1), (1, 1, 1), 1),
        ((2, 2, 2), (1, 1, 1), (3, 2, 1), 2),
    ],
)
def test_convolution(dims, padding, size, strides, dilation, groups):
    sizes = {"filter_size": size, "strides": strides, "dilation_rate": dilation}
    options = {name: per_axis(value, dims) for name, value in sizes.items()}
    check_convolution(f"Conv{dims}d", dims, {**options, "padding": padding, "groups": groups})


def check_against_torch(node, shapes, reference):
    parameters = {name: torch.randn(shape) for name, shape in shapes.items()}
    sequences = [{"data": random_frames(length, [CHANNELS])} for length in [*LENGTHS, 1]]
    outputs = run_rn(node, {name: value.numpy() for name, value in parameters.items()}, sequences)
    for got, sequence in zip(outputs, sequences, strict=True):
        assert_same(got, reference(torch.tensor(sequence["data"]).T, **parameters).T)


def test_odd_dilated_convolution_with_same_padding():
    node = {"class": "Conv1d", "out_dim": 3, "filter_size": 3, "dilation_rate": 2, "padding": "same"}
    shapes = {"filter": (3, 4, 3), "bias": (3,)}
    check_against_torch(node, shapes, lambda x, filter, bias: torch.conv1d(x, filter, bias, 1, "same", 2))


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize(("size", "strides"), [((4, 3, 1), (2, 1, 1)), ((2, 3, 2), None), ((3, 2, 4), (2, 2, 3))])
def test_transposed_convolution(dims, size, strides):
    options = {"filter_size": per_axis(size, dims), "strides": strides and per_axis(strides, dims), "padding": "valid"}
    check_convolution(f"TransposedConv{dims}d", dims, options)


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"strides": 2, "remove_padding": 1}, lambda *inputs: torch.conv_transpose1d(*inputs, 2)[:, :-1]),
        ({"strides": 2, "padding": 1, "output_padding": 1}, lambda *inputs: torch.conv_transpose1d(*inputs, 2, 1, 1)),
        ({"strides": 3, "output_padding": 2}, lambda *inputs: torch.conv_transpose1d(*inputs, 3, 0, 2)),
        ({"strides": 5}, lambda *inputs: torch.conv_transpose1d(*inputs, 5, 0, 2)),
    ],
)
def test_transposed_convolution_beyond_returnn(options, reference):
    node = {"class": "TransposedConv1d", "out_dim": 3, "filter_size": 3, "padding": "valid", **options}
    check_against_torch(node, {"filter": (4, 3, 3), "bias": (3,)}, lambda x, filter, bias: reference(x, filter, bias))


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (4, 2), (5, 2), (2, 2)])
def test_transposed_convolution_with_same_padding_is_the_gradient_of_such_a_convolution(size, stride):
    def reference(x, filter):
        wide = torch.zeros(3, x.shape[1] * stride, requires_grad=True)
        padded = torch.nn.functional.pad(wide, ((size - stride) // 2, (size - stride + 1) // 2))
        return torch.autograd.grad(torch.conv1d(padded, filter, None, stride), wide, x)[0]

    node = {"class": "TransposedConv1d", "out_dim": 3, "filter_size": size, "strides": stride, "padding": "same"}
    check_against_torch({**node, "with_bias": False}, {"filter": (4, 3, size)}, reference)


@pytest.mark.parametrize("dims", [1, 2, 3])
@pytest.mark.parametrize("mode", ["max", "avg"])
@pytest.mark.parametrize("padding", ["same", "valid", 1])
@pytest.mark.parametrize(("size", "strides"), [((2, 3, 2), None), ((3, 3, 3), (1, 1, 1)), ((3, 2, 4), (2, 2, 3))])
def test_pooling(dims, mode, padding, size, strides):
    options = {"mode": mode, "padding": padding, "pool_size": per_axis(size, dims)}
    options["strides"] = strides and per_axis(strides, dims)

    def call(x, spatial):
        return rf.pool(x, in_spatial_dims=spatial, nd=dims, **options)

    check_sliding({"class": f"pool{dims}d", **options}, call, dims, CHANNELS)


@pytest.mark.parametrize("groups", [1, 2])
def test_group_norm(groups):
    channels = Dim(6, name="channels")
    module = rf.GroupNorm(channels, num_groups=groups)
    node = {"class": "GroupNorm", "num_groups": groups}
    check(node, lambda x, time: (module(x), [time, channels]), module, [channels])


def test_spatial_group_norm():
    module = rf.GroupNormSpatial(CHANNELS, num_groups=2)
    node = {"class": "GroupNormSpatial", "num_groups": 2}
    check(node, lambda x, time: (module(x, spatial_dim=time), [time, CHANNELS]), module)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"zoneout_factor_cell": 0.15, "zoneout_factor_output": 0.05},
        {"zoneout_factor_output": 0.3, "use_zoneout_output": False, "with_bias": False},
        {"forget_bias": 1.0, "parts_order": "jifo"},
    ],
)
def test_zoneout_lstm(options):
    module = rf.ZoneoutLSTM(CHANNELS, Dim(3, name="out"), **options)

    def reference(x, time):
        state = module.default_initial_state(batch_dims=x.dims[:1])
        return module(x, state=state, spatial_dim=time)[0], [time, module.out_dim]

    check({"class": "ZoneoutLSTM", "out_dim": 3, **options}, reference, module)


HEADS = {"num_heads": 2, "key_dim_total": 8, "value_dim_total": 6}
RELATIVE = [
    {"with_linear_pos": False},
    {"with_pos_bias": False, "separate_pos_emb_per_head": False},
    {"learnable_pos_emb": True, "learnable_pos_emb_clipping": 3, "with_linear_pos": False},
]


def head_dims():
    return {name: Dim(size, name=name) for name, size in HEADS.items()}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *itertools.product(
            [kind + causal + "SelfAttention" for kind in ["", "RotaryPos", "RelPos"] for causal in ["", "Causal"]],
            [{}, {"proj_dim": 5, "with_bias": False}],
        ),
        *itertools.product(["RelPosSelfAttention", "RelPosCausalSelfAttention"], RELATIVE),
    ],
)
def test_self_attention(name, options):
    projection = Dim(options["proj_dim"], name="out") if "proj_dim" in options else None
    module = getattr(rf, name)(CHANNELS, **head_dims(), **{**options, "proj_dim": projection})

    def reference(x, time):
        y = module(x, axis=time)
        return y[0] if "Causal" in name else y, [time, module.out_dim]

    check({"class": name, **HEADS, **options}, reference, module)


def test_cross_attention():
    encoded, batch = Dim(5, name="encoded"), Dim(1, name="batch")
    module = rf.CrossAttention(encoded, CHANNELS, Dim(3, name="out"), **head_dims())
    sequences = [{"data": random_frames(n, [CHANNELS]), "memory": random_frames(13 - n, [encoded])} for n in LENGTHS]
    node = {"class": "CrossAttention", "encoder": "data:memory", "proj_dim": 3, **HEADS}
    for got, sequence in zip(run_rn(node, randomise(module), sequences), sequences, strict=True):
        memory, frames = as_batch(sequence["memory"], [encoded], batch)
        queries, time = as_batch(sequence["data"], [CHANNELS], batch)
        y = module(queries, module.transform_encoder(memory, axis=frames))
        assert_same(got, y.copy_transpose([batch, time, module.out_dim]).raw_tensor[0])


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window_left": 0, "pad_value": 2},
        {"window_right": 0},
        {"stride": 3},
        {"padding": "valid"},
        {"padding": "valid", "stride": 2},
    ],
)
def test_window(size, options):
    def reference(x, time):
        window = Dim(size, name="window")
        y, out_time = rf.window(x, spatial_dim=time, window_dim=window, **{"pad_value": 0, **options})
        return y, [out_time, window, CHANNELS]

    check({"class": "window", "window_dim": size, **options}, reference)


@pytest.mark.parametrize("options", [{"value": 1.5}, {"mode": "reflect"}, {"mode": "replicate"}, {"mode": "circular"}])
def test_pad(options):
    def reference(x):
        return torch.nn.functional.pad(x[None, None], (0, 1, 3, 2), **options)[0, 0]

    sequences = [{"data": random_frames(length, [CHANNELS])} for length in LENGTHS]
    node = {"class": "pad", "axes": ["time", "feature"], "padding": [(3, 2), (0, 1)], **options}
    for got, sequence in zip(run_rn(node, {}, sequences), sequences, strict=True):
        assert_same(got, reference(torch.tensor(sequence["data"])))


@pytest.mark.parametrize("axis", ["time", "feature"])
@pytest.mark.parametrize("options", [{"start": 1}, {"end": -1}, {"start": 1, "end": 3}, {"start": 1, "size": 2}])
def test_slice(axis, options):
    def reference(x, time):
        y, cut = rf.slice(x, axis=time if axis == "time" else CHANNELS, **options)
        return y, [cut, CHANNELS] if axis == "time" else [time, cut]

    check({"class": "slice", "axis": axis, **options}, reference)


@pytest.mark.parametrize(
    "name", ["relu", "sigmoid", "tanh", "swish", "gelu", "relu_square", "elu", "selu", "log_sigmoid"]
)
def test_function(name):
    check({"class": name}, lambda x, time: (getattr(rf, name)(x), [time, CHANNELS]))


def test_gating():
    def reference(x, time):
        y, half = rf.gating(x)
        return y, [time, half]

    check({"class": "gating"}, reference)
