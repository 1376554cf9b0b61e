"""The models of workloads.py in RETURNN's frontend. RETURNN reads this after a config that names the `workload`."""

from typing import Any

import returnn.frontend as rf
from returnn.config import get_global_config
from returnn.forward_iface import ForwardCallbackIface
from returnn.frontend.decoder.transformer import FeedForwardGated, TransformerDecoder
from returnn.frontend.encoder.conformer import ConformerConvSubsample, ConformerEncoder
from returnn.tensor import Dim, Tensor, TensorDict, batch_dim

backend, behavior_version, cache_size = "torch", 30, "0"
torch_dataloader_opts = {"num_workers": 0}  # its fastest setting on few cores

WORKLOAD = get_global_config().typed_value("workload")
TIME, LABELS = Dim(None, name="time"), Dim(None, name="labels")
INPUT = Dim({"conv": 9, "lm": 8000}.get(WORKLOAD, 1), name="input")
CLASSES = Dim(2 if WORKLOAD == "conv" else 500, name="classes")
MEL, WITH_BLANK = Dim(40, name="mel"), Dim(501, name="with_blank")

if WORKLOAD == "lm":
    extern_data = {"data": {"dims": [batch_dim, TIME], "sparse_dim": INPUT, "dtype": "int32"}}
else:
    extern_data = {
        "data": {"dims": [batch_dim, TIME, INPUT], "dtype": "float32"},
        "classes": {
            "dims": [batch_dim, TIME if WORKLOAD == "conv" else LABELS],
            "sparse_dim": CLASSES,
            "dtype": "int32",
        },
    }


def sized(size: int) -> Dim:
    """RETURNN sorts dimensions by name, so each needs one."""
    return Dim(size, name=f"size {size}")


def mark_cross_entropy(logits: Tensor, targets: Tensor, normalised: bool) -> None:
    logits, frames = rf.pack_padded(logits, dims=targets.dims, enforce_sorted=False)
    targets, _ = rf.pack_padded(targets, dims=targets.dims, enforce_sorted=False, out_dim=frames)
    loss = rf.cross_entropy(estimated=logits, target=targets, axis=targets.sparse_dim, estimated_type="logits")
    loss.mark_as_loss("loss", use_normalized_loss=normalised)


class Conv(rf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = rf.Conv1d(INPUT, sized(50), 5, padding="same")
        self.second = rf.Conv1d(self.first.out_dim, sized(100), 5, padding="same")
        self.output = rf.Conv1d(self.second.out_dim, CLASSES, 5, padding="same")

    def mark_loss(self, batch: TensorDict) -> None:
        x = batch["data"]
        for layer in (self.first, self.second):
            x = rf.relu(layer(x, in_spatial_dim=TIME)[0])
        mark_cross_entropy(self.output(x, in_spatial_dim=TIME)[0], batch["classes"], normalised=False)


class Recogniser(rf.Module):
    def recognise(self, batch: TensorDict) -> tuple[Tensor, Dim]:
        samples = rf.squeeze(batch["data"], axis=INPUT)
        mel, frames = rf.audio.log_mel_filterbank_from_raw(
            samples, in_spatial_dim=TIME, out_dim=MEL, sampling_rate=8000
        )
        encoded, frames = self.encode(mel, frames)
        return self.output(encoded), frames

    def mark_loss(self, batch: TensorDict) -> None:
        logits, frames = self.recognise(batch)
        loss = rf.ctc_loss(
            logits=logits,
            targets=batch["classes"],
            input_spatial_dim=frames,
            targets_spatial_dim=LABELS,
            blank_index=500,
        )
        loss.mark_as_loss("loss", custom_inv_norm_factor=LABELS.get_size_tensor(), use_normalized_loss=True)


class BothWays(rf.Module):
    def __init__(self, in_dim: Dim) -> None:
        super().__init__()
        self.on, self.back = rf.LSTM(in_dim, sized(256)), rf.LSTM(in_dim, sized(256))
        self.out_dim = self.on.out_dim + self.back.out_dim

    def __call__(self, x: Tensor, frames: Dim) -> Tensor:
        on, back = (
            lstm(source, state=lstm.default_initial_state(batch_dims=[batch_dim]), spatial_dim=frames)[0]
            for lstm, source in ((self.on, x), (self.back, rf.reverse_sequence(x, axis=frames)))
        )
        return rf.concat((on, self.on.out_dim), (rf.reverse_sequence(back, axis=frames), self.back.out_dim))[0]


class Blstm(Recogniser):
    def __init__(self) -> None:
        super().__init__()
        self.norm = rf.LayerNorm(MEL)
        self.first = BothWays(MEL)
        self.second = BothWays(self.first.out_dim)
        self.third = BothWays(self.second.out_dim)
        self.output = rf.Linear(self.third.out_dim, WITH_BLANK)

    def encode(self, mel: Tensor, frames: Dim) -> tuple[Tensor, Dim]:
        x, frames = rf.max_pool1d(
            self.first(self.norm(mel), frames), pool_size=3, padding="same", in_spatial_dim=frames
        )
        return self.third(self.second(x, frames), frames), frames


class Conformer(Recogniser):
    def __init__(self) -> None:
        super().__init__()
        front = ConformerConvSubsample(
            MEL, out_dims=[sized(32), sized(64)], filter_sizes=[(3, 3)] * 2, strides=[(2, 2)] * 2
        )
        self.encoder = ConformerEncoder(
            MEL, sized(256), ff_dim=sized(1024), num_layers=6, num_heads=4, input_layer=front
        )
        self.output = rf.Linear(self.encoder.out_dim, WITH_BLANK)

    def encode(self, mel: Tensor, frames: Dim) -> tuple[Tensor, Dim]:
        return self.encoder(rf.audio.specaugment(mel, spatial_dim=frames, feature_dim=MEL), in_spatial_dim=frames)


class LanguageModel(rf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.output = TransformerDecoder(
            None,
            INPUT,
            sized(384),
            ff_dim=sized(1024),
            num_layers=4,
            num_heads=6,
            pos_enc=None,
            norm=rf.build_dict(rf.RMSNorm),
            ff=rf.build_dict(FeedForwardGated),
            layer_opts={"self_att": rf.build_dict(rf.RotaryPosCausalSelfAttention, with_bias=False)},
        )

    def mark_loss(self, batch: TensorDict) -> None:
        begun, (steps,) = rf.pad(batch["data"], axes=[TIME], padding=[(1, 0)], value=0)
        ended, _ = rf.pad(batch["data"], axes=[TIME], padding=[(0, 1)], value=0, out_dims=[steps])
        logits, _ = self.output(
            begun, spatial_dim=steps, state=self.output.default_initial_state(batch_dims=[batch_dim])
        )
        mark_cross_entropy(logits, ended, normalised=True)


def get_model(**_: Any) -> rf.Module:
    return {"conv": Conv, "blstm": Blstm, "conformer": Conformer, "lm": LanguageModel}[WORKLOAD]()


def train_step(*, model: rf.Module, extern_data: TensorDict, **_: Any) -> None:
    model.mark_loss(extern_data)


def forward_step(*, model: Recogniser, extern_data: TensorDict, **_: Any) -> None:
    logits, frames = model.recognise(extern_data)
    rf.reduce_argmax(logits, axis=WITH_BLANK).mark_as_default_output(shape=[batch_dim, frames])


forward_callback = ForwardCallbackIface()
