#include "nn/modules/formula.h"

#include "base/file.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MAX_DEPTH = 100, MAX_BYTES = 10000 };
enum { COMPARISON, SUM, PRODUCT, SIGN, POWER };

typedef struct {
    const char *name;
    RnTermKind kind;
    int operands, code;
} Function;

static const Function functions[] = {
#define RN_FUNCTION(name, op) {name, RN_TERM_UNARY, 1, op},
#include "nn/functions.def"
#undef RN_FUNCTION
    {"stop_gradient", RN_TERM_STOP_GRADIENT, 1, 0},
    {"softmax", RN_TERM_SOFTMAX, 1, false},
    {"log_softmax", RN_TERM_SOFTMAX, 1, true},
    {"reduce_sum", RN_TERM_REDUCE, 1, RN_REDUCE_SUM},
    {"reduce_mean", RN_TERM_REDUCE, 1, RN_REDUCE_MEAN},
    {"reduce_max", RN_TERM_REDUCE, 1, RN_REDUCE_MAX},
    {"reduce_min", RN_TERM_REDUCE, 1, RN_REDUCE_MIN},
    {"reduce_logsumexp", RN_TERM_LOG_SUM_EXP, 1, 0},
    {"maximum", RN_TERM_BINARY, 2, RN_MAXIMUM},
    {"minimum", RN_TERM_BINARY, 2, RN_MINIMUM},
    {"where", RN_TERM_WHERE, 3, 0},
};

/* A sign comes before the shorter ones that it starts with. */
static const struct {
    const char *sign;
    int level;
    RnTermKind kind;
    RnBinaryOp op;
} operators[] = {
    {"**", POWER, RN_TERM_BINARY, RN_POWER},
    {"*", PRODUCT, RN_TERM_BINARY, RN_MULTIPLY},
    {"/", PRODUCT, RN_TERM_BINARY, RN_DIVIDE},
    {"+", SUM, RN_TERM_BINARY, RN_ADD},
    {"-", SUM, RN_TERM_BINARY, RN_SUBTRACT},
    {"<=", COMPARISON, RN_TERM_BINARY, RN_LESS_EQUAL},
    {"<", COMPARISON, RN_TERM_BINARY, RN_LESS},
    {">=", COMPARISON, RN_TERM_SWAPPED_BINARY, RN_LESS_EQUAL},
    {">", COMPARISON, RN_TERM_SWAPPED_BINARY, RN_LESS},
    {"==", COMPARISON, RN_TERM_BINARY, RN_EQUAL},
    {"!=", COMPARISON, RN_TERM_BINARY, RN_NOT_EQUAL},
};

typedef struct {
    RnBuild *build;
    const char *text, *at;
    RnTerm *terms; /* each takes at least a byte of the text */
    size_t count;
    int depth;
} Parser;

static void parse_expression(Parser *parser, int lowest_level);

static size_t column(Parser *parser) {
    while (isspace((unsigned char)*parser->at))
        parser->at++;
    return (size_t)(parser->at - parser->text) + 1;
}

static void fail_expecting(Parser *parser, const char *expected) {
    const size_t at = column(parser);
    rn_build_fail(parser->build, "column %zu of the formula: found %s, expected %s", at,
                  *parser->at ? rn_value_brief(rn_value_string(parser->build->arena, parser->at)).text : "its end",
                  expected);
}

static bool accept(Parser *parser, const char *sign) {
    column(parser);
    if (!rn_has_prefix(parser->at, sign))
        return false;
    parser->at += strlen(sign);
    return true;
}

static void expect(Parser *parser, const char *sign) {
    if (!accept(parser, sign))
        fail_expecting(parser, rn_arena_format(parser->build->arena, "'%s'", sign));
}

static void emit(Parser *parser, RnTerm term) {
    if (!rn_build_failed(parser->build))
        parser->terms[parser->count++] = term;
}

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || (c & 0x80) || c == '_' || c == '.' || c == ':';
}

static void parse_source_number(Parser *parser, size_t start) {
    const size_t count = parser->build->module->sources.count;
    char *end = NULL;
    column(parser);
    const unsigned long index = strtoul(parser->at, &end, 10);
    if (!isdigit((unsigned char)*parser->at) || index >= count)
        fail_expecting(parser, rn_arena_format(parser->build->arena, "a source's number, 0 to %zu", count - 1));
    parser->at = end;
    emit(parser, (RnTerm){RN_TERM_SOURCE, .code = (int)index, .column = start});
}

