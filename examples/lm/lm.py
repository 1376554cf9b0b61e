# A Llama-style model of characters: 3 layers of 128, 0.6 million parameters. Four epochs make one pass over the text.
train = {"class": "TextDataset", "path": "out/train.txt", "seq_ordering": "random", "partition_epoch": 4}
dev = "out/dev.txt"

network = {
    "output": {
        "class": "TransformerDecoder",
        "from": "bos:data",
        "model_dim": 128,
        "num_layers": 3,
        "num_heads": 4,
        "pos_enc": None,
        "norm": {"class": "RMSNorm"},
        "ff": {"class": "FeedForwardGated"},
        "ff_dim": 320,
        "layer_opts": {"self_att": {"class": "RotaryPosCausalSelfAttention", "with_bias": False}},
        "dropout": 0.0,
        "att_dropout": 0.0,
    },
}
losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "eos:data", "use_normalized_loss": True}}
calculate_exp_loss = True

torch_amp = "bfloat16"
batch_size = 10_000
max_seqs = 16
optimizer = {"class": "adamw", "betas": (0.9, 0.98), "weight_decay": 0.05}
gradient_clip_global_norm = 1.0
num_epochs = 4
dynamic_learning_rate = {"epochs": [0, 0.3, num_epochs], "values": [1e-4, 4e-3, 1e-5]}
model = "out/model"
learning_rate_file = "out/learning_rates"
