// How a case fails or is skipped.
#include "check.h"
#include <stdarg.h>

void fail_at(const char *file, int line, const char *format, ...) {
    int error = errno;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    dprintf(STDERR_FILENO, "%s:%d: %s (errno: %s)\n", file, line, message, strerror(error));
    _exit(EXIT_FAILURE);
}

void skip(const char *what_is_missing) {
    dprintf(STDERR_FILENO, "needs %s\n", what_is_missing);
    _exit(EXIT_SKIPPED);
}

void check_str(const char *file, int line, const char *actual, const char *expected) {
    if (!actual || strcmp(actual, expected) != 0)
        fail_at(file, line, "got \"%s\", expected \"%s\"", actual ? actual : "(null)", expected);
}

void check_errno(const char *file, int line, const char *call, long result, int expected) {
    if (result != -1 || errno != expected)
        fail_at(file, line, "%s gave %ld, expected -1 and \"%s\"", call, result, strerror(expected));
}

long must(const char *file, int line, const char *call, long result) {
    if (result < 0) fail_at(file, line, "%s gave %ld", call, result);
    return result;
}
