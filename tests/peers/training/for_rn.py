network = {
    "memory": {"class": "LSTM", "from": "data", "out_dim": 12},
    "encoder": {
        "class": "ConformerEncoder",
        "from": "memory",
        "out_dim": 16,
        "input_layer": None,
        "num_layers": 1,
        "ff_dim": 24,
        "num_heads": 2,
        "conv_kernel_size": 5,
        "input_dropout": 0.0,
        "dropout": 0.0,
        "att_dropout": 0.0,
    },
    "output": {"class": "Linear", "from": "encoder"},
}
losses = {
    "ce": {"class": "cross_entropy", "from": "output", "target": "data:classes"},
    "fer": {"class": "frame_error", "from": "output", "target": "data:classes"},
}
