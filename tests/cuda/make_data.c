/* Writes a tensor stream of random sequences, all of one size: make_data SEQUENCES FRAMES FEATURES LABELS CLASSES
 * With no frames there is only the key "classes". */
#include <stdio.h>
#include <stdlib.h>

#include "kernel/random.h"

enum { SEQUENCES, FRAMES, FEATURES, LABELS, CLASSES, SIZES };

static void write_header(long sequence, const long size[SIZES]) {
    char header[512], features[128] = "";
    const long split = 4 * size[LABELS], end = split + 4 * size[FRAMES] * size[FEATURES];
    if (size[FRAMES] > 0)
        snprintf(features, sizeof features,
                 ",\"data\":{\"dtype\":\"F32\",\"shape\":[%ld,%ld],\"data_offsets\":[%ld,%ld]}", size[FRAMES],
                 size[FEATURES], split, end);
    const uint64_t length =
        (uint64_t)snprintf(header, sizeof header,
                           "{\"__metadata__\":{\"seq_tag\":\"%ld\"},"
                           "\"classes\":{\"dtype\":\"I32\",\"shape\":[%ld],\"data_offsets\":[0,%ld]}%s}",
                           sequence, size[LABELS], split, features);
    fwrite(&length, sizeof length, 1, stdout);
    fputs(header, stdout);
}

int main(int argc, char **argv) {
    long size[SIZES] = {0};
    for (int i = 0; i < SIZES && argc == SIZES + 1; i++)
        size[i] = strtol(argv[i + 1], NULL, 10);
    if (size[CLASSES] < 1) {
        fprintf(stderr, "usage: %s SEQUENCES FRAMES FEATURES LABELS CLASSES\n", argv[0]);
        return 2;
    }
    for (long sequence = 0; sequence < size[SEQUENCES]; sequence++) {
        const uint64_t key = rn_random_fold(1, (uint64_t)sequence);
        write_header(sequence, size);
        for (uint32_t i = 0; i < size[LABELS]; i++)
            fwrite(&(int32_t){(int32_t)(rn_random_bits(key, ~i) % size[CLASSES])}, sizeof(int32_t), 1, stdout);
        for (uint32_t i = 0; i < size[FRAMES] * size[FEATURES]; i++)
            fwrite(&(float){2 * rn_random_uniform(key, i) - 1}, sizeof(float), 1, stdout);
    }
    return fclose(stdout) != 0;
}
