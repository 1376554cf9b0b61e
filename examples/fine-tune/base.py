# Fine-tuning, part 1: a model to start from. Any checkpoint of rn or RETURNN would do as well.
#     rn-train base.py
train = {"class": "Task12AXDataset", "num_seqs": 1000}
dev = {"class": "Task12AXDataset", "num_seqs": 100, "fixed_random_seed": 1}
network = {
    "encoder": {"class": "LSTM", "from": "data", "out_dim": 32},
    "output": {"class": "Linear", "from": "encoder"},
}
losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "data:classes"}}
optimizer = {"class": "adam"}
learning_rate = 0.02
max_seqs = 10
num_epochs = 4
model = "out/base"
learning_rate_file = "out/base.learning_rates"
