// eastio's C API. Link with -leastio. Made by `make header` from hooks/src/api/exports/.
//
// Threads: any thread may make any call, hooked or not, but not from a signal handler.
// Errors: a call that returns an int status gives 0 or an errno value. Beside those that it lists:
//   EINVAL     a NULL that is not allowed, or a worker or an event that does not exist
//   ESRCH      a stale handle: using one is always safe
//   ESHUTDOWN  an IoManager that has stopped, or that belongs to the parent of a fork
//   EPERM      a caller that has entered a sandbox which the IoManager's workers are not in
// Ownership: strings and arrays are copied. A callback's argument stays the caller's.

#ifndef EASTIO_H
#define EASTIO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

// Times are in nanoseconds.
#define EASTIO_MILLISECOND UINT64_C(1000000)
#define EASTIO_SECOND UINT64_C(1000000000)

// In place of a worker's index: whichever is free.
#define EASTIO_ANY_WORKER -1

#define EASTIO_READ 1

#define EASTIO_WRITE 4

typedef enum eastio_fiber_state_t {
  EASTIO_FIBER_READY,
  EASTIO_FIBER_RUNNING,
  // In eastio_fiber_hold, or in a call that blocks.
  EASTIO_FIBER_PARKED,
  EASTIO_FIBER_FINISHED,
} eastio_fiber_state_t;

// A handle, which goes stale in eastio_channel_free.
typedef struct eastio_channel_t eastio_channel_t;

// A handle. It goes stale when the fiber has ended and has been joined or detached. Only spawned
// fibers can be joined; a callback's fiber ends when the callback returns.
typedef struct eastio_fiber_t eastio_fiber_t;

// A handle that stands for an object which timers use. It goes stale in eastio_guard_free.
typedef struct eastio_guard_t eastio_guard_t;

// Workers with their tasks, events and timers. It is sylar's Scheduler too.
typedef struct eastio_iomanager_t eastio_iomanager_t;

// A handle. It goes stale when the timer is cancelled, or when a one-shot timer's callback starts.
typedef struct eastio_timer_t eastio_timer_t;

// A callback may block. It must not throw, or jump out with longjmp.
typedef void (*eastio_callback_t)(void *argument);

// Any may be NULL. With no `on_close` or `on_error`, that event goes to `on_read` and `on_write`.
typedef struct eastio_channel_callbacks_t {
  eastio_callback_t on_read;
  eastio_callback_t on_write;
  // Both directions have hung up, and there is nothing to read.
  eastio_callback_t on_close;
  // The descriptor has an error, or has been closed. The latter disables the channel.
  eastio_callback_t on_error;
} eastio_channel_callbacks_t;

typedef struct eastio_task_t {
  eastio_callback_t callback;
  void *argument;
} eastio_task_t;

// For the whole process. The last four are totals since it started.
typedef struct eastio_stats_t {
  uint64_t fibers_ready;
  uint64_t fibers_running;
  uint64_t fibers_parked;
  // Those of the above that have a kernel thread of their own.
  uint64_t fibers_bound;
  uint64_t workers;
  uint64_t switches;
  uint64_t steals;
  uint64_t parks;
  // How often a worker was given to another kernel thread.
  uint64_t hand_offs;
} eastio_stats_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Fires once when `fd` is ready for `event`, EASTIO_READ or EASTIO_WRITE. An error, a hang-up or a
// close fires both. Firing schedules `callback`, or if that is NULL the calling fiber, which should
// call eastio_fiber_hold next. Errors: EBADF; EEXIST if the event is pending already.
int eastio_add_event(struct eastio_iomanager_t *iomanager,
                     int fd,
                     int event,
                     eastio_callback_t callback,
                     void *argument);

// Removes pending `events` without firing them. Errors: EBADF; ENOENT if none is pending.
int eastio_del_event(struct eastio_iomanager_t *iomanager, int fd, int events);

// Fires pending `events` now. Errors: EBADF; ENOENT if none is pending.
int eastio_cancel_event(struct eastio_iomanager_t *iomanager, int fd, int events);

// eastio_cancel_event for both directions.
int eastio_cancel_all(struct eastio_iomanager_t *iomanager, int fd);

// Makes a channel with both directions disabled. Its `callbacks`, which are copied, run on `worker`,
// one at a time, for as long as `fd` is ready. It does not own `fd`: free it before closing that.
// Errors: EBADF.
int eastio_channel_new(struct eastio_iomanager_t *iomanager,
                       int worker,
                       int fd,
                       const struct eastio_channel_callbacks_t *callbacks,
                       void *argument,
                       struct eastio_channel_t **result);

