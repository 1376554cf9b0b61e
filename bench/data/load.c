/* load DATASET THREADS: reads an epoch as a training does, and prints the seconds and the frames of "data". */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "data/dataset.h"

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: load DATASET THREADS\n", stderr);
        return 2;
    }
    const int threads = (int)strtol(argv[2], NULL, 10);
    const double start = rn_seconds();
    RnError err = {0};
    RnRecord record = {0};
    RnDataset *dataset =
        rn_dataset_open_argument(argv[1], &(RnDatasetContext){.threads = threads > 1 ? threads : 0}, &err);
    RnNext next = RN_NEXT_ERROR;
    int64_t frames = 0;
    while (dataset && (next = rn_dataset_next(dataset, &record, &err)) == RN_NEXT_ITEM) {
        const RnArray *data = rn_record_array(&record, "data");
        frames += data ? rn_array_length(data) : 0;
    }
    if (next == RN_NEXT_END)
        printf("%.6f %" PRId64 "\n", rn_seconds() - start, frames);
    else
        fprintf(stderr, "load: %s\n", err.message);
    rn_record_free(&record);
    rn_dataset_close(dataset);
    return next != RN_NEXT_END;
}
