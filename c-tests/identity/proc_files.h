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
