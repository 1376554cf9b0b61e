# One Conformer with four heads, trained together: CTC, an attention decoder, a transducer, and an HMM for word times.
# The Makefile runs it in the folder of the tables.
words = ["</s>", "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
vocab = {"class": "Vocabulary", "labels": words, "bos_label": "</s>", "eos_label": "</s>", "unknown_label": None}
train = {"class": "TableDataset", "path": "train.tsv", "targets": vocab, "seq_ordering": "random"}
dev = "dev.tsv"

network = {
    "mel": {"class": "log_mel_filterbank_from_raw", "from": "data", "sampling_rate": 8000, "out_dim": 40},
    "norm": {"class": "BatchNorm", "from": "mel", "use_mask": True},
    "masked": {
        "class": "specaugment",
        "from": "norm",
        "max_consecutive_spatial_dims": 5,
        "max_consecutive_feature_dims": 5,
        "steps": (0, 100_000, 200_000),
    },
    "encoder": {
        "class": "ConformerEncoder",
        "from": "masked",
        "input_layer": {
            "class": "ConformerConvSubsample",
            "out_dims": [16, 32],
            "filter_sizes": [(3, 3), (3, 3)],
            "strides": [(2, 2), (2, 2)],
        },
        "out_dim": 96,
        "ff_dim": 256,
        "num_layers": 3,
        "num_heads": 4,
        "conv_kernel_size": 9,
    },
    "output": {"class": "Linear", "from": "encoder"},
    "states": {"class": "Linear", "from": "encoder"},
    # The Conformer knows only relative positions. An LSTM can count the words, so the decoder finds its place.
    "counter": {"class": "LSTM", "from": "encoder", "out_dim": 96},
    "memory": {"class": "add", "from": ["encoder", "counter"]},
    "decoder": {
        "class": "TransformerDecoder",
        "from": "bos:classes",
        "encoder": "memory",
        "model_dim": 96,
        "ff_dim": 256,
        "num_layers": 2,
        "num_heads": 4,
        "share_embedding": False,
    },
    "embedding": {"class": "Embedding", "from": "bos:classes", "out_dim": 32},
    "prediction": {"class": "LSTM", "from": "embedding", "out_dim": 96},
    "joint": {"class": "transducer_joint", "from": ["memory", "prediction"]},
    "squashed": {"class": "tanh", "from": "joint"},
    "lattice": {"class": "Linear", "from": "squashed"},
}
losses = {
    "ctc": {"class": "ctc_loss", "from": "output", "target": "data:classes", "use_normalized_loss": True},
    "ce": {
        "class": "cross_entropy",
        "from": "decoder",
        "target": "eos:classes",
        "label_smoothing": 0.1,
        "use_normalized_loss": True,
    },
    "rnnt": {"class": "transducer_loss", "from": "lattice", "target": "data:classes", "use_normalized_loss": True},
    "hmm": {"class": "hmm_loss", "from": "states", "target": "data:classes", "use_normalized_loss": True, "scale": 0.1},
}

rf_dropout_broadcast = False
batch_size = 1_000_000
max_seqs = 16
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.05}
gradient_clip_global_norm = 5.0
num_epochs = 6
dynamic_learning_rate = {"epochs": [0, 0.7, num_epochs], "values": [1e-4, 2e-3, 1e-5]}
model = "model"
learning_rate_file = "learning_rates"
