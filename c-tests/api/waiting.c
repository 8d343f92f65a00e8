// Events, channels, timers and connecting.
#include "api.h"

TEST(events_fire_once_or_are_removed) {
    Pair pair = tcp_pair();
    start(2);
    CHECK(eastio_add_event(io, 999, EASTIO_READ, count, NULL) == EBADF && eastio_add_event(io, pair.in, 2, count, NULL) == EINVAL);
    int (*removals[])(eastio_iomanager_t *, int, int) = {eastio_del_event, eastio_cancel_event};
    for (int i = 0; i < 2; i++) {
        OK(eastio_add_event(io, pair.in, EASTIO_READ, count, NULL));
        CHECK_EQ(eastio_add_event(io, pair.in, EASTIO_READ, count, NULL), EEXIST);
        OK(removals[i](io, pair.in, EASTIO_READ));
        CHECK_EQ(eastio_cancel_all(io, pair.in), ENOENT);
    }
    for (int i = 0; i < 100; i++) {
        OK(eastio_add_event(io, pair.in, EASTIO_READ, NULL, NULL));
        put_byte(pair.out, 'x');
        OK(eastio_fiber_hold());
        get_byte(pair.in);
    }
    fill(pair.in);
    OK(eastio_add_event(io, pair.in, EASTIO_READ, count, NULL) || eastio_add_event(io, pair.in, EASTIO_WRITE, count, NULL));
    close(pair.out);
    finish_with(3);
}

static eastio_channel_t *channel;
static void take_one(void *fd) { get_byte(AS_INT(fd)), calls++; }
static void free_channel(void *unused) { OK(eastio_channel_disable(channel, EASTIO_READ) || eastio_channel_free(channel)); count(unused); }
TEST(a_channel_fires_while_it_is_ready) {
    Pair pair = pipe_pair();
    eastio_channel_callbacks_t callbacks = {.on_read = take_one, .on_close = free_channel};
    start(2);
    CHECK_EQ(eastio_channel_new(io, 1, -1, &callbacks, NULL, &channel), EBADF);
    OK(eastio_channel_new(io, 1, pair.in, &callbacks, AS_POINTER(pair.in), &channel) || eastio_channel_enable(channel, EASTIO_READ));
    CHECK_EQ(eastio_channel_enable(channel, EASTIO_WRITE), EINVAL);
    MUST(write(pair.out, "12345", 5)), close(pair.out);
    finish_with(6);
    CHECK_EQ(eastio_channel_free(channel), ESRCH);
}

TEST(timers_fire_move_and_end) {
    eastio_timer_t *timer, *cancelled;
    eastio_guard_t *guard;
    uint64_t next;
    start(2);
    CHECK(eastio_timer_next(io, &next) == ENOENT && eastio_timer_add(io, 0, true, count, NULL, NULL) == EINVAL);
    OK(eastio_timer_add(io, HOUR, false, count, NULL, &timer) || eastio_timer_refresh(timer) || eastio_timer_next(io, &next));
    CHECK(next > HOUR / 2 && next <= HOUR);
    OK(eastio_timer_add(io, HOUR, true, count, NULL, &cancelled) || eastio_timer_cancel(cancelled));
    OK(eastio_guard_new(count, NULL, &guard) || eastio_timer_add_conditional(io, HOUR, true, guard, count, NULL, &cancelled));
    OK(eastio_guard_free(guard) || eastio_timer_reset(cancelled, MS, true) || eastio_timer_reset(timer, MS, false));
    int64_t due = clock_ns(CLOCK_REALTIME) + 20 * MS;
    OK(eastio_timer_add_at(io, CLOCK_REALTIME, due, count, NULL, NULL));
    finish_with(3);
    CHECK(clock_ns(CLOCK_REALTIME) >= due && eastio_timer_cancel(timer) == ESRCH && eastio_guard_free(guard) == ESRCH);
}

TEST(connect_times_out_on_a_full_backlog) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    MUST(getsockname(listener(AF_UNIX, 0), (void *)&address, &size));
    CHECK_EQ(eastio_connect_timeout(-1, (void *)&address, size, MS), EBADF);
    OK(eastio_connect_timeout(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, size, HOUR));
    CHECK_EQ(eastio_connect_timeout(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, size, 20 * MS), ETIMEDOUT);
}
