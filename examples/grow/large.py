# Stage 2: twice as deep, with feed-forward blocks twice as wide. Each stage is a training with its own `model`.
#     rn-train small.py large.py
network = {
    "encoder": {
        "class": "ConformerEncoder",
        "from": "data",
        "input_layer": None,
        "out_dim": 16,
        "conv_kernel_size": 7,
        "num_layers": 2,
        "ff_dim": 32,
    },
    "output": {"class": "Linear", "from": "encoder"},
}
preload_from_files = {
    "small": {
        "filename": "out/small.002.safetensors",
        "init_for_train": True,
        # For what the checkpoint lacks or has in another shape. Old values fill the start of each axis.
        "custom_missing_load_func": [
            {"pattern": "encoder.layers.0.*", "from": "encoder.layers.0.*", "fill": "init"},
            {"pattern": "encoder.layers.1.*", "from": "encoder.layers.0.*", "fill": "init"},
        ],
    },
}
model = "out/large"
learning_rate_file = "out/large.learning_rates"