// Enables EASTIO_READ, EASTIO_WRITE or both. Errors: EBADF; EINVAL for one that has no callback.
int eastio_channel_enable(struct eastio_channel_t *channel, int events);

// Disables EASTIO_READ, EASTIO_WRITE or both. With both disabled, no callback fires.
int eastio_channel_disable(struct eastio_channel_t *channel, int events);

// Disables and frees the channel. It does not wait for a callback, so before freeing what the
// callbacks use, call it from one of them or from the channel's worker.
int eastio_channel_free(struct eastio_channel_t *channel);

// Starts a fiber, which is a thread to libc, on `worker`. A `stack_size` of 0 is the default for threads.
// `name` may be NULL, and its first 15 bytes are copied. `*result` is set before the fiber starts,
// and must be joined or detached; with a NULL `result` the fiber is detached.
// Errors: EINVAL for a stack that is too small; EAGAIN.
int eastio_fiber_spawn(struct eastio_iomanager_t *iomanager,
                       int worker,
                       eastio_callback_t callback,
                       void *argument,
                       size_t stack_size,
                       const char *name,
                       struct eastio_fiber_t **result);

// Waits for the fiber to end. Errors: EDEADLK for the caller's own; EINVAL if it cannot be joined.
int eastio_fiber_join(struct eastio_fiber_t *fiber);

// Lets the fiber end with no join. Errors: EINVAL if it cannot be joined.
int eastio_fiber_detach(struct eastio_fiber_t *fiber);

// The caller's handle, for any thread. It need not be freed. NULL if there is no memory.
struct eastio_fiber_t *eastio_fiber_current(void);

// A number that no other fiber has. 0 for NULL or a stale handle.
uint64_t eastio_fiber_id(struct eastio_fiber_t *fiber);

// What the fiber is doing. On kernel threads, only this header's waits show as parked.
int eastio_fiber_state(struct eastio_fiber_t *fiber, enum eastio_fiber_state_t *result);

// How many fibers there are, with the program's own threads and those that wait to run callbacks.
size_t eastio_fiber_count(void);

// Lets other ready work run. The caller stays ready.
int eastio_fiber_yield(void);

// Parks the caller until eastio_schedule_fiber. It returns at once if that came first.
int eastio_fiber_hold(void);

// Ends the fiber's eastio_fiber_hold, or its next. Several calls before one hold count as one.
// Errors: ESRCH if the fiber has finished.
int eastio_schedule_fiber(struct eastio_fiber_t *fiber);

// Starts an IoManager with `threads` workers, up to 1024, or one for each CPU if it is 0.
// With `use_caller`, tasks for worker 0 wait until eastio_iomanager_stop, whose caller then runs
// them. `name` is copied, and may be NULL. Free the result with eastio_iomanager_free.
// Errors: EAGAIN, EMFILE.
int eastio_iomanager_new(unsigned int threads,
                         bool use_caller,
                         const char *name,
                         struct eastio_iomanager_t **result);

// Waits until no task, fiber, event, timer or enabled channel is left, and ends the workers.
// Work may be added meanwhile. Errors: EDEADLK from one of its own tasks or fibers.
int eastio_iomanager_stop(struct eastio_iomanager_t *iomanager);

// Stops the IoManager, if that has not been done, and gives it up.
// Errors: EDEADLK as for eastio_iomanager_stop; EINVAL if it has been freed.
int eastio_iomanager_free(struct eastio_iomanager_t *iomanager);

// The name, which the IoManager owns. NULL if `iomanager` is NULL or freed.
const char *eastio_iomanager_name(struct eastio_iomanager_t *iomanager);

// The number of workers. 0 if `iomanager` is NULL.
int eastio_iomanager_workers(struct eastio_iomanager_t *iomanager);

// The IoManager whose workers also run the program's own threads. It starts on first use, and again
// after it has been stopped. It need not be freed. NULL if it cannot start.
struct eastio_iomanager_t *eastio_iomanager_default(void);

// The IoManager of the calling task or fiber. For any other thread, eastio_iomanager_default().
struct eastio_iomanager_t *eastio_iomanager_current(void);

// The worker that the caller is tied to, or EASTIO_ANY_WORKER.
int eastio_worker_current(void);

// Queues a callback. Those tied to one `worker` start in order, and one runs at a time: the next
// starts when one returns or blocks. `argument` stays the caller's. Errors: ENOMEM.
int eastio_schedule(struct eastio_iomanager_t *iomanager,
                    int worker,
                    eastio_callback_t callback,
                    void *argument);

