/* What every unit test includes: cmocka, checks of RnError, temporary files and seeded random numbers. */
#pragma once

#include "base/value.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The call (giving a bool or a pointer) succeeds; otherwise the test shows the message of `err`, an RnError. */
#define assert_ok(call, err) rn_test_check_ok((call) != 0, &(err), #call, __FILE__, __LINE__)
/* The call fails, and the message holds each of the texts. */
#define assert_fails(call, err, ...)                                                                                   \
    rn_test_check_fails((call) != 0, &(err), (const char *const[]){__VA_ARGS__, NULL}, #call, __FILE__, __LINE__)
#define assert_contains(text, part) rn_test_check_contains(text, part, __FILE__, __LINE__)
/* Within an absolute tolerance. NaN is near nothing. */
#define assert_near(got, want, tolerance) rn_test_check_near(got, want, tolerance, #got, __FILE__, __LINE__)

void rn_test_check_ok(bool ok, const RnError *err, const char *call, const char *file, int line);
void rn_test_check_fails(bool ok, const RnError *err, const char *const *texts, const char *call, const char *file,
                         int line);
void rn_test_check_contains(const char *text, const char *part, const char *file, int line);
void rn_test_check_near(double got, double want, double tolerance, const char *what, const char *file, int line);

/* The arena, the folder, and all that the following return, last until the program ends. */
RnArena *rn_test_arena(void);
const char *rn_test_folder(void);
const char *rn_test_path(const char *name); /* in the folder */
/* Both write a file in the folder, and return its path. */
const char *rn_test_file(const char *name, const char *text);
const char *rn_test_file_bytes(const char *name, const void *bytes, size_t size);
const char *rn_test_read(const char *path, size_t *size); /* size may be NULL */
const RnValue *rn_test_literal(const char *text);         /* its file is "test" */

/* SplitMix64: the state is the seed at first. */
uint64_t rn_test_next_random(uint64_t *state);
