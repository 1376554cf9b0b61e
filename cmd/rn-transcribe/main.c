/* rn-transcribe: recordings in, their words out. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audio/mixer.h"
#include "base/unicode.h"
#include "config/cli.h"
#include "format/literal.h"
#include "train/options/config_keys.h"
#include "transcribe/job.h"
#include "transcribe/known_text.h"

typedef struct {
    const char *language, *lm, *lexicon, *hotwords, *type, *channel, *align, *dtype;
    bool translate;
    int64_t beam_size;
    RnTranscriberOptions transcriber;
    RnTranscription job;
} Arguments;

static bool read_channel(const char *given, int *channel, RnError *err) {
    *channel = given ? RN_CHANNELS_EACH : RN_CHANNELS_MIXED;
    if (!given || strcmp(given, "each") == 0)
        return true;
    double number = -1;
    if (!rn_span_to_number(rn_span(given), &number) || number < 0 || number > RN_MAX_CHOSEN_CHANNEL ||
        number != (int)number)
        return rn_fail_as(err, RN_ERROR_USAGE, "--channel is \"%s\", expected 0 to %d, or each", given,
                          RN_MAX_CHOSEN_CHANNEL);
    *channel = (int)number;
    return true;
}

static bool check_call(Arguments *arguments, RnError *err) {
    RnTranscription *job = &arguments->job;
    for (size_t i = 0; i < job->inputs.count; i++)
        if (job->inputs.count > 1 && strcmp(job->inputs.items[i], "-") == 0)
            return rn_fail_as(err, RN_ERROR_USAGE, "standard input must be the only recording");
    if (!read_channel(arguments->channel, &job->channel, err) ||
        !rn_transcript_form(arguments->type, job->path, &job->form, err))
        return false;
    if (strcmp(job->inputs.items[0], "-") == 0 && rn_transcript_is_folder(job->path))
        return rn_fail_as(err, RN_ERROR_USAGE, "standard input has no name for a file in %s; give -o a file",
                          job->path);
    if (arguments->align && job->form == RN_FORM_TEXT)
        return rn_fail_as(err, RN_ERROR_USAGE, "--align gives times; choose --type json, ctm, srt or vtt");
    if (arguments->align && job->channel == RN_CHANNELS_EACH)
        return rn_fail_as(err, RN_ERROR_USAGE, "--align takes one speaker's text; give --channel a number");
    return true;
}

/* `++lm_scale 0.5` is taken for the key of `search`, which is the only thing that it can mean here. */
static void sort_overrides(RnCli *cli, RnValue *search, RnModelSource *model) {
    RnArena *arena = &cli->arena;
    RnOverride *kept = rn_arena_alloc(arena, cli->override_count + 1, sizeof *kept);
    model->overrides = kept;
    for (const RnOverride *given = cli->overrides; given < cli->overrides + cli->override_count; given++) {
        const RnOptionSpec *option = rn_options_find(rn_search_options, given->key);
        if (!option) {
            kept[model->override_count++] = *given;
            continue;
        }
        const RnValue *value = option->kind == RN_OPTION_STRING
                                   ? NULL
                                   : rn_literal_parse(arena, given->value, strlen(given->value), NULL, &(RnError){0});
        rn_value_set(arena, search, option->name, value ? value : rn_value_string(arena, given->value));
    }
}

/* A pipe may keep a run waiting for hours, during which its model is not to depend on the file. */
static bool are_all_files(RnStrings inputs) {
    struct stat status;
    for (size_t i = 0; i < inputs.count; i++)
        if (stat(inputs.items[i], &status) != 0 || !S_ISREG(status.st_mode))
            return false;
    return true;
}

static void read_call(RnCli *cli, Arguments *arguments) {
    RnArena *arena = &cli->arena;
    RnValue *search = rn_value_dict(arena);
    const char *const texts[][2] = {{"language", arguments->language},
                                    {"task", arguments->translate ? "translate" : NULL},
                                    {"lm", arguments->lm},
                                    {"lexicon", arguments->lexicon},
                                    {"hotwords", arguments->hotwords}};
    for (size_t i = 0; i < RN_COUNT(texts); i++)
        if (texts[i][1])
            rn_value_set(arena, search, texts[i][0], rn_value_string(arena, texts[i][1]));
    if (arguments->beam_size)
        rn_value_set(arena, search, "beam_size", rn_value_int(arena, arguments->beam_size));
    arguments->transcriber =
        (RnTranscriberOptions){.model = {.checkpoint = cli->arguments.items[0], .dtype = arguments->dtype},
                               .search = search,
                               .threads = cli->threads};
    sort_overrides(cli, search, &arguments->transcriber.model);
    arguments->job.inputs = (RnStrings){cli->arguments.items + 1, cli->arguments.count - 1};
    arguments->transcriber.model.may_be_brief = are_all_files(arguments->job.inputs);
}

