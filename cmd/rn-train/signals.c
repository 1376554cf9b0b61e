#include "signals.h"

#include "console.h"
#include "stacks.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

atomic_bool signals_stop;

static sem_t report_wanted;
static _Atomic int64_t epoch, step;

void signals_note_status(const RnTrainStatus *status) {
    epoch = status->epoch;
    step = status->step;
}

static void ask_to_stop(int number) {
    (void)number;
    signals_stop = true;
}

static void ask_for_report(int number) {
    (void)number;
    const int saved = errno;
    sem_post(&report_wanted);
    errno = saved;
}

/* A thread of its own answers even when the others are stuck, which is when one asks. */
static void *report_for_ever(void *unused) {
    for (;;) {
        if (sem_wait(&report_wanted) != 0)
            continue;
        RnBuffer report = {0};
        rn_buffer_format(&report, "process %ld: epoch %" PRId64 ", step %" PRId64 "%s", (long)getpid(), (int64_t)epoch,
                         (int64_t)step, epoch ? "" : " (still starting)");
        stacks_describe(&report);
        console_print(report.data);
        rn_buffer_free(&report);
    }
    return unused;
}

static void handle(int number, void (*handler)(int), int flags) {
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART | flags};
    sigaction(number, &action, NULL);
}

void signals_install(bool can_stop) {
    if (can_stop) {
        handle(SIGTERM, ask_to_stop, 0);
        handle(SIGUSR2, ask_to_stop, 0);
        handle(SIGINT, ask_to_stop, (int)SA_RESETHAND); /* a second Ctrl-C ends the program at once */
    }
    pthread_t reporter;
    sem_init(&report_wanted, 0, 0);
    handle(SIGUSR1, ask_for_report, 0);
    if (pthread_create(&reporter, NULL, report_for_ever, NULL) == 0)
        pthread_detach(reporter);
}
