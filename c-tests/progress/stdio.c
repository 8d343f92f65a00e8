// stdio reaches the kernel through no symbol that could be hooked, and still parks.
#include "check.h"

enum { THREADS = 150, LONG_LINE = 1 << 16 };
static Pair pairs[THREADS];

static void *answer_a_line(void *index) {
    int fd = pairs[AS_INT(index)].in;
    FILE *stream = fdopen(fd, "r");
    char line[32];
    CHECK(fgets(line, sizeof line, stream));
    CHECK_EQ(atoi(line), index);
    CHECK_EQ(dprintf(fd, "%*d", LONG_LINE, AS_INT(index)), LONG_LINE);
    fclose(stream);
    return NULL;
}

static void *write_a_block(void *index) {
    char block[LONG_LINE + 1];
    snprintf(block, sizeof block, "%*d", LONG_LINE, AS_INT(index));
    FILE *stream = fdopen(pairs[AS_INT(index)].in, "w");
    CHECK_EQ(fwrite(block, 1, LONG_LINE, stream), LONG_LINE);
    CHECK_EQ(fclose(stream), 0);
    return NULL;
}

static pthread_t *start_and_check_parked(Routine routine) {
    for (int i = 0; i < THREADS; i++) {
        pairs[i] = unix_pair(SOCK_STREAM);
        set_option(pairs[i].in, SOL_SOCKET, SO_SNDBUF, 4096);
    }
    pthread_t *threads = spawn_all(THREADS, routine);
    wait_until_blocked();
    check_few_kernel_threads();
    return threads;
}

static void check_answers(pthread_t *threads) {
    for (int i = THREADS - 1, answer; i >= 0; i--) {
        CHECK_EQ(fscanf(fdopen(pairs[i].out, "r"), "%d", &answer), 1);
        CHECK_EQ(answer, i);
    }
    join_all(threads, THREADS);
}

TEST(fgets_and_dprintf) {
    pthread_t *threads = start_and_check_parked(answer_a_line);
    for (int i = 0; i < THREADS; i++) dprintf(pairs[i].out, "%d\n", i);
    wait_until_blocked();
    check_few_kernel_threads();
    check_answers(threads);
}

TEST(fwrite) { check_answers(start_and_check_parked(write_a_block)); }
