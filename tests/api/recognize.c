/* recognize CHECKPOINT [search=DICT] [audio=DICT] [rate=N] INPUT...: drives the installed interface.
 * After rate=N the inputs are files of raw floats. It prints a line for each, and goes on after a failure. */
#include <rn.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *value_of(const char *word, const char *prefix) {
    return strncmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static const char *recognize_floats(RnRecognizer *recognizer, const char *path, int rate, RnFailure *failure) {
    static float samples[1 << 18];
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    const size_t count = fread(samples, sizeof *samples, sizeof samples / sizeof *samples, file);
    fclose(file);
    return rn_recognize_samples(recognizer, count ? samples : NULL, count, rate, failure);
}

int main(int argc, char **argv) {
    RnRecognizerOptions options = {0};
    const char *rate = NULL, *value;
    int next = 2;
    for (; next < argc && strchr(argv[next], '='); next++) {
        options.search = (value = value_of(argv[next], "search=")) ? value : options.search;
        options.audio = (value = value_of(argv[next], "audio=")) ? value : options.audio;
        rate = (value = value_of(argv[next], "rate=")) ? value : rate;
    }
    RnFailure failure;
    RnRecognizer *recognizer = rn_recognizer_open(argv[1], &options, &failure);
    if (!recognizer) {
        fprintf(stderr, "%s\n", failure.message);
        return 1;
    }
    for (; next < argc; next++) {
        const char *text = rate ? recognize_floats(recognizer, argv[next], (int)strtol(rate, NULL, 10), &failure)
                                : rn_recognize_file(recognizer, argv[next], &failure);
        printf("%s%s\n", text ? "" : "failed: ", text ? text : failure.message);
    }
    rn_recognizer_close(recognizer);
    return 0;
}