static bool transcribe(const Arguments *arguments, RnError *err) {
    RnTranscriber *transcriber = rn_transcriber_open(&arguments->transcriber, err);
    const bool ok = transcriber && rn_config_check_keys(&transcriber->model->config, err) &&
                    rn_transcribe(transcriber, &arguments->job, err);
    rn_transcriber_close(transcriber);
    return ok;
}

static void let_input_end(int signal_number) {
    (void)signal_number;
}

/* A recorder loses audio if its pipe fills while the model loads or decodes, so that gets the most that Linux grants.
 * Ctrl-C is how a recorder is stopped, and its last words are still to be written then. */
static void prepare_for_recorder(const RnTranscription *job) {
    const bool is_piped = fcntl(STDIN_FILENO, F_GETPIPE_SZ) > 0;
    fcntl(STDIN_FILENO, F_SETPIPE_SZ, 1 << 20);
    if (is_piped && rn_transcription_is_live(job))
        sigaction(SIGINT, &(struct sigaction){.sa_handler = let_input_end, .sa_flags = SA_RESTART | SA_RESETHAND},
                  NULL);
}

static bool run(Arguments *arguments, RnArena *arena, RnError *err) {
    RnPassages known = {0};
    const bool is_read = !arguments->align || rn_known_text_read(arguments->align, arena, &known, err);
    arguments->job.known = arguments->align ? &known : NULL;
    if (strcmp(arguments->job.inputs.items[0], "-") == 0)
        prepare_for_recorder(&arguments->job);
    const bool ok = is_read && transcribe(arguments, err);
    arguments->job.known = NULL;
    free(known.items);
    return ok;
}

int main(int argc, char **argv) {
    Arguments arguments = {0};
    const RnCliOption options[] = {
        {"--language=LANGUAGE", "tell Whisper the language, as in fr or French (default: detect it)",
         .string = &arguments.language},
        {"--translate", "have Whisper write English, whatever is spoken", .flag = &arguments.translate},
        {"--beam-size=N", "hypotheses kept at each step (default: the model's)", .integer = &arguments.beam_size,
         RN_RANGE(1, 16384)},
        {"--dtype=DTYPE", "keep the matrices in int8, bfloat16 or float32 (default: as in the model)",
         .string = &arguments.dtype},
        {"--lm=FILE", "add a language model: an ARPA file or a checkpoint", .string = &arguments.lm},
        {"--lexicon=FILE", "write only the words of this lexicon", .string = &arguments.lexicon},
        {"--hotwords=FILE", "favour the names and phrases in FILE, one a line", .string = &arguments.hotwords},
        {"--align=FILE", "find the times of the words in FILE, a transcript of the one recording",
         .string = &arguments.align},
        {"--channel=N|each", "take this channel, from 0, or each as a speaker (default: mix them)",
         .string = &arguments.channel},
        {"--type=TYPE", "text, json, ctm, srt or vtt (default: by the extension of -o, else text)",
         .string = &arguments.type},
        {"-o, --output=FILE|DIR/", "write to FILE, or to a file in DIR for each recording that has none yet",
         .string = &arguments.job.path},
        {0},
    };
    RnCli cli = {
        .name = "rn-transcribe",
        .usage = "[OPTION]... MODEL FILE...|TABLE|- [++KEY VALUE]...",
        .summary = "Write down the words of recordings, or of live audio on standard input.\n"
                   "MODEL is a checkpoint, a folder in transformers' layout, or hf:ORG/NAME.",
        .epilogue = "Examples:\n"
                    "  rn-transcribe hf:openai/whisper-small talk.m4a -o talk.srt\n"
                    "  arecord -f S16_LE -r 16000 | rn-transcribe --type json MODEL -\n"
                    "  rn-transcribe out/model.best.safetensors test.tsv | rn-score test.tsv -",
        .options = options,
        .min_arguments = 2,
        .max_arguments = SIZE_MAX,
        .takes_overrides = true,
        .takes_threads = true,
    };
    if (!rn_cli_parse(&cli, argc, argv))
        return cli.status;
    read_call(&cli, &arguments);
    RnError err = {0};
    return check_call(&arguments, &err) && run(&arguments, &cli.arena, &err) ? rn_cli_finish(&cli)
                                                                             : rn_cli_fail(&cli, &err);
}
