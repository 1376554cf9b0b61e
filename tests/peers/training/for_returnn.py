"""The network of for_rn.py as a RETURNN user would write it."""

import numpy as np
import returnn.frontend as rf
from returnn.forward_iface import ForwardCallbackIface
from returnn.frontend.encoder.conformer import ConformerEncoder
from returnn.tensor import Dim, batch_dim

backend = "torch"
behavior_version = 30
torch_dataloader_opts = {"num_workers": 0}

frames, symbols, answers = Dim(None, name="frames"), Dim(9, name="symbols"), Dim(2, name="answers")
extern_data = {
    "data": {"dims": [batch_dim, frames, symbols], "dtype": "float32"},
    "classes": {"dims": [batch_dim, frames], "sparse_dim": answers, "dtype": "int32"},
}


class Tagger(rf.Module):
    def __init__(self):
        super().__init__()
        self.memory = rf.LSTM(symbols, Dim(12, name="memory"))
        self.encoder = ConformerEncoder(
            self.memory.out_dim,
            Dim(16, name="model"),
            input_layer=None,
            num_layers=1,
            ff_dim=Dim(24, name="hidden"),
            num_heads=2,
            conv_kernel_size=5,
            input_dropout=0.0,
            dropout=0.0,
            att_dropout=0.0,
        )
        self.output = rf.Linear(self.encoder.out_dim, answers)

    def __call__(self, x):
        x, _ = self.memory(x, state=self.memory.default_initial_state(batch_dims=[batch_dim]), spatial_dim=frames)
        return self.output(self.encoder(x, in_spatial_dim=frames)[0])


def get_model(**_):
    return Tagger()


def train_step(*, model, extern_data, **_):
    logits, classes = model(extern_data["data"]), extern_data["classes"]
    rf.cross_entropy(estimated=logits, estimated_type="logits", target=classes, axis=answers).mark_as_loss("ce")
    (rf.reduce_argmax(logits, axis=answers) != classes).mark_as_loss("fer", as_error=True)


def forward_step(*, model, extern_data, **_):
    model(extern_data["data"]).mark_as_default_output(shape=[batch_dim, frames, answers])


class SaveOutputs(ForwardCallbackIface):
    def init(self, **_):
        self.arrays = {}

    def process_seq(self, *, seq_tag, outputs, **_):
        self.arrays[seq_tag] = outputs["output"].raw_tensor

    def finish(self):
        np.savez("outputs.npz", **self.arrays)


forward_callback = SaveOutputs
