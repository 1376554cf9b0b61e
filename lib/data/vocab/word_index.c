/* Looking up words is most of the work of reading text. Short ones are found with one load and no loop. */
#include "data/vocab/vocab_type.h"

enum { LONGEST = 11, KEY_SIZE = 12 };

static RnShortLabel key_of(const char readable[static KEY_SIZE], size_t size) {
    static const uint8_t masks[2 * KEY_SIZE] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
    RnShortLabel key = {0}, mask = {0};
    memcpy(&key, readable, KEY_SIZE);
    memcpy(&mask, masks + KEY_SIZE - size, KEY_SIZE);
    return (RnShortLabel){.head = key.head & mask.head, .tail = (key.tail & mask.tail) | (uint32_t)size << 24};
}

static RnShortLabel *slot_of(const RnVocab *vocab, RnShortLabel key) {
    return &vocab->short_labels[(key.head + key.tail * 0xbf58476d1ce4e5b9u) * 0x9e3779b97f4a7c15u >>
                                vocab->short_label_shift];
}

/* Of two words for one slot, the lower label stays: vocabularies are sorted by frequency. */
void rn_vocab_index_words(RnVocab *vocab) {
    int bits = 1;
    while (((size_t)1 << bits) < 2 * vocab->labels.count)
        bits++;
    vocab->short_label_shift = 64 - bits;
    vocab->short_labels = rn_arena_alloc(&vocab->arena, (size_t)1 << bits, sizeof *vocab->short_labels);
    for (size_t i = vocab->labels.count; i-- > 0;) {
        const RnSpan word = vocab->labels.items[i];
        if (word.size == 0 || word.size > LONGEST)
            continue;
        char padded[KEY_SIZE] = {0};
        memcpy(padded, word.text, word.size);
        RnShortLabel entry = key_of(padded, word.size);
        entry.label = rn_vocab_find(vocab, word.text, word.size);
        *slot_of(vocab, entry) = entry;
    }
}

int32_t rn_vocab_find_word(const RnVocab *vocab, RnSpan word, size_t readable) {
    if (word.size > 0 && word.size <= LONGEST && readable >= KEY_SIZE) {
        const RnShortLabel key = key_of(word.text, word.size), *slot = slot_of(vocab, key);
        if (slot->head == key.head && slot->tail == key.tail)
            return slot->label;
    }
    return rn_vocab_find(vocab, word.text, word.size);
}
