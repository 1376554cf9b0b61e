# Splits a pronouncing dictionary. Of the distinct words in order, counted from 0, number i goes to dev if i mod 20 is 0,
# to test if it is 1 or 2, and otherwise to training. For each part it writes
#   PART.tsv         a word and one pronunciation a line, to train on
#   PART.words       each word once, to decode
#   PART.references  every pronunciation, under the tag that its word has in PART.words
# and it lists the letters and the phones, with label 0 for a word's beginning and end.

function list(symbol, file) {
    if (!listed[file, symbol]++)
        print symbol >(out "/" file)
}

BEGIN {
    list("</s>", "letters")
    list("</s>", "phones")
}

NF > 1 {
    word = $1
    sub(/\([0-9]+\)$/, "", word)
    if (!(word in part)) {
        place = words++ % 20
        part[word] = place == 0 ? "dev" : place <= 2 ? "test" : "train"
        tag[word] = "line-" size[part[word]]++
        print word >(out "/" part[word] ".words")
    }
    for (i = 1; i <= length(word); i++)
        list(substr(word, i, 1), "letters")
    for (i = 2; i <= NF; i++)
        list($i, "phones")
    sub(/^[^ \t]+[ \t]+/, "")
    print word "\t" $0 >(out "/" part[word] ".tsv")
    print tag[word] "\t" $0 >(out "/" part[word] ".references")
}
