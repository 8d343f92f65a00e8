// What a script acts on, and the little that the player must remember about it.
#pragma once

#include <array>
#include <deque>

#include "actor.h"
#include "script.h"

inline const std::string SKIPPED = "skipped";
constexpr auto SHORT_TIMEOUT = 30us;

enum class Kind { PIPE, EVENTFD, UNIX_STREAM, UNIX_DATAGRAM, TCP };

// An open file description: one end of a link.
struct End {
    Kind kind;
    End *peer = nullptr;  // an eventfd is its own
    bool readable = true, writable = true;
    bool hung_up = false;  // no more data will come, and a reader is told
    bool has_reader = false;
    int pollers = 0;
    long received = 0;  // bytes ever written to the peer

    bool is_socket() const { return kind != Kind::PIPE && kind != Kind::EVENTFD; }
    bool is_stream() const { return kind != Kind::UNIX_DATAGRAM && kind != Kind::EVENTFD; }
};

struct Slot {
    int fd = -1;
    End *end = nullptr;
};

struct Mutex {
    pthread_mutex_t raw;
    Actor *owner = nullptr;
    int depth = 0;
    bool has_waiter = false;
};

struct World {
    std::array<Actor, THREADS> &actors;
    std::array<Slot, SLOTS> slots = {};
    std::deque<End> ends = {};
    int writes = 0;  // makes each write's bytes differ

    std::array<Mutex, MUTEXES> mutexes = {};
    Semaphore semaphore = {};
    int permits = 0;  // -1 while an actor waits for one
    pthread_mutex_t condition_lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    int broadcasts = 0;

    // The first actor from `index` on that is not in a call. One always is, by `can_wait`.
    Actor &idle(int index, const Actor *except = nullptr) {
        while (actors[index].wait || &actors[index] == except) index = (index + 1) % THREADS;
        return actors[index];
    }

    // Keeps two actors free, for the steps that take two.
    bool can_wait() const {
        int free = 0;
        for (const Actor &actor : actors) free += !actor.wait;
        return free > 2;
    }

    bool in_use(int slot) const {
        for (const Actor &actor : actors)
            if (actor.wait)
                for (int used : actor.wait->slots)
                    if (used == slot) return true;
        return false;
    }

    bool holds_mutex(const Actor &actor) const {
        for (const Mutex &mutex : mutexes)
            if (mutex.owner == &actor) return true;
        return false;
    }
};

void install_handlers();
void init_mutexes(World &world);

// Runs `job` in a child of the calling thread, on the child's only thread or on a new one.
std::string in_child(bool on_new_thread, const Job &job);
