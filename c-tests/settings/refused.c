// A bad setting gets one line with the variable, the value and what is accepted.
#include "probe.h"

static void check_refused(const char *variable, const char *accepted, const char *const *values) {
    for (; *values; values++) {
        char *setting;
        MUST(asprintf(&setting, "%s=%s", variable, *values));
        Probe result = probe("plain", setting);
        if (result.fiber) FAIL("%s was accepted", setting);
        check_native_with_one_line(&result, "eastio: ");
        const char *line = result.output.err, *parts[] = {variable, *values, accepted};
        for (int i = 0; on_fibers() && i < COUNT(parts); i++)
            if (!strstr(line, parts[i])) FAIL("\"%s\" is missing from: %s", parts[i], line);
    }
}

#define VALUES(...) (const char *[]){__VA_ARGS__, NULL}

TEST_ON_MAIN(hook) { check_refused("EASTIO_HOOK", "off", VALUES("maybe", "2", "on:colour=red")); }

TEST_ON_MAIN(workers) {
    check_refused("EASTIO_WORKERS", "number", VALUES("0", "-1", "two", "1.5", "4x", "99999999999999999999999"));
}

TEST_ON_MAIN(stack_size) {
    check_refused("EASTIO_STACK_SIZE", "256k", VALUES("big", "0", "12q", "-1M", "100", "99999999999999999999G"));
}

TEST_ON_MAIN(log) { check_refused("EASTIO_LOG", "debug", VALUES("loud", "warn,info")); }

TEST_ON_MAIN(an_unprintable_or_very_long_value_still_gets_one_line) {
    static char very_long[2000] = "EASTIO_WORKERS=";
    memset(very_long + strlen(very_long), 'x', 1900);
    const char *settings[] = {"EASTIO_WORKERS=a\nb", "EASTIO_WORKERS=\xff\xfe", very_long};
    for (int i = 0; i < COUNT(settings); i++) {
        Probe result = probe("plain", settings[i]);
        check_native_with_one_line(&result, "eastio: ");
    }
}
