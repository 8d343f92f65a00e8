// A thread's times, faults and switches are its own, by getrusage and under /proc.
#include "subjects.h"
#include <sys/mman.h>
#include <sys/resource.h>

// Many ticks of the kernel's, however long those are.
enum { WORK_MS = 200, PAGES = 2000, PAGE_BYTES = 4096 };

static int64_t ns_of(struct timeval time) { return time.tv_sec * 1000 * MS + time.tv_usec * 1000; }

static struct rusage own_usage(void) {
    struct rusage usage;
    MUST(getrusage(RUSAGE_THREAD, &usage));
    return usage;
}

static void compute(void) { burn_cpu(WORK_MS); }

static void read_zeros(size_t size) {
    char *buffer = malloc(size);
    int zeros = MUST(open("/dev/zero", O_RDONLY));
    for (int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_MS * MS; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        MUST(read(zeros, buffer, size));
    close(zeros);
    free(buffer);
}

static void make_short_calls(void) { read_zeros(256 << 10); }
static void make_long_calls(void) { read_zeros(4 << 20); }
static void make_calls_when_bound(void) { bind_to_kernel_thread(), make_short_calls(); }

static void touch_pages(void) {
    char *pages = mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    madvise(pages, PAGES * PAGE_BYTES, MADV_NOHUGEPAGE); // Fails where there are none.
    for (int i = 0; i < PAGES; i++) pages[i * PAGE_BYTES] = 1;
    MUST(munmap(pages, PAGES * PAGE_BYTES));
}

static void sleep_often(void) {
    for (int i = 0; i < 100; i++) usleep(500);
}

TEST_ON_EACH_THREAD(system_time_is_told_from_user_time) {
    struct rusage first = own_usage();
    compute();
    struct rusage second = own_usage();
    make_short_calls();
    struct rusage third = own_usage();
    CHECK_OP(ns_of(second.ru_utime) - ns_of(first.ru_utime), >, WORK_MS * MS / 2);
    CHECK_OP(ns_of(third.ru_stime) - ns_of(second.ru_stime), >, WORK_MS * MS / 3);
}

TEST_ON_EACH_THREAD(also_before_the_first_question) {
    make_short_calls();
    CHECK_OP(ns_of(own_usage().ru_stime), >, WORK_MS * MS / 3);
}

TEST_ON_EACH_THREAD(a_neighbours_use_does_not_count) {
    Subject *neighbour = start_subject(do_nothing);
    struct rusage before = own_usage();
    have_do(neighbour, touch_pages);
    have_do(neighbour, make_short_calls);
    have_do(neighbour, sleep_often);
    struct rusage after = own_usage();
    CHECK_OP(after.ru_minflt - before.ru_minflt, <, PAGES / 10);
    CHECK_OP(after.ru_nvcsw - before.ru_nvcsw, <, 50);
    CHECK_OP(ns_of(after.ru_stime) - ns_of(before.ru_stime), <, WORK_MS * MS / 4);
}

TEST(nor_does_that_of_an_earlier_thread) {
    end_subject(start_subject(touch_pages));
    CHECK_OP(own_usage().ru_minflt, <, PAGES / 2);
}

TEST_ON_EACH_THREAD(its_own_faults_and_waits_do) {
    struct rusage before = own_usage();
    touch_pages();
    sleep_often();
    struct rusage after = own_usage();
    CHECK_OP(after.ru_minflt - before.ru_minflt, >=, PAGES);
    CHECK_OP(after.ru_nvcsw - before.ru_nvcsw, >=, 50);
    CHECK_OP(stat_number(text_of("/proc/thread-self/stat"), 10), >=, after.ru_minflt);
    CHECK_OP(status_number(text_of("/proc/thread-self/status"), "voluntary_ctxt_switches"), >=, after.ru_nvcsw);
}

TEST_ON_MAIN(the_main_thread_keeps_what_it_used_before_any_other) {
    touch_pages();
    make_main_busy();
    CHECK_OP(own_usage().ru_minflt, >=, PAGES);
}

static void expect_few_faults(void) { CHECK_OP(own_usage().ru_minflt, <, PAGES / 2); }

TEST(a_child_starts_afresh) {
    own_usage();
    touch_pages();
    CHECK_EQ(wait_for(fork_child(expect_few_faults)), 0);
}

// The kernel's sum may be a tick behind its clock.
static void expect_no_fall(void) {
    static __thread struct rusage last;
    int64_t earlier = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct rusage now = own_usage();
    int64_t sum = ns_of(now.ru_utime) + ns_of(now.ru_stime);
    CHECK(earlier - 10 * MS <= sum && sum <= clock_ns(CLOCK_THREAD_CPUTIME_ID));
    CHECK(ns_of(now.ru_utime) >= ns_of(last.ru_utime) && ns_of(now.ru_stime) >= ns_of(last.ru_stime));
    CHECK(now.ru_minflt >= last.ru_minflt && now.ru_nvcsw >= last.ru_nvcsw && now.ru_nivcsw >= last.ru_nivcsw);
    last = now;
}

TEST_ON_EACH_THREAD(nothing_falls_wherever_it_runs) {
    int file = temporary_file();
    for (int round = 0; round < 300; round++) {
        if (round % 7 == 0) MUST(fsync(file));
        if (round % 30 == 0) burn_cpu(5);
        if (round % 100 == 50) wait_for(fork_child(do_nothing));
        if (round == 280) bind_to_kernel_thread();
        start_runtime();
        expect_no_fall();
    }
}

TEST(asking_binds_nothing) {
    check_still_fibers(start_many(expect_no_fall));
    CHECK_ERRNO(syscall(SYS_getrusage, RUSAGE_THREAD, 8L), EFAULT);
}

// `column` is that of `stat` which should have most of the work, in hundredths of a second.
static void check_proc_shows(void (*work)(void), int column) {
    Subject *idle = start_subject(do_nothing), *busy = start_subject(work);
    const char *stat = subject_file(busy, "stat");
    CHECK_OP(stat_number(stat, column), >, WORK_MS / 10 / 3);
    CHECK_OP(stat_number(stat, 14) + stat_number(stat, 15), >=, WORK_MS / 10 - 3);
    stat = subject_file(idle, "stat");
    CHECK_OP(stat_number(stat, 14) + stat_number(stat, 15), <, WORK_MS / 10 / 4);
    CHECK_OP(stat_number(text_of("/proc/%d/stat", idle->id), column), >, WORK_MS / 10 / 3);
}

TEST(proc_shows_user_time) { check_proc_shows(compute, 14); }
TEST(proc_shows_the_time_in_short_calls) { check_proc_shows(make_short_calls, 15); }
TEST(proc_shows_the_time_in_long_calls) { check_proc_shows(make_long_calls, 15); }
TEST(proc_shows_the_time_in_a_bound_threads_calls) { check_proc_shows(make_calls_when_bound, 15); }

static void check_proc_counts_waits(void (*prepare)(void)) {
    Subject *subject = start_subject(prepare);
    uint64_t before = status_number(subject_file(subject, "status"), "voluntary_ctxt_switches");
    have_do(subject, sleep_often);
    CHECK_OP(status_number(subject_file(subject, "status"), "voluntary_ctxt_switches") - before, >=, 50);
}

TEST(proc_counts_waits) { check_proc_counts_waits(do_nothing); }
TEST(proc_counts_a_bound_threads_waits) { check_proc_counts_waits(bind_to_kernel_thread); }

TEST(schedstat_starts_with_the_threads_clock) {
    Subject *idle = start_subject(do_nothing), *busy = start_subject(compute);
    if (!subject_file(busy, "schedstat")) skip("schedstat");
    CHECK_OP(atoll(subject_file(busy, "schedstat")), >=, WORK_MS * MS);
    CHECK_OP(atoll(subject_file(idle, "schedstat")), <, WORK_MS * MS / 4);
}
