#!/usr/bin/env bats
# What rn-train computes and reports.
# shellcheck disable=SC2154 # bats' run sets stderr and stderr_lines
load train_helpers

@test "the loss falls, and the log has one plain line an epoch" {
    run -0 --separate-stderr rn-train config.py
    [ -z "$output" ]
    [ "${#stderr_lines[@]}" -eq 4 ]
    [[ ${stderr_lines[3]} == "epoch 3/3: train_loss_ce "*"dev_loss_ce "*"5 steps"* && $stderr != *$'\r'* ]]
    holds 'epochs()[3]["dev_loss_ce"] < epochs()[1]["dev_loss_ce"]' 'epochs()[3]["rate"] == 0.01'
    [ "$(echo out/*)" = "out/learning_rates out/model.001.safetensors out/model.002.opt.safetensors out/model.002.safetensors out/model.003.opt.safetensors out/model.003.safetensors out/model.best.safetensors out/model.metrics.jsonl" ]
}

@test "a checkpoint holds its epoch, step, scores and config" {
    rn-train config.py ++num_epochs 2
    holds '(m := metadata("out/model.002.safetensors"))["rn.format"] == "1" and (m["epoch"], m["step"]) == ("2", "10")
        and json.loads(m["rn.config"])["num_epochs"] == 2 and json.loads(m["rn.extern_data"])["data"]["dim"] == 9
        and json.loads(m["rn.scores"])["1"]["dev_loss_ce"] == epochs()[1]["dev_loss_ce"]
        and "norm.running_mean" not in json.loads(m["rn.trainable"])' \
        'tensors("out/model.002.opt.safetensors")["output.bias:step"] == [10]'
}

@test "accumulation sums gradients, and drops what is left at the end of an epoch" {
    use_items 10
    rn-train config.py ++model start ++learning_rate_file '' ++learning_rate 0 ++num_epochs 1
    rn-train config.py ++max_seqs 2 ++accum_grad_multiple_step 2 ++num_epochs 2 ++learning_rate 0.1
    holds 'close(tensors("out/model.002.safetensors"), sgd(tensors("start.001.safetensors"), [range(4), range(4, 8)] * 2, 0.1))' \
        'epochs()[2][":meta:global_train_step_end"] == 10'
}

@test "the seed decides the result, and late reading of scores does not" {
    train_unbroken rn-train
    rn-train config.py ++score_read_interval 3
    cmp out/learning_rates unbroken/learning_rates
    rn-train config.py ++model other/model ++learning_rate_file other/learning_rates ++random_seed 7
    run -1 cmp -s other/learning_rates unbroken/learning_rates
}

@test "shuffling batches online keeps each of them, in another order" {
    use_items 24
    configure 'learning_rate = 0' 'num_epochs = 1' 'tensorboard_opts = {"log_every_n_train_steps": 1}'
    train_unbroken rn-train
    rn-train config.py ++online_shuffle_batches 4
    holds '(a := [m["train/ce"] for m in metrics("step")]) != (b := [m["train/ce"] for m in metrics("step", "unbroken/model.metrics.jsonl")])
        and sorted(a[:4]) == sorted(b[:4]) and sorted(a) == sorted(b)'
}

@test "a curve sets the rate of each step, over steps or over epochs" {
    configure 'tensorboard_opts = {"log_every_n_train_steps": 2}' 'num_epochs = 2'
    run -0 rn-train config.py ++dynamic_learning_rate '[(0, 0), (4, 0.4), (8, 0.2)]'
    [[ $output == *"learning rate 0 to 0.35,"*"learning rate 0.35 to 0.2,"* ]]
    holds 'close([m["train/learning_rate"] for m in metrics("step")], [0, 0.2, 0.4, 0.3, 0.2])' \
        'close([m["train/learning_rate"] for m in metrics("epoch")], [0.35, 0.2])'
    rm -r out
    rn-train config.py ++dynamic_learning_rate '{"epochs": [0, 2], "values": [0, 10], "relative": True}'
    holds 'close([m["train/learning_rate"] for m in metrics("step")], [0, 0.02, 0.04, 0.06, 0.08])'
}

