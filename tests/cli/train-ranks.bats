#!/usr/bin/env bats
# Several processes on this host, over shared memory. Each start of MPI costs a third of a second.
# shellcheck disable=SC2154 # bats' run sets stderr and stderr_lines
load train_helpers

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_plm=isolated
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_odls_base_sigkill_timeout=0
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 # Open MPI's own

on() {
    needs mpi
    timeout 120 mpirun --quiet -n "$1" rn-train "${@:2}"
}

# An endless training in the background, in which each rank leaves its process id in a file.
start_endless() {
    needs mpi
    make_endless
    # shellcheck disable=SC2016 # each rank's shell expands it
    timeout 120 mpirun --quiet -n 2 bash -c 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec rn-train config.py' 2>log 3>&- &
    wait_for is_training
}

start_weights() {
    rn-train config.py ++model start ++learning_rate_file '' ++learning_rate 0 ++num_epochs 1 2>/dev/null
}

# For two ranks with shards. joined.rns has their batches side by side.
configure_halves() {
    tool items 16 >items.rns
    configure 'train = dev = "items.rns"' 'extern_data = {"data": {"dim": 2}, "classes": {"dim": 3, "sparse": True}}' \
        'network = {"a": {"class": "Linear", "from": "data", "out_dim": 400, "activation": "tanh"},
            "b": {"class": "Linear", "from": "a", "out_dim": 400, "activation": "tanh"}, "output": {"class": "Linear", "from": "b"}}' \
        'losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "data:classes", "use_normalized_loss": True}}' \
        'optimizer = {"class": "sgd", "momentum": 0.9}' 'gradient_clip_global_norm = 0.5' 'accum_grad_multiple_step = 2' 'learning_rate = 0.1'
    tool items 0,1,8,9,2,3,10,11,4,5,12,13,6,7,14,15 >joined.rns # each rank's shard is one half of the order
}

@test "two ranks give the weights of one process on the joined batches" {
    configure_halves
    train_unbroken rn-train ++train joined.rns
    run -0 on 2 config.py ++max_seqs 2 ++torch_distributed '{"dataset_distribution": "shard"}'
    [ "${#lines[@]}" -eq 4 ]
    rn-ckpt-convert --compare --atol 1e-6 {out,unbroken}/model.003.safetensors
    holds 'close(epochs(), epochs("unbroken/learning_rates"))'
}

@test "with bfloat16 activations, they differ from those only by rounding" {
    configure_halves
    export RN_EMULATE_BFLOAT16=1
    train_unbroken rn-train ++train joined.rns
    on 2 config.py ++max_seqs 2 ++torch_distributed '{"dataset_distribution": "shard"}' ++torch_amp bfloat16
    rn-ckpt-convert --compare --atol 1e-3 {out,unbroken}/model.003.safetensors
    run -1 rn-ckpt-convert --compare --atol 1e-6 {out,unbroken}/model.003.safetensors
}

@test "gradients leave only when they are whole, also those of tied, penalised and recomputed parameters" {
    configure 'train = {"class": "CopyTaskDataset", "nsymbols": 600, "minlen": 2, "maxlen": 6, "num_seqs": 12}' 'dev = None' \
        'network = {"in": {"class": "Embedding", "from": "data", "out_dim": 256, "L2": 0.1},
            "a": {"class": "Linear", "from": "in", "out_dim": 256, "activation": "tanh", "recompute": True},
            "b": {"class": "Linear", "from": "a", "out_dim": 256, "activation": "tanh", "L2": 0.1},
            "c": {"class": "Linear", "from": "b", "out_dim": 256, "share": "a", "recompute": True},
            "output": {"class": "Linear", "from": "c", "share": "in", "with_bias": False}}' 'num_epochs = 1'
    train_unbroken on 2 ++torch_distributed '{"reduce_type": "grad_explicit"}'
    on 2 config.py
    rn-ckpt-convert --compare {out,unbroken}/model.001.safetensors
}

