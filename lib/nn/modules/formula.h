/* The formulas of `expr`, parsed into a program for a stack machine. */
#pragma once

#include "nn/module.h"

typedef enum {
    RN_TERM_SOURCE,
    RN_TERM_NUMBER,
    RN_TERM_UNARY,
    RN_TERM_NEGATE,
    RN_TERM_STOP_GRADIENT,
    RN_TERM_SOFTMAX, /* these three are over the channels */
    RN_TERM_REDUCE,
    RN_TERM_LOG_SUM_EXP,
    RN_TERM_BINARY,
    RN_TERM_SWAPPED_BINARY,
    RN_TERM_WHERE,
} RnTermKind;

typedef struct {
    RnTermKind kind;
    int operands;
    int code; /* the source's number, the op, or whether the softmax is logarithmic */
    float number;
    size_t column; /* from 1 */
} RnTerm;

typedef struct {
    const RnTerm *terms; /* each behind its operands */
    size_t count;
} RnFormula;

/* The names in the text are those of the module's sources. */
RnFormula rn_formula_parse(RnBuild *build, const char *text);
