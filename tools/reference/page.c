#include "page.h"

#include <stdio.h>

#include "base/memory.h"

/* Bounds past this one only keep arithmetic from overflowing, and tell a reader nothing. */
#define NO_LIMIT 1e9

typedef enum { SUPPORTED, IGNORED, REFUSED } Standing;

static RN_LIST(const RnOptionSpec *) nested;

static void put_escaped(const char *text) {
    static const char *const escapes[256] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['"'] = "\\(dq", ['^'] = "\\(ha", ['\n'] = " ",
    };
    for (; *text; text++)
        if (escapes[(unsigned char)*text])
            fputs(escapes[(unsigned char)*text], stdout);
        else
            putchar(*text);
}

static void put_line(const char *request, const char *text) {
    printf("%s%s", request, *text == '.' ? "\\&" : "");
    put_escaped(text);
    putchar('\n');
}

void page_begin(const char *summary, const char *description) {
    printf(".TH RN-REFERENCE 5 2026-12-25 \"rn %s\"\n.nh\n.ad l\n.SH NAME\nrn-reference \\- %s\n", RN_VERSION, summary);
    page_section("DESCRIPTION", description);
}

void page_section(const char *title, const char *introduction) {
    put_line(".SH ", title);
    put_line("", introduction);
}

void page_entry(const char *title, const char *help) {
    put_line(".SS ", title);
    if (help)
        put_line("", help);
}

/* A dict that several options take is listed once, under the name of the first. */
static const char *refer_to_dict(const RnOptionSpec *option) {
    for (size_t i = 0; i < nested.count; i++)
        if (nested.items[i]->keys == option->keys)
            return nested.items[i]->name;
    RN_PUSH(&nested, option);
    return option->name;
}

static void put_type(const RnOptionSpec *option) {
    static const char *const names[] = {
        [RN_OPTION_BOOL] = "True or False", [RN_OPTION_INT] = "integer",     [RN_OPTION_FLOAT] = "number",
        [RN_OPTION_STRING] = "string",      [RN_OPTION_CHOICE] = "one of",   [RN_OPTION_INTS] = "integers",
        [RN_OPTION_FLOATS] = "numbers",     [RN_OPTION_STRINGS] = "strings", [RN_OPTION_VALUE] = "value",
        [RN_OPTION_IGNORED] = "value",
    };
    fputs(names[option->kind], stdout);
    for (const char *const *choice = option->choices; choice && *choice; choice++) {
        fputs(choice == option->choices ? " " : ", ", stdout);
        put_escaped(*choice);
    }
    if (option->bounded && option->min > -NO_LIMIT)
        printf(" from %.10g", option->min);
    if (option->bounded && option->max < NO_LIMIT)
        printf(" to %.10g", option->max);
}

static void put_option(const RnOptionSpec *option, Standing standing) {
    printf(".TP\n\\fB%s\\fR", option->name);
    if (option->alias)
        printf(", \\fB%s\\fR", option->alias);
    fputs(standing == REFUSED ? " (refused" : " (", stdout);
    if (standing == SUPPORTED)
        put_type(option);
    if (option->required) {
        fputs("; required", stdout);
    } else if (option->fallback) {
        fputs(standing == REFUSED ? " unless it is " : "; default ", stdout);
        put_escaped(option->fallback);
    }
    puts(")");
    if (option->help)
        put_line("", option->help);
    if (option->keys)
        printf("(see \\fB%s\\fR under NESTED DICTS)\n", refer_to_dict(option));
}

static Standing standing_of(const RnOptionSpec *option) {
    if (option->kind == RN_OPTION_IGNORED && !option->keys)
        return IGNORED;
    return option->kind == RN_OPTION_UNSUPPORTED ? REFUSED : SUPPORTED;
}

static void put_all(const RnOptionSpec *table, Standing standing, size_t *ignored) {
    for (const RnOptionSpec *option = table; option && option->name; option++) {
        if (option->kind == RN_OPTION_GROUP)
            put_all(option->group, standing, ignored);
        else if (standing_of(option) == standing && standing == IGNORED)
            printf("%s%s", (*ignored)++ ? ",\n" : ".TP\nWithout effect:\n", option->name);
        else if (standing_of(option) == standing)
            put_option(option, standing);
    }
}

void page_options(const RnOptionSpec *table) {
    size_t ignored = 0;
    put_all(table, SUPPORTED, &ignored);
    put_all(table, IGNORED, &ignored);
    if (ignored > 0)
        putchar('\n');
    put_all(table, REFUSED, &ignored);
}

void page_nested_dicts(void) {
    for (size_t i = 0; i < nested.count; i++) { /* the list grows on the way */
        page_entry(nested.items[i]->name, NULL);
        page_options(nested.items[i]->keys);
    }
}
