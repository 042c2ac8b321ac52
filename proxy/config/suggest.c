#include "proxy/config/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
    LENGTH_MAX = 64,
    DISTANCE_MAX = 3,
    PART_LENGTH_MIN = 4,
};

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b) ||
           (strchr("-_.", a) != NULL && strchr("-_.", b) != NULL);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, substitutions and swaps of neighbours, each counting one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t d[LENGTH_MAX + 1][LENGTH_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                d[i][j] = i + j;
                continue;
            }
            d[i][j] = least(least(d[i - 1][j], d[i][j - 1]) + 1,
                            d[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1])) {
                d[i][j] = least(d[i][j], d[i - 2][j - 2] + 1);
            }
        }
    }
    return d[a_length][b_length];
}

void suggest_consider(struct suggestion *s, const char *word)
{
    size_t typed_length = strlen(s->typed);
    size_t length = strlen(word);
    if (typed_length > LENGTH_MAX || length > LENGTH_MAX) {
        return;
    }
    size_t distance = edit_distance(s->typed, typed_length, word, length);
    bool is_near = distance <= least(DISTANCE_MAX, (length + 1) / 3);
    bool is_part = least(typed_length, length) >= PART_LENGTH_MIN &&
                   (strcasestr(word, s->typed) != NULL || strcasestr(s->typed, word) != NULL);
    if ((is_near || is_part) && (s->best == NULL || distance < s->distance)) {
        s->best = word;
        s->distance = distance;
    }
}

const char *suggest_text(struct suggestion *s, const char *prefix)
{
    if (s->best == NULL) {
        return "";
    }
    failure_set(&s->text, "; did you mean \"%s%s\"?", prefix, s->best);
    return s->text.cause;
}
