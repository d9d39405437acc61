// Reading the columns of a PLINK .bim, which has a line of text for each variant.
#include "cpu/genotypes/genotypes.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static bool ends_line(char c) {
    return c == '\n' || c == '\r';
}

// Besides plain digits, takes any spelling of a whole number: R writes 1e+05, and pandas 100.0.
static bool parse_position(const char *start, const char *end, int64_t *position) {
    enum { MOST_DIGITS = 15 };
    const char *at = start;
    for (*position = 0; *at >= '0' && *at <= '9' && at - start < MOST_DIGITS; at++)
        *position = 10 * *position + (*at - '0');
    if (at == end) return true;
    char *stop;
    locale_t with_point = newlocale(LC_ALL_MASK, "C", NULL); // The program's may have a comma.
    const double value = strtod_l(start, &stop, with_point);
    freelocale(with_point);
    if (stop != end || !(fabs(value) < 1e15) || value != floor(value)) return false;
    *position = (int64_t)value;
    return true;
}

gk_bim_scan gk_scan_bim(const char *text, int64_t size, int width, int wanted, char *column,
                        int64_t *positions) {
    const int position_field = width == 5 ? 2 : 3; // The centimorgans may be left out.
    gk_bim_scan scan = {.wrong_line = -1};
    for (const char *at = text; at < text + size; at++) {
        const char *line = at;
        int64_t fields = 0, position = 0;
        bool valid = true;
        for (;; fields++) {
            while (is_blank(*at)) at++;
            if (fields == 0 && *at == '#')
                while (!ends_line(*at)) at++;
            if (ends_line(*at)) break;
            const char *start = at;
            while (*at > ' ' || !(is_blank(*at) || ends_line(*at))) at++;
            if (fields == position_field) valid = parse_position(start, at, &position);
            if (fields == wanted) {
                while (start < at) column[scan.bytes++] = *start++;
                column[scan.bytes++] = '\n';
            }
        }
        if (fields == 0) continue;
        if (fields != width || !valid) {
            scan.wrong_line = line - text;
            break;
        }
        positions[scan.variants++] = position;
    }
    return scan;
}
