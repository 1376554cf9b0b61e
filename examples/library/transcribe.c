/* Prints what is said in audio files. Build it with:
 *
 *     cc transcribe.c $(pkg-config --cflags --libs rn) -o transcribe
 */
#include <rn.h>

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 3) {
        fprintf(stderr, "Usage: transcribe CHECKPOINT AUDIO...\n");
        return 2;
    }
    RnFailure failure;
    RnRecognizer *recognizer = rn_recognizer_open(argv[1], NULL, &failure);
    int failed = !recognizer;
    for (int i = 2; i < argc && !failed; i++) {
        const char *text = rn_recognize_file(recognizer, argv[i], &failure);
        if (text)
            puts(text);
        failed = !text;
    }
    if (failed)
        fprintf(stderr, "transcribe: %s\n", failure.message);
    rn_recognizer_close(recognizer);
    return failed;
}