// Queues all of `tasks`, which are copied, or none. Errors: ENOMEM.
int eastio_schedule_batch(struct eastio_iomanager_t *iomanager,
                          int worker,
                          const struct eastio_task_t *tasks,
                          size_t count);

// Moves the caller to `iomanager`, and ties it to `worker` or unties it. Until the caller ends or
// moves on, it is one of that IoManager's fibers. Errors: ENOTSUP for tying a bound thread.
int eastio_switch_to(struct eastio_iomanager_t *iomanager, int worker);

// Whether the caller is tied to this worker of `iomanager`.
bool eastio_in_loop_thread(struct eastio_iomanager_t *iomanager, int worker);

// Calls `callback` now if eastio_in_loop_thread, and otherwise as eastio_queue_in_loop does.
int eastio_run_in_loop(struct eastio_iomanager_t *iomanager,
                       int worker,
                       eastio_callback_t callback,
                       void *argument);

// eastio_schedule, for a `worker` that is not EASTIO_ANY_WORKER.
int eastio_queue_in_loop(struct eastio_iomanager_t *iomanager,
                         int worker,
                         eastio_callback_t callback,
                         void *argument);

// With false, gives the caller a kernel thread of its own, where calls block as they do natively,
// and unties it. With true, lets it share the workers again. It overrides EASTIO_HOOK's rules.
// Errors: ENOTSUP for enabling where eastio runs on kernel threads.
int eastio_set_hook_enable(bool enable);

// Whether the caller is hooked. A hooked thread may still be bound for another reason.
bool eastio_is_hook_enable(void);

// connect(2) with a time limit. It sets SO_SNDTIMEO meanwhile. After a timeout, close the socket.
// Errors: ETIMEDOUT; EINVAL for a limit of 0; those of connect(2), which also set errno.
int eastio_connect_timeout(int fd,
                           const struct sockaddr *address,
                           socklen_t length,
                           uint64_t nanoseconds);

// Takes time for each fiber. On kernel threads it counts only threads that have used this header.
int eastio_stats(struct eastio_stats_t *result);

// The library's version, as "MAJOR.MINOR.PATCH". The string is static.
const char *eastio_version(void);

// Schedules `callback` after `nanoseconds`, and if `recurring` at that interval until it is cancelled.
// `*result` is set before it can fire; `result` may be NULL. A timer need not be freed.
// Errors: EINVAL for a recurring interval of 0.
int eastio_timer_add(struct eastio_iomanager_t *iomanager,
                     uint64_t nanoseconds,
                     bool recurring,
                     eastio_callback_t callback,
                     void *argument,
                     struct eastio_timer_t **result);

// A one-shot eastio_timer_add, for when `clock`, CLOCK_MONOTONIC or CLOCK_REALTIME, shows `nanoseconds`.
int eastio_timer_add_at(struct eastio_iomanager_t *iomanager,
                        int clock,
                        uint64_t nanoseconds,
                        eastio_callback_t callback,
                        void *argument,
                        struct eastio_timer_t **result);

// eastio_timer_add, but once `guard` has been freed the timer ends at its next expiry, with no call.
int eastio_timer_add_conditional(struct eastio_iomanager_t *iomanager,
                                 uint64_t nanoseconds,
                                 bool recurring,
                                 struct eastio_guard_t *guard,
                                 eastio_callback_t callback,
                                 void *argument,
                                 struct eastio_timer_t **result);

// Ends the timer. It does not wait for a recurring timer's callback that is already under way.
int eastio_timer_cancel(struct eastio_timer_t *timer);

// Starts the timer's interval again from now.
int eastio_timer_refresh(struct eastio_timer_t *timer);

// Changes the interval, counted from now or from when the current one began.
// Errors: EINVAL for a recurring interval of 0.
int eastio_timer_reset(struct eastio_timer_t *timer, uint64_t nanoseconds, bool from_now);

// The nanoseconds until the next timer, or the end of a fiber's sleep or timeout if that is sooner.
// Errors: ENOENT if there is none.
int eastio_timer_next(struct eastio_iomanager_t *iomanager, uint64_t *result);

// Makes a guard. `destructor`, which may be NULL, is called once the guard has been freed and no
// callback that depends on it is running.
int eastio_guard_new(eastio_callback_t destructor, void *argument, struct eastio_guard_t **result);

// Frees the guard. The destructor runs here, or after the last callback that depends on it.
int eastio_guard_free(struct eastio_guard_t *guard);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EASTIO_H */
