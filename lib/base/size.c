#include "base/size.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char prefixes[] = "KMGT";

bool rn_size_parse(const char *text, uint64_t *bytes, RnError *err) {
    char *unit;
    double number = strtod(text, &unit);
    bool has_number = unit != text;
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    unit += prefix != NULL;
    bool decimal = !strcasecmp(unit, "B");
    number *= pow(decimal ? 1000 : 1024, prefix ? (double)(prefix - prefixes + 1) : 0);
    if (!has_number || !(number >= 1 && number < 0x1p62) || (*unit && !decimal && !(prefix && !strcasecmp(unit, "iB"))))
        return rn_fail(err, "found \"%s\", expected a size such as 500M or 2G", text);
    *bytes = (uint64_t)number;
    return true;
}

RnSizeText rn_size_text(uint64_t bytes) {
    RnSizeText result;
    snprintf(result.text, sizeof result.text, "%d bytes", (int)RN_MIN(bytes, 1024));
    double size = (double)bytes;
    for (const char *prefix = prefixes; *prefix && size >= 1024; prefix++)
        snprintf(result.text, sizeof result.text, "%.1f %ciB", size /= 1024, *prefix);
    return result;
}
