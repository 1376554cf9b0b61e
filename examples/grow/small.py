# A network that grows in stages, stage 1: one Conformer layer with a narrow feed-forward block.
#     rn-train small.py
train = {"class": "Task12AXDataset", "num_seqs": 300}
dev = {"class": "Task12AXDataset", "num_seqs": 50, "fixed_random_seed": 1}
network = {
    "encoder": {
        "class": "ConformerEncoder",
        "from": "data",
        "input_layer": None,
        "out_dim": 16,
        "conv_kernel_size": 7,
        "num_layers": 1,
        "ff_dim": 16,
    },
    "output": {"class": "Linear", "from": "encoder"},
}
losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "data:classes"}}
optimizer = {"class": "adam"}
learning_rate = 0.005
max_seqs = 10
num_epochs = 2
model = "out/small"
learning_rate_file = "out/small.learning_rates"