static void parse_arguments(Parser *parser, const char *name, size_t start) {
    RnNearest nearest = {.wanted = rn_class_name(name)};
    for (const Function *function = functions; function < functions + RN_COUNT(functions); function++) {
        rn_nearest_offer(&nearest, function->name);
        if (strcmp(function->name, nearest.wanted) != 0)
            continue;
        for (int i = 0; i < function->operands; i++) {
            if (i > 0)
                expect(parser, ",");
            parse_expression(parser, COMPARISON);
        }
        emit(parser, (RnTerm){function->kind, function->operands, function->code, .column = start});
        return;
    }
    rn_fail_unknown(parser->build->err, "function", &nearest);
}

static void find_source(Parser *parser, const char *name, size_t start) {
    const RnModules *sources = &parser->build->module->sources;
    const char *path = strcmp(name, "data") == 0 ? "data:data" : name;
    for (size_t i = 0; i < sources->count; i++) {
        if (strcmp(sources->items[i]->path, path) == 0) {
            emit(parser, (RnTerm){RN_TERM_SOURCE, .code = (int)i, .column = start});
            return;
        }
    }
    if (strcmp(name, "inf") == 0)
        emit(parser, (RnTerm){RN_TERM_NUMBER, .number = INFINITY, .column = start});
    else
        rn_build_fail(parser->build, "column %zu of the formula: found \"%s\", expected a name that from lists", start,
                      name);
}

static void parse_name(Parser *parser, size_t start) {
    const char *first = parser->at;
    while (is_in_name(*parser->at))
        parser->at++;
    const char *name = rn_arena_strndup(parser->build->arena, first, (size_t)(parser->at - first));
    if (!accept(parser, "(")) {
        find_source(parser, name, start);
        return;
    }
    if (strcmp(name, "source") == 0)
        parse_source_number(parser, start);
    else
        parse_arguments(parser, name, start);
    expect(parser, ")");
}

static void parse_operand(Parser *parser) {
    const size_t start = column(parser);
    const char *at = parser->at;
    if (accept(parser, "-")) {
        parse_expression(parser, SIGN);
        emit(parser, (RnTerm){RN_TERM_NEGATE, 1, .column = start});
    } else if (accept(parser, "(")) {
        parse_expression(parser, COMPARISON);
        expect(parser, ")");
    } else if (isdigit((unsigned char)at[*at == '.'])) {
        char *end = NULL;
        emit(parser, (RnTerm){RN_TERM_NUMBER, .number = strtof(at, &end), .column = start});
        parser->at = end;
    } else if (is_in_name(*at)) {
        parse_name(parser, start);
    } else {
        fail_expecting(parser, "a source, a number or a function");
    }
}

static void parse_expression(Parser *parser, int lowest_level) {
    if (++parser->depth > MAX_DEPTH)
        rn_build_fail(parser->build, "the formula nests more than %d deep", MAX_DEPTH);
    if (!rn_build_failed(parser->build))
        parse_operand(parser);
    for (bool has_compared = false; !rn_build_failed(parser->build);) {
        const size_t start = column(parser);
        size_t i = 0;
        while (i < RN_COUNT(operators) && !rn_has_prefix(parser->at, operators[i].sign))
            i++;
        if (i == RN_COUNT(operators) || operators[i].level < lowest_level)
            break;
        /* Python would read a < b < c in another way. */
        if (has_compared)
            fail_expecting(parser, "brackets between two comparisons");
        has_compared = operators[i].level == COMPARISON;
        parser->at += strlen(operators[i].sign);
        parse_expression(parser, operators[i].level == POWER ? SIGN : operators[i].level + 1);
        emit(parser, (RnTerm){operators[i].kind, 2, (int)operators[i].op, .column = start});
    }
    parser->depth--;
}

RnFormula rn_formula_parse(RnBuild *build, const char *text) {
    const size_t size = strlen(text);
    if (size > MAX_BYTES) {
        rn_build_fail(build, "the formula has %zu bytes, expected at most %d", size, MAX_BYTES);
        return (RnFormula){0};
    }
    Parser parser = {build, text, text, .terms = rn_arena_alloc(build->arena, size + 1, sizeof(RnTerm))};
    parse_expression(&parser, COMPARISON);
    if (column(&parser) <= size)
        fail_expecting(&parser, "an operator or the end");
    return (RnFormula){parser.terms, rn_build_failed(build) ? 0 : parser.count};
}
