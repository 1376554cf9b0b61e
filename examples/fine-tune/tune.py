# Fine-tuning, part 2: the encoder is loaded and frozen, and a new output layer learns from a tenth of the data.
#     rn-train base.py tune.py
train = {"class": "Task12AXDataset", "num_seqs": 100, "fixed_random_seed": 2}
network = {
    "encoder": {"class": "LSTM", "from": "data", "out_dim": 32, "trainable": False},
    "head": {"class": "Linear", "from": "encoder"},
}
losses = {
    "ce": {"class": "cross_entropy", "from": "head", "target": "data:classes"},
    "fer": {"class": "frame_error", "from": "head", "target": "data:classes"},
}
# To train the encoder gently instead, drop `trainable` and add "learning_rate_multipliers": {"encoder": 0.1}.
optimizer = {"class": "adam"}
learning_rate = 0.1
preload_from_files = {
    "base": {"filename": "out/base.004.safetensors", "init_for_train": True, "ignore_params_prefixes": ["head."]},
}
model = "out/tuned"
learning_rate_file = "out/tuned.learning_rates"
