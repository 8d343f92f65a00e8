// IoManagers, tasks and fibers.
#include "api.h"
#include <sys/prctl.h>

static void in_order(void *index) {
    CHECK(eastio_in_loop_thread(io, 1) && eastio_worker_current() == 1 && eastio_iomanager_current() == io);
    for (int64_t end = now_ns() + (AS_INT(index) % 500 ? 0 : 15 * MS); now_ns() < end;) continue;
    CHECK_EQ(calls++, AS_INT(index));
}
TEST(tied_tasks_keep_their_order_past_the_monitor) {
    start(2);
    for (int i = 0; i < 2000; i++) OK(eastio_queue_in_loop(io, 1, in_order, AS_POINTER(i)));
    finish_with(2000);
}

static pthread_barrier_t all;
static void meet(void *unused) { pthread_barrier_wait(&all), count(unused); }
TEST(tasks_may_block) {
    eastio_task_t tasks[100];
    for (int i = 0; i < 100; i++) tasks[i] = (eastio_task_t){meet, NULL};
    pthread_barrier_init(&all, NULL, 100), start(1);
    OK(eastio_schedule_batch(io, ANY, tasks, 100));
    finish_with(100);
}

static void on_caller(void *thread) {
    CHECK(pthread_equal(pthread_self(), (pthread_t)thread));
    CHECK_EQ(eastio_iomanager_stop(io), EDEADLK);
    OK(eastio_run_in_loop(io, 0, count, NULL));
    CHECK_EQ(calls, 1);
}
TEST_ON_MAIN(the_caller_works_during_stop) {
    OK(eastio_iomanager_new(2, true, "mine", &io));
    CHECK_STR(eastio_iomanager_name(io), "mine");
    CHECK_EQ(eastio_iomanager_workers(io), 2);
    OK(eastio_schedule(io, 0, on_caller, (void *)pthread_self()));
    finish_with(1);
}

static void travel(void *unused) {
    CHECK_EQ(eastio_fiber_join(eastio_fiber_current()), EDEADLK);
    OK(eastio_schedule_fiber(eastio_fiber_current())); // A wake that comes first is kept.
    OK(eastio_fiber_hold());
    for (int i = 0; i < 100; i++) {
        eastio_iomanager_t *to = i % 2 ? io : eastio_iomanager_default();
        OK(eastio_switch_to(to, 0) || eastio_fiber_yield());
        CHECK(eastio_in_loop_thread(to, 0));
    }
    count(unused);
    OK(eastio_fiber_hold());
}
TEST(a_fiber_moves_holds_and_is_joined) {
    eastio_fiber_t *fiber;
    eastio_fiber_state_t state;
    start(2);
    OK(eastio_fiber_spawn(io, ANY, travel, NULL, 1 << 18, "traveller", &fiber));
    while (!calls) sched_yield();
    do OK(sched_yield() || eastio_fiber_state(fiber, &state)); while (state != EASTIO_FIBER_PARKED);
    CHECK(eastio_fiber_id(fiber) && eastio_fiber_count() >= 2);
    OK(eastio_schedule_fiber(fiber) || eastio_fiber_join(fiber));
    CHECK(eastio_fiber_join(fiber) == ESRCH && eastio_schedule_fiber(fiber) == ESRCH && !eastio_fiber_id(fiber));
    OK(eastio_fiber_spawn(io, 1, count, NULL, 0, NULL, &fiber) || eastio_fiber_detach(fiber));
    finish_with(2);
}

TEST(misuse_gets_an_error) {
    start(1);
    int invalid[] = {eastio_iomanager_new(1, false, NULL, NULL), eastio_iomanager_stop(NULL), eastio_schedule(io, ANY, NULL, NULL),
        eastio_schedule(io, 1, count, NULL), eastio_schedule_batch(io, 0, NULL, 1), eastio_queue_in_loop(io, ANY, count, NULL),
        eastio_fiber_spawn(io, 0, count, NULL, 1, NULL, NULL), eastio_fiber_detach(eastio_fiber_current()),
        eastio_fiber_join(NULL), eastio_switch_to(io, -2), eastio_stats(NULL)};
    for (int i = 0; i < COUNT(invalid); i++) CHECK_EQ(invalid[i] * 100 + i, EINVAL * 100 + i);
    finish_with(0);
    CHECK(eastio_schedule(io, 0, count, NULL) == ESHUTDOWN && eastio_iomanager_free(io) == EINVAL);
}

TEST_ON_MAIN(runners_do_not_keep_the_process_alive) {
    if (!eastio_is_hook_enable()) skip("fibers");
    start(2);
    pthread_exit(NULL);
}

TEST(hooking_is_switched_per_thread) {
    bool can_hook = !getenv("API_AGAIN");
    eastio_stats_t off, on;
    OK(eastio_set_hook_enable(false) || eastio_is_hook_enable() || eastio_stats(&off));
    CHECK_EQ(eastio_set_hook_enable(true), can_hook ? 0 : ENOTSUP);
    OK(eastio_stats(&on));
    CHECK(eastio_is_hook_enable() == can_hook && off.fibers_bound - on.fibers_bound == can_hook);
    CHECK(strchr(eastio_version(), '.'));
}

static void start_anew(void) {
    CHECK_EQ(eastio_schedule(io, 0, count, NULL), ESHUTDOWN);
    start(1);
    OK(eastio_timer_add(io, MS, false, count, NULL, NULL));
    finish_with(1);
}
TEST_ON_MAIN(the_child_of_a_fork_starts_anew) {
    start(2);
    wait_until_blocked();
    OK(wait_for(fork_child(start_anew)));
    finish_with(0);
}

TEST(a_task_may_end_its_thread) {
    start(1);
    for (int i = 0; i < 20; i++) OK(eastio_schedule(io, 0, pthread_exit, NULL) || eastio_schedule(io, 0, count, NULL));
    finish_with(20);
}

static void check_confined(void *unused) { CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L), 1); count(unused); }
TEST(a_sandboxed_thread_keeps_to_its_own_workers) {
    if (!eastio_is_hook_enable()) skip("fibers");
    if (prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L)) skip("a process that is not yet confined");
    start(1);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    CHECK_EQ(eastio_schedule(io, 0, check_confined, NULL), EPERM);
    io = eastio_iomanager_default();
    OK(eastio_schedule(io, 0, check_confined, NULL));
    finish_with(1);
}
