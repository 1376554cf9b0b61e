load helpers

# Runs Python from standard input, with forward_models.py at hand. It is Debian's, which has python3-numpy.
py() {
    PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1 PYTHONPATH=$BATS_TEST_DIRNAME /usr/bin/python3 -c "from forward_models import *
$(cat)"
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    py <<'END'
save_frame_model("ctc", max_seq_length=2, min_seq_length=2, chunking="2:1", batch_size=6, device="cuda",
                 train="/nowhere", search={"lm": "/nowhere.arpa"})
paths = {"long": "_aa_abb_ _b", "none": "", "one": "b", "../tab\there": "__"}
save_inputs("in.rns", {tag: spoken(path) for tag, path in paths.items()}, dict(zip(paths, ["aab b", "", "ab", "?"])))
save_inputs("first.rns", {"long": spoken(paths["long"])}, {"long": "aab b"})
save_bigram_model("lm", random_logits(5, 4, 4))
END
}

setup() {
    cd "$BATS_TEST_TMPDIR" && cp "$BATS_FILE_TMPDIR"/* .
}

@test "every input gets its line, in order, whatever the checkpoint's config says of training" {
    run -0 --separate-stderr rn-forward --search ctc ctc <in.rns
    [ "$output" = "$(printf 'long\taab b\nnone\t\none\tb\n../tab\\there\t')" ]
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *'/nowhere.arpa'*'only if --lm'* ]]
    rn-forward --search ctc ctc in.rns -o hypotheses.out ++max_seqs 1
    [ "$(cat hypotheses.out)" = "$output" ]
    run -0 rn-score --json in.rns hypotheses.out
    [[ $output == *'"words":'*4* ]]
}

@test "no hypothesis shows a sentence mark or spare spaces, also where the vocabulary names no end label" {
    py <<'END'
save_frame_model("plain", labels={"class": "CharacterTargets", "labels": LETTERS, "unknown_label": None})
save_inputs("marks.rns", {"a": spoken([" ", "a", "</s>", "b", " ", "_", " ", "b", "</s>", " "])})
save_arpa("words.arpa", ["ab", "b"], 1)
END
    [ "$(rn-forward --search ctc plain marks.rns)" = "$(printf 'a\tab b')" ]
    run -0 rn-forward --search ctc --lm words.arpa --nbest 8 plain marks.rns
    [[ ${lines[0]} == *$'\tab b' && $output != *'</s>'* && $output != *'  '* ]]
}

@test "a stream of hypotheses tells rn-score the model's targets_post_process" {
    py <<'END'
config = {"network": {"output": {"class": "copy", "from": "data"}}}
config["losses"] = {"ctc": {"class": "ctc_loss", "from": "output", "target": "data:classes"}}
save_model("lower", {}, config, {"data": {"dim": 5}, "classes": {**label_key(LETTERS), "post_process": "lowercase"}})
END
    run -0 rn-score <(echo 'long AAB A') <(rn-forward --search ctc --type stream lower first.rns)
    [ "${lines[0]}" = 'WER 50.00 %  (words 2: substitutions 1, deletions 0, insertions 0)' ]
}

@test "shards cover the input once, counted from 0 or from 1" {
    rn-forward --search ctc --lm '' ctc in.rns | sort >all
    for first in 0 1; do
        for i in 0 1 2; do rn-forward --search ctc --lm '' --shard $((first + i))/3 ctc in.rns; done | sort | cmp - all
    done
}

@test "an answer comes while the pipe is still open" {
    mkfifo in out
    rn-forward --search ctc --lm '' ctc ++batch_size 1000 <in >out 3>&- &
    exec 8>in 9<out
    cat first.rns >&8
    read -r -t 60 line <&9
    exec 8>&-
    wait $!
    [ "$line" = "$(printf 'long\taab b')" ]
}

@test "input that is cut short is an error, and leaves no file" {
    fails_with 'standard input' -- rn-forward --search ctc --lm '' ctc -o out.txt < <(head -c -3 in.rns)
    [ ! -e out.txt ]
}

@test "nodes are written as they are, or as posteriors, and their mean is the prior" {
    py <<'END'
x = {"a": random_logits(1, 3, 5), "b": random_logits(2, 6, 5)}
save_inputs("x.rns", x)
for row in forward("ctc", "x.rns"):
    np.testing.assert_allclose(row["output"], x[row["seq_tag"]], atol=1e-6)
for row in forward("--output", "out*", "--posteriors", "ctc", "x.rns"):
    np.testing.assert_allclose(row["output"], np.exp(log_softmax(x[row["seq_tag"]])), atol=1e-6)
subprocess.check_call(["rn-forward", "--estimate-prior", "ctc", "x.rns", "-o", "prior"])
mean = np.exp(log_softmax(np.concatenate([*x.values()]))).mean(axis=0)
np.testing.assert_allclose(np.loadtxt("prior"), np.log(mean), atol=1e-5)
END
}

@test "the prefix search sums over paths, with a prior and with each kind of language model" {
    py <<'END'
x = random_logits(3, 5, 5)
x[:, 0] = -30
save_inputs("x.rns", {"x": x})
sums = ctc_sums(log_softmax(x))

def check(scores, *options):
    rows = forward("--search", "ctc", "--beam-size", 2000, "--nbest", 12, *options, "ctc", "x.rns")
    assert len(rows) == 12
    check_nbest(rows, scores)

def check_lm(path, tokens_of, score):
    fused = {labels: sums[labels] + 0.7 * score(tokens_of(labels)) + 0.5 * len(tokens_of(labels)) for labels in sums}
    check(fused, "--lm", path, "--lm-scale", 0.7, "--insertion-bonus", 0.5)

check(sums, "--lm=")
counts = np.array([1, 5, 2, 3, 20])
np.savetxt("prior", counts)
check(ctc_sums(log_softmax(x) - 0.5 * np.log(counts / counts.sum())), "--lm=", "--prior=prior", "--prior-scale=0.5")

check_lm("words.arpa", lambda labels: text_of(labels).split(), save_arpa("words.arpa", ["a", "ab", "ba", "bab", "c"], 1))
check_lm("letters.arpa", lambda labels: [LETTERS[label].replace(" ", "<space>") for label in labels],
         save_arpa("letters.arpa", ["a", "b", "<space>"], 2))

order, table = ["</s>", " ", "z", "b", "a"], random_logits(4, 5, 5)
save_bigram_model("other", table, order)
check_lm("other", lambda labels: [order.index(LETTERS[label]) for label in labels],
         lambda own: log_softmax(table)[[0, *own], [*own, 0]].sum())
END
}

@test "decoders and transducers find the best of all hypotheses, with a prior and with each kind of language model" {
    py <<'END'
x, table = random_logits(3, 4, 5), random_logits(8, 4, 5)
save_inputs("x.rns", {"x": x})
save_decoder("decoder", table[:, :4])
no_end = table - [30, 0, 0, 0, 0]
save_transducer("transducer", no_end)
hypotheses = [labels for length in range(4) for labels in itertools.product([1, 2, 3], repeat=length)]
counts = np.array([1, 5, 2, 3, 20])
np.savetxt("prior4", counts[:4])
np.savetxt("prior5", counts)
prior4, prior5 = (0.5 * np.log(part / part.sum()) for part in (counts[:4], counts))
steps, lattice = log_softmax(table[:, :4] + x.mean(axis=0)[:4]), log_softmax(x[:, None] + no_end)
sums = ctc_sums(log_softmax(log_softmax(x) - prior5))
methods = {
    ("attention", "decoder", "prior4", 1): lambda labels: bigram_score(steps - prior4, labels),
    ("joint", "decoder", "prior5", 1): lambda labels: 0.7 * bigram_score(steps, labels) + 0.3 * sums[labels],
    ("transducer", "transducer", "prior5", 0): lambda labels: transducer_sum(lattice - prior5, labels),
}
words = save_arpa("words.arpa", ["a", "ab", "ba", "bab"], 1)
models = {
    "lm": lambda labels: 0.7 * bigram_score(log_softmax(random_logits(5, 4, 4)), labels) + 0.5 * len(labels),
    "words.arpa": lambda labels: 0.7 * words(text_of(labels).split()) + 0.5 * len(text_of(labels).split()),
}
for ((method, model, prior, exponent), score), (lm, fusion) in itertools.product(methods.items(), models.items()):
    rows = forward("--search", method, "--beam-size=200", "--nbest=5", "--max-length=3", "--prior", prior,
                   "--prior-scale=0.5", "--lm", lm, "--lm-scale=0.7", "--insertion-bonus=0.5", model, "x.rns")
    assert len(rows) == 5
    check_nbest(rows, {y: (score(y) + fusion(y)) / (len(y) + 1) ** exponent for y in hypotheses})
END
}

@test "a batch that the memory cannot hold is split, and gives the same results" {
    [ -z "${RN_SANITIZE-}" ] || skip "the sanitizer needs all of the address space"
    py <<'END'
network = {
    "wide": {"class": "pad", "from": "data", "axes": ["feature"], "padding": [(0, 20000)]},
    "output": {"class": "slice", "from": "wide", "axis": "feature", "end": 5},
}
save_model("greedy", {}, {"network": network, "batch_size": 9999}, {"data": {"dim": 5}})
save_inputs("x.rns", {str(i): random_logits(i, 100, 5) for i in range(20)})
END
    limited() { (ulimit -d 150000 && rn-forward --threads 1 --type jsonl "$@"); }
    limited greedy x.rns >got 2>log
    grep -q 'out of memory, and is split' log
    rn-dump-dataset --type jsonl x.rns | sed 's/"data"/"output"/' | cmp - got
    fails_with 'out of memory' -- limited greedy x.rns ++forward_auto_split_batch_on_oom False
}

@test "a language model that does not fit is an error" {
    py <<'END'
save_bigram_model("pieces", random_logits(4, 3, 3), ["</s>", "a", "ba"])
save_arpa("upper.arpa", ["AB", "BA"], 1)
END
    fails_with pieces 'lacks' '"b"' -- rn-forward --search ctc --lm pieces ctc in.rns
    fails_with upper.arpa 'spell none' -- rn-forward --search ctc --lm upper.arpa ctc in.rns
    fails_with 'spell none' -- rn-forward --search ctc --lm <(cat upper.arpa) ctc in.rns
    fails_with absent -- rn-forward --search ctc --lm absent ctc in.rns
    fails_with 'no input to decode' -- rn-forward --search attention lm --text a
    fails_with 'found 2 numbers' '5 classes' -- rn-forward --search ctc --prior <(echo 0.5 0.5) ctc in.rns
}

@test "alignments are the best of all paths that spell the text" {
    py <<'END'
def check(model, x, text, paths):
    save_inputs("x.rns", {"x": x}, {"x": text})
    (row,) = forward("--search", "align", "--frame-seconds", 1, model, "x.rns")
    score, path = max(paths)
    assert row["alignment"] == path, (row, path)
    np.testing.assert_allclose(row["score"], score, atol=1e-4)

x = random_logits(6, 6, 5)
check("ctc", x, "aab", [(score, path) for path, labels, score in frame_paths(log_softmax(x), 4) if labels == (1, 1, 2)])

save_frame_model("hmm", "hmm_loss", loss_options={"loop_score": -0.25, "forward_score": -1.5})
check("hmm", x[:, :4], "aba", [(score - 3 * 0.25 - 2 * 1.5, path)
                               for path, labels, score in frame_paths(log_softmax(x[:, :4])) if labels == (1, 2, 1)])

table, labels = random_logits(7, 4, 5), [2, 2, 1]
save_transducer("transducer", table)
def walk(label_steps):
    frame, emitted, score, path = 0, [0], 0, []
    for step in range(len(x) + len(labels)):
        path.append(labels[len(emitted) - 1] if step in label_steps else 4)
        score += log_softmax(x[frame] + table[emitted[-1]])[path[-1]]
        frame, emitted = (frame, emitted + path[-1:]) if step in label_steps else (frame + 1, emitted)
    return score, path
check("transducer", x, "bba", map(walk, itertools.combinations(range(len(x) + len(labels) - 1), len(labels))))
END
}

@test "hypotheses are not written under the name of another format" {
    run -2 rn-forward --search ctc ctc first.rns -o words.gz
    [[ $output == *'cannot write .gz'* ]]
    [ ! -e words.gz ]
    rn-forward --search ctc ctc first.rns -o words.hyp
    [ "$(cat words.hyp)" = "$(rn-forward --search ctc ctc first.rns)" ]
}

@test "word times are CTM, of a text or of the best hypothesis" {
    want=$(printf 'long 1 0.040 0.240 aab 1.000\nlong 1 0.400 0.040 b 1.000')
    run -0 rn-forward --search align --frame-seconds 0.04 ctc first.rns
    [ "$output" = "$want" ]
    rn-forward --search ctc --lm '' --frame-seconds 0.04 ctc first.rns -o words.ctm
    [ "$(cat words.ctm)" = "$want" ]
    py <<<'save_inputs("x.rns", {"short": spoken("a"), ";;my tag": spoken("b")}, {"short": "ab", ";;my tag": "a"})'
    run -0 --separate-stderr rn-forward --search align ctc x.rns
    [ "$output" = '\x3b;my\x20tag 1 0.000 1.000 a 0.000' ]
    [[ $stderr == *'in frames'*'"short" has no alignment'* ]]
    fails_with '?' -- rn-forward --search align --frame-seconds 1 ctc in.rns
}

@test "pieces and bytes spell words for CTM and for a language model, from the checkpoint alone" {
    needs sentencepiece
    cp "$ROOT"/tests/fixtures/corpora/{pieces.model,bpe2.codes,bpe2.vocab} .
    py <<'END'
words = "ende alle nadel".split()
Path("text.txt").write_text("\n".join([*words, " ".join(words)]))
arpa_score = save_arpa("words.arpa", [*words, "enden"], 1)(words)
vocabs = [{"class": "SentencePieces", "model_file": "pieces.model"}, {"class": "Utf8ByteTargets"},
          {"class": "BytePairEncoding", "bpe_file": "bpe2.codes", "vocab_file": "bpe2.vocab"}]
for vocab in vocabs:
    dataset = repr({"class": "TextDataset", "path": "text.txt", "vocab": vocab})
    lines = subprocess.check_output(["rn-dump-dataset", "--type=jsonl", dataset]).splitlines()
    *by_word, labels = (json.loads(line)["data"] for line in lines)
    path = [each for label in labels for each in (label, 299)]
    Path("x.rns").write_bytes(record({"data": 30.0 * np.eye(300)[path], "classes": labels}, seq_tag="x"))
    network = {"zero": {"class": "Linear", "out_dim": 1},
               "output": {"class": "expr", "from": ["data", "zero"], "formula": "data + 0 * zero"}}
    Path("config.json").write_text(json.dumps({
        "train": "x.rns", "extern_data": {"classes": {"sparse": True, "vocab": vocab}}, "network": network,
        "losses": {"ctc": {"class": "ctc_loss"}}, "optimizer": {"class": "sgd"}, "learning_rate": 1, "num_epochs": 1,
        "model": vocab["class"] + "/model", "learning_rate_file": vocab["class"] + "/rates", "max_seqs": 1}))
    subprocess.check_call(["rn-train", "config.json"])
    for name in vocab.values():
        Path(name).is_file() and Path(name).unlink()

    call = ["--search=ctc", vocab["class"] + "/model.001.safetensors", "x.rns"]
    (row,) = forward(*call, "--lm=words.arpa", "--lm-scale=1")
    assert row["text"].split() == words
    np.testing.assert_allclose(row["score"], arpa_score, atol=1e-3)
    ctm = subprocess.check_output(["rn-forward", *call, "--type=ctm", "--frame-seconds=1"], text=True)
    spaces = vocab["class"] == "Utf8ByteTargets"
    ends = 2 * np.cumsum([len(each) + spaces for each in by_word]) - 1 - 2 * spaces
    assert [(f[4], float(f[2]) + float(f[3])) for f in map(str.split, ctm.splitlines())] == list(zip(words, ends))
END
}

@test "a language model gives scores and the perplexity" {
    printf 'ab a\nb\n' >text.txt
    py <<'END'
scores = log_softmax(random_logits(5, 4, 4))
want = [scores[[0, *labels], [*labels, 0]].sum() for labels in ([1, 2, 3, 1], [2])]
lines = subprocess.check_output("rn-forward --search score lm text.txt", shell=True, text=True).splitlines()
got = [[float(field) for field in line.split("\t")[1:]] for line in lines]
np.testing.assert_allclose(got, [[score, n, np.exp(-score / n)] for score, n in zip(want, (5, 2))], atol=1e-3)
lines = subprocess.check_output("rn-forward --search perplexity lm text.txt", shell=True, text=True).splitlines()
np.testing.assert_allclose(float(lines[0].split()[1]), np.exp(-sum(want) / 7), atol=1e-3)
np.testing.assert_allclose(float(lines[1].split()[2]), np.exp(-sum(want) / 5), atol=1e-2)
END
}

@test "a language model scores the transcripts of recordings, and the results of a search" {
    want=$(rn-forward --search score lm --text 'aab b' | cut -f 2-)
    py <<'END'
import wave
with wave.open("a.wav", "wb") as file:
    file.setparams((1, 2, 8000, 0, "NONE", ""))
    file.writeframes(bytes(range(200)))
END
    printf 'audio\ttext\na.wav\taab b\n' >table.tsv
    [ "$(rn-forward --search score lm table.tsv | cut -f 2-)" = "$want" ]
    [ "$(rn-dump-dataset table.tsv | rn-forward --search score lm | cut -f 2-)" = "$want" ]
    [ "$(rn-forward --search ctc --lm '' --type stream ctc first.rns | rn-forward --search score lm | cut -f 2-)" = "$want" ]
}

@test "samples follow the model, the temperature, top-k and top-p" {
    py <<'END'
p = np.array([0.1, 0.5, 0.15, 0.25])
save_bigram_model("known", np.log([p[::-1], p[::-1], p, p[::-1]]))

def check(weights, *options):
    rows = forward("--search", "sample", "--prompt", "ab", "--nbest", 4000, "--max-length", 1, *options, "known")
    assert all(row["text"].startswith("ab") for row in rows)
    shares = np.bincount([(row["classes"] + [0])[2] for row in rows], minlength=4) / 4000
    np.testing.assert_allclose(shares, weights / sum(weights), atol=0.03)
    assert not shares[weights == 0].any()
    return rows

assert check(p) == check(p) != check(p, "--seed", 2)
check(p**2, "--temperature", 0.5)
check(p * [0, 1, 0, 0], "--temperature", 0)
check(p * [0, 1, 1, 1], "--top-k", 3)
check(p * [0, 1, 0, 1], "--top-p", 0.7)
END
}

@test "a greedy sample from an output layer takes the likeliest label that may be drawn" {
    py <<'END'
labels = ["</s>", *(chr(0x100 + i) for i in range(149))]
table, weight = random_logits(1, 150, 32), random_logits(2, 32, 150) / 4
logits = table @ weight
banned = [int(label) for label in np.argsort(-logits[0])[:3]]
network = {
    "last": {"class": "Embedding", "from": "bos:data", "out_dim": 32},
    "output": {"class": "Linear", "from": "last", "with_bias": False},
}
losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "eos:data"}}
config = {"network": network, "losses": losses, "search": {"prompting": {"suppressed_first": banned}}}
save_model("wide", {"last.weight": table, "output.weight": weight}, config, {"data": label_key(labels)})
scores = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
for prompt in [], [7, 90]:
    path = [0, *(prompt or [int(np.argsort(-logits[0])[3])])]
    while len(path) <= len(prompt) + 5:
        path.append(int(logits[path[-1]].argmax()))
    text = "".join(labels[label] for label in prompt)
    (row,) = forward("--search", "sample", "--temperature", 0, "--max-length", 5, "--prompt", text, "wide")
    assert row["classes"] == path[1:]
    np.testing.assert_allclose(row["score"], scores[path, [*path[1:], 0]].sum(), atol=1e-4)
END
}

@test "bare weights take a config, and the vocabulary of its training set" {
    py <<'END'
Path("bare.safetensors").write_bytes(record({"output.weight": np.log([[1, 1, 98], [98, 1, 1], [1, 98, 1]])}))
END
    echo 'xy' >train.txt
    cat >lm.py <<'END'
train = "train.txt"
network = {"output": {"class": "Embedding", "from": "bos:data", "out_dim": 3}}
losses = {"ce": {"class": "cross_entropy", "from": "output", "target": "eos:data"}}
END
    fails_with bare.safetensors --config -- rn-forward bare.safetensors in.rns
    run -0 rn-forward --config lm.py --search sample --temperature 0 --prompt '' bare.safetensors
    [ "$output" = "$(printf 'text-1\tyx')" ]
}

@test "labels by another vocabulary are never taken for the model's" {
    printf 'ba\n' >text.txt
    dataset='{"class": "TextDataset", "path": "text.txt",
              "vocab": {"class": "CharacterTargets", "labels": ["b", "a"], "unknown_label": None}}'
    [ "$(rn-forward --search score lm "$dataset")" = "$(rn-forward --search score lm text.txt)" ]
    rn-dump-dataset --key data "$dataset" -o labels.rns
    fails_with 'vocabulary' differs -- rn-forward --search score lm labels.rns
}

@test "faults and wrong calls are named" {
    py <<'END'
save_frame_model("future", version="3")
save_inputs("wide.rns", {"w": random_logits(1, 2, 7)})
END
    fails_with future 'newer' -- rn-forward future in.rns
    fails_with '"outptu"' '"output"' -- rn-forward --output outptu ctc in.rns
    fails_with 7 5 -- rn-forward --type jsonl ctc wide.rns
    fails_with transducer_loss -- rn-forward --search transducer ctc in.rns
    fails_with beam_siz beam_size -- rn-forward --search ctc ctc in.rns ++search '{"beam_siz": 2}'
    for call in '--search cct' '--shard 4/3' '--shard x' '--beam-size 0' '--beam-size x' '--search ctc --top-k 2' \
        '--search ctc --output output' '--text a' '--type nothing' '-o ./ctc' '-o in.rns' '--lm lm -o lm'; do
        # shellcheck disable=SC2086 # split on purpose
        run -2 rn-forward $call ctc in.rns
    done
    run -0 rn-forward --search ctc --prior-scale 1 ctc in.rns
    [[ $output == *'prior_scale has no effect without --prior'* ]]
}

@test "scores that overflow name their sequence" {
    py <<'END'
network = {"output": {"class": "Linear", "from": "data", "out_dim": 5, "with_bias": False}}
save_model("steep", {"output.weight": 1e38 * np.eye(5)}, {"network": network, "search": {"ctc": "output"}},
           {"data": {"dim": 5}})
END
    fails_with 'sequence "long"' 'not finite' -- rn-forward --search ctc steep first.rns
    fails_with 'sequences from "long" to' 'not finite' -- rn-forward --search ctc steep in.rns
}