@test "more sets, perplexities, norms and word errors are reported" {
    configure 'losses = {"ctc": {"class": "ctc_loss", "from": "output", "target": "data:classes"}}' \
        'calculate_exp_loss = True' 'log_grad_norm = True' 'eval_wer = ["dev"]' 'num_epochs = 1'
    tool items 8 99:long >items.rns
    configure 'train = dev = "items.rns"' 'eval_datasets = {"again": "items.rns"}' \
        'extern_data = {"data": {"dim": 2}, "classes": {"dim": 2, "sparse": True}}'
    rn-train config.py
    rn-forward --search ctc out/model.001.safetensors items.rns >hypotheses
    for i in {0..7}; do echo "item-$i $((i % 2))"; done >references
    rn-score --json references hypotheses >score.json
    holds 'close((e := epochs()[1])["dev_loss_ctc"], e["again_loss_ctc"]) and close(e["dev_loss_ctc:exp"], math.exp(e["dev_loss_ctc"]))
        and e["train_loss_grad_norm:p2"] > 0 and "again_wer" not in e and close(e["dev_wer"], json.load(open("score.json"))["wer"], 1e-3)' \
        '(m := metrics("evaluation")[0])["dev/wer"] == epochs()[1]["dev_wer"] and m["memory_bytes"] > 0 and m["data_wait_seconds"] >= 0'
}

@test "a CTC target that is too long is left out of the score, counted and named" {
    use_items 4 2:long
    configure 'losses = {"ctc": {"class": "ctc_loss", "from": "output", "target": "data:classes"}}' 'num_epochs = 1'
    run -0 rn-train config.py
    [[ $output == *'left out 1 sequence '*'"item-2"'* ]]
    mv out all
    rn-train config.py ++max_seq_length '{"classes": 2}'
    holds 'close(epochs()[1]["train_loss_ctc"], epochs("all/learning_rates")[1]["train_loss_ctc"])'
}

@test "old checkpoints go, and a link shows the best" {
    configure 'num_epochs = 7' 'learning_rates = [0.01, 0.01, 0.05, 30, 30, 30, 30]' \
        'cleanup_old_models = {"keep_last_n": 1, "keep_best_n": 1, "keep": [1]}' 'weight_average_decay = 0.9'
    rn-train config.py
    holds '{int(p.name[6:9]) for p in Path("out").glob("model.0*")} ==
        {1, 7} | {min(epochs(), key=lambda n: epochs()[n][key]) for key in ("train_loss_ce", "dev_loss_ce")}' \
        'int(metadata("out/model.best.safetensors")["epoch"]) == min(epochs(), key=lambda n: epochs()[n]["dev_loss_ce"]) < 7'
}

@test "save_interval saves every nth epoch and the last" {
    rn-train config.py ++save_interval 2 ++num_epochs 5
    [ "$(echo out/model.00?.safetensors)" = "out/model.002.safetensors out/model.004.safetensors out/model.005.safetensors" ]
    holds 'list(epochs()) == [1, 2, 3, 4, 5]'
}

@test "the averaged weights are a checkpoint of their own" {
    use_items 4
    rn-train config.py ++weight_average_decay 1 ++learning_rate 0.3
    holds 'close(tensors("out/model.003.avg.safetensors")["output.bias"],
        [sum(x) / 3 for x in zip(*(tensors(f"out/model.00{n}.safetensors")["output.bias"] for n in (1, 2, 3)))])'
}

@test "a dry run tells sizes and steps, folds equal layers, and writes nothing" {
    run -0 rn-train --dry-run config.py
    [[ $output == *"parameters: 114, of which 114 are trained"*"memory: "*"steps an epoch: 5, with 20 sequences"* ]]
    configure 'network = {"encoder": {"class": "ConformerEncoder", "from": "data", "out_dim": 8, "num_layers": 12, "input_layer": None},
        "output": {"class": "Linear", "from": "encoder"}}'
    run -0 rn-train --dry-run config.py
    [[ $output == *"(0-11): 12 x ConformerEncoderLayer"* ]]
    [ ! -e out ]
}

