// Reading files under /proc.
#pragma once
#include "check.h"
#include <stdarg.h>

// The text of the file at a formatted path, or NULL if its thread has ended. Free it.
__attribute__((format(printf, 1, 2))) static inline char *text_of(const char *format, ...) {
    char path[128], *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "r");
    if (!file) return NULL;
    ssize_t length = getdelim(&text, &(size_t){0}, '\0', file);
    fclose(file);
    return length < 0 ? NULL : text;
}

// A column of a `stat` text after the name, counted from 1 as in the manual.
static inline const char *stat_column(const char *text, int column) {
    CHECK(text);
    const char *at = strrchr(text, ')');
    for (int passed = 2; passed < column; passed++) CHECK(at = strchr(at + 1, ' '));
    return at + 1;
}

static inline long long stat_number(const char *text, int column) { return atoll(stat_column(text, column)); }

// A number from any line of a `status` text but the first. Sets of signals are hexadecimal.
static inline uint64_t status_number(const char *text, const char *key) {
    char start[64];
    CHECK(text);
    const char *at = strstr(text, (snprintf(start, sizeof start, "\n%s:\t", key), start));
    CHECK(at);
    return strtoull(at + strlen(start), NULL, strncmp(key, "Sig", 3) == 0 ? 16 : 10);
}
