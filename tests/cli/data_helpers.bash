# Shared by the tests of datasets: `load data_helpers`.
load helpers

FIXTURES=$ROOT/tests/fixtures
export FIXTURES PYTHONPATH=$ROOT/python PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1

dump() {
    rn-dump-dataset --type jsonl "$@"
}

# tags ARGUMENT...: those of a dataset, on one line.
tags() {
    dump "$@" | cut -d '"' -f 4 | paste -sd ' '
}

# le BYTES NUMBER
le() {
    local i byte
    for ((i = 0; i < $1; i++)); do
        printf -v byte '\\x%02x' $(($2 >> 8 * i & 255))
        printf %b "$byte"
    done
}

# record HEADER [DATA]: one record of a stream. The header is ASCII, and the data is given as for printf's %b.
record() {
    le 8 ${#1}
    printf '%s%b' "$1" "${2-}"
}

# wav FILE SAMPLES [RATE]: each of them is 1 after peak normalisation.
wav() {
    local rate=${3:-16000}
    mkdir -p "$(dirname "$1")"
    {
        printf RIFF && le 4 $((36 + 2 * $2))
        printf 'WAVEfmt \x10\0\0\0\1\0\1\0' && le 4 "$rate" && le 4 $((2 * rate))
        printf '\2\0\x10\0data' && le 4 $((2 * $2))
        head -c $((2 * $2)) /dev/zero | tr '\0' a
    } >"$1"
}

# numbers COUNT: a dataset of so many sequences of labels.
numbers() {
    echo "{'class': 'CopyTaskDataset', 'num_seqs': $1, 'nsymbols': 5, 'minlen': ${2:-2}, 'maxlen': ${3:-6}}"
}

# has TEXT...: what `run` got holds them all.
# shellcheck disable=SC2154 # bats' run sets output
has() {
    local text
    for text in "$@"; do
        [[ $output == *"$text"* ]] || { echo "no \"$text\" in: $output" && return 1; }
    done
}

# peak_kb COMMAND...
peak_kb() {
    python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "$@"
}