@test "recomputing takes less memory, and gives the same weights with dropout and running statistics" {
    local encoder='"class": "ConformerEncoder", "from": "data", "input_layer": None, "out_dim": 16, "ff_dim": 64, "num_layers": 4'
    configure "network = {'encoder': {$encoder}, 'output': {'class': 'Linear', 'from': 'encoder'}}" 'num_epochs = 1' 'max_seqs = 10'
    rn-train --dry-run config.py >kept
    train_unbroken rn-train
    configure "network = {'encoder': {$encoder, 'recompute': True}, 'output': {'class': 'Linear', 'from': 'encoder'}}"
    rn-train --dry-run config.py >recomputed
    rn-train config.py
    rn-ckpt-convert --compare {out,unbroken}/model.001.safetensors
    holds '(size := lambda name: float(open(name).read().split("largest batch")[1].split()[0]))("recomputed") < 0.6 * size("kept")'
}

@test "a profile lists nodes and the trainer's own work" {
    run -0 --separate-stderr rn-train --profile config.py
    [[ $output == *encoder* && $output == *matmul* && $output == *optimizer_step* ]]
}

@test "a terminal gets a progress bar with the time left" {
    run -0 python3 -S -c 'import pty; pty.spawn(["env", "TERM=xterm", "rn-train", "config.py"])' </dev/null
    [[ $output == *$'\r'"epoch 2/3 train [....................]   0%  "*" left"* ]]
}

@test "the log also goes to the config's files, in the detail asked for" {
    rn-train config.py ++log '["logs/a.log"]' ++log_verbosity 5 2>stderr
    cmp stderr logs/a.log
    [ "$(grep -c '^epoch [0-9], step' stderr)" -eq 15 ]
}

@test "TensorBoard's file has records with the checksums that TensorBoard computes" {
    rn-train config.py ++use_tensorboard True
    # The first record is 26 bytes long; the four bytes are what tensorboard's masked_crc32c gives for that length.
    [ "$(head -c 12 runs/events.out.tfevents.* | od -An -tx1 | tr -d ' ')" = 1a00000000000000129bd82d ]
    grep -q train/learning_rate runs/events.out.tfevents.*
    [ "$(grep -ao dev/ce runs/events.out.tfevents.* | wc -l)" -eq 3 ]
}

@test "SIGUSR1 prints the epoch, the step and every thread's stack, and training goes on" {
    make_endless
    rn-train config.py 2>log &
    wait_for is_training
    kill -USR1 $!
    wait_for grep -q 'thread .* (main)' log
    kill -TERM $!
    wait $! || status=$?
    [ "$status" -eq 75 ]
    grep -Eq '^process [0-9]+: epoch 1, step [0-9]+$' log
    [ "$(grep -c '^  thread' log)" -ge 2 ]
    run -1 grep 'no answer' log
}

@test "only the labels that a dataset gives fill its batches, and not the characters of its text" {
    printf '%s\n' 'first second' 'second second' 'first first' 'second first' >text
    configure 'train = {"class": "LmDataset", "corpus_file": "text", "orth_vocab": {"labels": ["UNK", "first", "second"]}}' \
        'dev = None' 'batch_size = 4' 'max_seq_length = 3' 'num_epochs = 1' \
        'network = {"output": {"class": "Linear", "from": "bos:data"}}' \
        'losses = {"ce": {"class": "cross_entropy", "target": "eos:data"}}'
    run -0 rn-train config.py
    [[ $output == *", 2 steps"* ]]
}

@test "a loss may name its target by the data key alone" {
    train_unbroken rn-train
    rn-train config.py ++losses '{"ce": {"class": "cross_entropy", "target": "classes"}}'
    cmp out/learning_rates unbroken/learning_rates
}

@test "the weight decay's blacklist covers derived classes" {
    configure 'network["encoder"] = {"class": "ZoneoutLSTM", "from": "data", "out_dim": 2}' 'num_epochs = 1' \
        'optimizer = {"class": "adamw", "weight_decay": 5, "weight_decay_modules_blacklist": ["rf.ZoneoutLSTM"]}'
    train_unbroken rn-train
    configure 'optimizer["weight_decay_modules_blacklist"] = ["rf.LSTM"]'
    rn-train config.py
    cmp out/learning_rates unbroken/learning_rates
}