@test "with shards and unequal numbers of batches, every sequence is trained on and scored once" {
    use_items 7
    tool items 2 >dev.rns
    configure 'dev = "dev.rns"' 'max_seqs = 1' 'num_epochs = 1' 'learning_rate = 0.3'
    start_weights
    on 3 config.py ++torch_distributed '{"dataset_distribution": "shard", "reduce_type": "grad_explicit"}'
    rn-train config.py ++model again ++learning_rate_file rates ++learning_rate 0 ++import_model_train_epoch1 out/model.001
    holds 'close(tensors("out/model.001.safetensors"), sgd(sgd(tensors("start.001.safetensors"), [[0, 3, 5], [1, 4, 6]], 0.1), [[2]], 0.3))' \
        'close(epochs()[1]["dev_loss_ce"], epochs("rates")[1]["dev_loss_ce"])'
}

@test "with shards by file, the ranks together see every sequence once, also with fewer files than ranks" {
    needs hdf5
    use_items 7
    tool items 0,1 | rn-dump-dataset -o a.hdf
    tool items 2,3,4 | rn-dump-dataset -o b.hdf
    tool items 5,6 | rn-dump-dataset -o c.hdf
    configure 'max_seqs = 1' 'learning_rate = 0' 'num_epochs = 2'
    train_unbroken rn-train
    local ranks
    for ranks in 2 4; do
        rm -rf out
        # shellcheck disable=SC2016 # rn-train fills it in
        on "$ranks" config.py ++train '{"class": "DistributeFilesDataset", "files": ["a.hdf", "b.hdf", "c.hdf"], "seq_ordering": "random",
            "distrib_shard_files": True, "dataset": {"class": "HDFDataset", "files": "$files", "seq_ordering": "random"}}'
        holds 'all(close(epochs()[n]["train_loss_ce"], epochs("unbroken/learning_rates")[n]["train_loss_ce"]) for n in (1, 2))'
    done
}

@test "word errors are counted over all ranks' shares" {
    tool items 9 99:long >items.rns
    configure 'losses = {"ctc": {"class": "ctc_loss", "from": "output", "target": "data:classes"}}' 'eval_wer = True' \
        'train = dev = "items.rns"' 'extern_data = {"data": {"dim": 2}, "classes": {"dim": 2, "sparse": True}}' 'num_epochs = 1'
    on 2 config.py
    for i in {0..8}; do echo "item-$i $((i % 2))"; done >references
    rn-forward --search ctc out/model.001.safetensors items.rns | rn-score --json references - >score.json
    holds 'close(epochs()[1]["dev_wer"], json.load(open("score.json"))["wer"], 1e-3) and epochs()[1]["dev_wer"] > 0'
}

@test "weights are averaged every few steps, and at the end of an epoch" {
    use_items 6
    configure 'max_seqs = 1' 'num_epochs = 1' 'learning_rate = 0.3'
    start_weights
    on 2 config.py ++torch_distributed '{"dataset_distribution": "shard", "reduce_type": "param", "param_sync_step": 2}'
    holds '(mean := lambda a, b: {k: [(x + y) / 2 for x, y in zip(a[k], b[k])] for k in a}) and (w := tensors("start.001.safetensors"))
        and (w := mean(sgd(w, [[0], [1]], 0.3), sgd(w, [[3], [4]], 0.3)))
        and close(tensors("out/model.001.safetensors"), mean(sgd(w, [[2]], 0.3), sgd(w, [[5]], 0.3)))' \
        'metadata("out/model.001.safetensors")["step"] == "3"'
}

@test "by default each rank has its own data, and a stop inside an epoch changes no byte" {
    configure 'max_seqs = -1' 'batch_size = 200' 'num_epochs = 2' 'stop_for_resubmission_when_low_time_left = True'
    train_unbroken on 2
    SLURM_JOB_END_TIME=1 run -75 on 2 config.py
    on 2 config.py
    same_as_unbroken
}

