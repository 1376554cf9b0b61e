# A Transformer from letters to phones: 4 + 2 layers of 128, 1.1 million parameters.
labels = {"bos_label": "</s>", "eos_label": "</s>", "unknown_label": None}
train = {
    "class": "TextDataset",
    "path": "out/train.tsv",
    "parallel": True,
    "vocab": dict(labels, **{"class": "CharacterTargets", "vocab_file": "out/letters"}),
    "targets": dict(labels, **{"class": "Vocabulary", "vocab_file": "out/phones"}),
    "seq_ordering": "random",
}
dev = "out/dev.tsv"

size = {"model_dim": 128, "num_heads": 4, "dropout": 0.05, "att_dropout": 0.0}
size["ff"] = {"class": "FeedForwardGated", "ff_dim": 256}
network = {
    "encoder": {
        "class": "TransformerEncoder",
        "from": "data",
        "num_layers": 4,
        "layer_opts": {"self_att": {"class": "RotaryPosSelfAttention"}},
        **size,
    },
    "output": {"class": "TransformerDecoder", "from": "bos:classes", "encoder": "encoder", "num_layers": 2, **size},
}
losses = {
    "ce": {
        "class": "cross_entropy",
        "from": "output",
        "target": "eos:classes",
        "label_smoothing": 0.1,
        "use_normalized_loss": True,
    },
    "fer": {"class": "frame_error", "from": "output", "target": "eos:classes"},
}
search = {"decoder": "output", "beam_size": 4, "length_normalization_exponent": 0}

rf_dropout_broadcast = False
torch_amp = "bfloat16"
batch_size = 10_000
max_seqs = 128
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.1}
gradient_clip_global_norm = 1.0
num_epochs = 14
dynamic_learning_rate = {"epochs": [0, 0.5, num_epochs], "values": [1e-4, 2.5e-3, 1e-5]}
model = "out/model"
learning_rate_file = "out/learning_rates"
