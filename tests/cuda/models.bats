#!/usr/bin/env bats
# Whole models on the emulated card against the CPU.
# shellcheck disable=SC2030,SC2031 # each test has its own $output
load helpers

@test "every node and loss class gives the CPU's outputs, gradients and steps" {
    "$RN_LAUNCHER" "$RN_BUILD/tests/cuda/run_nodes" "$ROOT/tests/fixtures/nn/nodes.config"
}

@test "every kind of model trains as on the CPU, and every search decodes as there" {
    for config in "$ROOT"/tests/models/*.config; do
        compare "$(basename "$config" .config)" | tee -a agreed
        [ "${PIPESTATUS[0]}" -eq 0 ]
    done
    methods=$("$ROOT/tests/cuda/compare-model" --searches)
    [[ $methods == *joint* ]]
    for method in $methods; do
        grep "the search $method agrees" agreed
    done
}

@test "a search with a neural language model decodes as on the CPU" {
    SEARCHES='' compare llama-lm
    lm=$PWD/llama-lm/cpu/model.001.safetensors
    run -0 env SEARCHES="ctc joint" SEARCH_OPTIONS="--lm $lm" "$ROOT/tests/cuda/compare-model" "$ROOT/tests/models/hybrid.config" .
    [[ $output == *"ctc agrees"*"joint agrees"* ]]
}

# close_but_not_equal MODEL TOLERANCE KEY VALUE
close_but_not_equal() {
    SEARCHES='' TOLERANCE=$2 CARD_KEYS="++$3 $4" compare "$1"
    run -1 rn-ckpt-convert --compare --atol 5e-6 --rtol 0 "$1"/{card,cpu}/model.001.safetensors
    run -0 rn-ckpt-convert "$1/card/model.001.safetensors"
    [[ $output == *" float32 "* && $output != *" bfloat16 "* ]]
}

@test "bfloat16 rounds the products, and the weights stay float32" {
    close_but_not_equal conformer-ctc 2e-2 torch_amp bfloat16
    close_but_not_equal blstm-ctc 2e-2 torch_amp bfloat16
}

@test "TF32 rounds the products on request" {
    close_but_not_equal llama-lm 3e-3 allow_tf32 True
}