@test "a run goes on with another number of processes" {
    configure 'stop_for_resubmission_when_low_time_left = True'
    rn-train config.py ++num_epochs 1
    SLURM_JOB_END_TIME=1 run -75 on 2 config.py
    run -0 rn-train config.py
    [[ $output == *"epoch 2 was stopped with another number of processes"*"epoch 3/3"* ]]
}

@test "NaN on one rank ends all, with one message that names the rank" {
    use_items 8 5=1000
    configure 'network = {"big": {"class": "exp", "from": "data"}, "output": {"class": "Linear", "from": "big"}}' 'max_seqs = 1'
    fails_with 'rank 1' 'step 1' item-5 big -- on 2 config.py ++torch_distributed '{"dataset_distribution": "shard"}'
}

@test "bad data on one rank ends all" {
    use_items 8 5=nan
    run -1 on 2 config.py ++max_seqs 1 ++torch_distributed '{"dataset_distribution": "shard"}'
    [[ $output == *item-5* ]]
}

@test "a signal to one rank saves and stops all" {
    start_endless
    kill -TERM "$(cat pid1)"
    wait $! || status=$?
    [ "$status" -eq 75 ]
    [ -e out/model.resume ]
}

@test "a rank that dies takes the others with it" {
    start_endless
    kill -KILL "$(cat pid1)"
    wait $! || status=$?
    [ "$status" -eq 137 ]
}

@test "a rank that no longer answers is given up after timeout_sec" {
    configure 'torch_distributed = {"timeout_sec": 8}'
    start_endless
    kill -STOP "$(cat pid1)"
    wait $! || status=$?
    [ "$status" -eq 1 ]
    grep -q 'has not answered for 8 s' log
}

@test "a plain run loads no MPI, and a launch without the plug-in says what is missing" {
    LD_DEBUG=files rn-train config.py 2>log
    run -1 grep -E 'libmpi|rn-mpi' log
    cp "$(command -v rn-train)" .
    OMPI_COMM_WORLD_SIZE=2 fails_with libopenmpi-dev lib/rn/rn-mpi.so -- ./rn-train config.py
}

@test "the Slurm example warms the cache, and queues its job again until training is done" {
    mkdir bin
    # shellcheck disable=SC2016 # the scripts expand these
    {
        printf '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n' >bin/srun
        printf '#!/bin/sh\necho "$*" >>requeued\n' >bin/scontrol
        printf '#!/bin/sh\necho "$TIME_LEFT"\n' >bin/squeue
    }
    chmod +x bin/*
    echo "$PWD/config.py" >files.txt
    export PATH=$PWD/bin:$PATH SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1 RN_CACHE_DIR=$PWD/cache
    TIME_LEFT=0:00 bash "$ROOT/examples/slurm/train.sbatch" config.py files.txt
    TIME_LEFT=1:00:00 bash "$ROOT/examples/slurm/train.sbatch" config.py files.txt
    [ "$(cat requeued)" = "requeue 7" ]
    [ -e out/model.003.safetensors ]
    [ -n "$(find cache -type f -name '*config.py')" ]
}

@test "the cron example's command fills the cache without a word" {
    mkdir corpus
    echo speech >corpus/a.zip
    run -0 env RN_CACHE_DIR="$PWD/cache" sh -c "$(sed -n 's/^17 3 \* \* \* //; T; s,/nfs/corpus,corpus,p' "$ROOT/examples/cron/rn-cache.crontab")"
    [ -z "$output" ]
    [ "$(find cache -type f -name '*a.zip' -exec cat {} +)" = speech ]
}

@test "ranks notice together whether the dev set has changed" {
    rn-train config.py ++num_epochs 1
    run -0 on 2 config.py ++num_epochs 2
    [[ $output != *changed* ]]
    run -0 on 2 config.py ++dev '{"class": "Task12AXDataset", "num_seqs": 6, "fixed_random_seed": 2}'
    [[ $output == *"dev has changed since epoch 2"* ]]
}
