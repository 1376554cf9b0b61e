"""What both programs read."""

train = {"class": "Task12AXDataset", "num_seqs": 40}
dev = {"class": "Task12AXDataset", "num_seqs": 12, "fixed_random_seed": 1}
batch_size = 1000
max_seqs = 5
num_epochs = 3
optimizer = {"class": "adamw", "epsilon": 1e-4, "weight_decay": 0.05}
gradient_clip_global_norm = 20.0
learning_rate = 0.01
learning_rate_control = "newbob"
learning_rate_control_error_measure = "dev_loss_ce"
newbob_relative_error_threshold = -10.0
tensorboard_opts = {"log_every_n_train_steps": 3}
