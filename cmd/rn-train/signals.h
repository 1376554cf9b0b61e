/* SIGTERM, SIGINT and SIGUSR2 ask training to save and stop. SIGUSR1 prints where it is. */
#pragma once

#include "train/trainer.h"

extern atomic_bool signals_stop;

/* Without `can_stop`, the first three end the program as usual. */
void signals_install(bool can_stop);
void signals_note_status(const RnTrainStatus *status);
