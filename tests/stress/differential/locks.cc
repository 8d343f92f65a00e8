// Steps on mutexes, a semaphore and a condition variable.
#include <memory>

#include "world.h"

namespace {

enum class Patience { NONE, SHORT, ENDLESS };

template <Patience patience>
std::string lock(World &world, const Step &step) {
    Mutex &mutex = world.mutexes[step.mutex];
    Actor &actor = world.idle(step.thread);
    Job job = [&mutex] {
        timespec deadline = realtime_after(SHORT_TIMEOUT);
        if (patience == Patience::SHORT) return status(pthread_mutex_timedlock(&mutex.raw, &deadline));
        return status(patience == Patience::NONE ? pthread_mutex_trylock(&mutex.raw)
                                                 : pthread_mutex_lock(&mutex.raw));
    };
    auto acquire = [&mutex, &actor] { mutex.owner = &actor, mutex.depth++; };
    if (patience != Patience::ENDLESS || !mutex.owner || mutex.owner == &actor) {
        std::string line = actor.run(job);
        if (line[0] == '0') acquire();
        return line;
    }
    // Two waiters would race for the mutex, and a waiter that holds another could deadlock.
    if (mutex.has_waiter || world.holds_mutex(actor) || !world.can_wait()) return SKIPPED;
    Wait wait{Wait::CONTINUES, [&mutex] { return !mutex.owner; }};
    wait.cancellable = false;
    wait.afterwards = [&mutex, acquire] { acquire(), mutex.has_waiter = false; };
    mutex.has_waiter = true;
    return actor.leave_in(job, wait);
}

std::string unlock(World &world, const Step &step) {
    Mutex &mutex = world.mutexes[step.mutex];
    Actor &actor = step.flag && mutex.owner && !mutex.owner->wait ? *mutex.owner : world.idle(step.thread);
    std::string line = actor.run([&] { return status(pthread_mutex_unlock(&mutex.raw)); });
    if (mutex.owner == &actor && --mutex.depth == 0) mutex.owner = nullptr;
    return line;
}

std::string semaphore_wait(World &world, const Step &step) {
    Actor &actor = world.idle(step.thread);
    Job job = [semaphore = &world.semaphore.raw, timed = step.flag] {
        timespec deadline = realtime_after(SHORT_TIMEOUT);
        return outcome(timed ? sem_timedwait(semaphore, &deadline) : sem_wait(semaphore));
    };
    if (world.permits > 0) return world.permits--, actor.run(job);
    if (step.flag) return actor.run(job);
    if (world.permits < 0 || !world.can_wait()) return SKIPPED;
    Wait wait{Wait::RESTARTS, [&world] { return world.permits == 0; }};
    wait.afterwards = [&world] { world.permits = 0; };
    world.permits = -1;
    return actor.leave_in(job, wait);
}

std::string semaphore_post(World &world, const Step &step) {
    world.permits++;
    return world.idle(step.thread).run([&] { return outcome(sem_post(&world.semaphore.raw)); });
}

// std::condition_variable's wait is noexcept, so it cannot be cancelled; hence the pthread types.
auto hold(pthread_mutex_t *mutex) {
    REQUIRE(pthread_mutex_lock(mutex) == 0);
    return std::unique_ptr<pthread_mutex_t, int (*)(pthread_mutex_t *)>(mutex, pthread_mutex_unlock);
}

std::string condition_wait(World &world, const Step &step) {
    if (!world.can_wait()) return SKIPPED;
    auto released = [&world, seen = world.broadcasts] { return world.broadcasts != seen; };
    Job job = [&world, released] {
        auto held = hold(&world.condition_lock);
        int error = 0;
        while (!error && !released()) error = pthread_cond_wait(&world.condition, &world.condition_lock);
        return status(error);
    };
    return world.idle(step.thread).leave_in(job, {Wait::CONTINUES, released});
}

std::string broadcast(World &world, const Step &step) {
    return world.idle(step.thread).run([&] {
        auto held = hold(&world.condition_lock);
        world.broadcasts++;
        return status(pthread_cond_broadcast(&world.condition));
    });
}

}  // namespace

// m0 checks errors, m1 is recursive, and m2 is robust, so the kernel reads its owner's id.
void init_mutexes(World &world) {
    for (int index = 0; index < MUTEXES; index++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes,
                                  index == 1 ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_ERRORCHECK);
        if (index == 2) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
        REQUIRE(pthread_mutex_init(&world.mutexes[index].raw, &attributes) == 0);
    }
}

const Operations LOCK_OPERATIONS = {
    {"lock", 14, "tm", lock<Patience::ENDLESS>},
    {"trylock", 3, "tm", lock<Patience::NONE>},
    {"timedlock", 3, "tm", lock<Patience::SHORT>},
    {"unlock", 14, "tmf", unlock},          // f1: by the owner, if it is free to
    {"sem-wait", 6, "tf", semaphore_wait},  // f1: with a short timeout
    {"sem-post", 5, "t", semaphore_post},
    {"cond-wait", 4, "t", condition_wait},
    {"broadcast", 5, "t", broadcast},
};
