#include "actor.h"

#include <atomic>

namespace {

// Thread-local, so that a handler run on the wrong thread, or with the wrong TLS, shows in the trace.
thread_local std::pair<int, int> noted[256];
thread_local std::atomic<size_t> noted_count;

std::string take_noted_signals() {
    std::string text;
    for (size_t i = 0, count = noted_count.exchange(0); i < count; i++)
        text += ", handled signal " + std::to_string(noted[i].first) + ":" + std::to_string(noted[i].second);
    return text;
}

}  // namespace

void Actor::note_signal(int number, int value) {
    if (noted_count < std::size(noted)) noted[noted_count++] = {number, value};
}

void Actor::serve() {
    struct Witness {
        bool &unwound;
        ~Witness() { unwound = true; }
    } witness{unwound};
    while (go.wait(), next) {
        result = next();
        result += take_noted_signals();
        done.post();
    }
}

void Actor::spawn() {
    thread = start_thread([](void *self) { return static_cast<Actor *>(self)->serve(), self; }, this);
}

void Actor::dismiss() { start(nullptr); }

std::string Actor::cancel() {
    if (!wait) run([] { return ""; });  // a new thread must have reached its witness
    unwound = false;
    std::string line = status(pthread_cancel(thread));
    line += join_thread(thread) == PTHREAD_CANCELED ? ", cancelled" : ", returned";
    line += unwound ? ", destructors ran" : ", no destructors ran";
    if (sem_trywait(&done.raw) == 0) line += ", had finished with " + result;
    end_wait();
    spawn();
    return line;
}

void Actor::start(Job job) {
    next = std::move(job);
    go.post();
}

bool Actor::finished_within(std::chrono::nanoseconds limit) {
    timespec deadline = realtime_after(limit);
    if (sem_timedwait(&done.raw, &deadline)) return false;
    done.post();
    return true;
}

std::string Actor::finish() {
    done.wait();
    end_wait();
    return result;
}

std::string Actor::run(Job job) {
    start(std::move(job));
    return finish();
}

std::string Actor::leave_in(Job job, Wait reason) {
    wait = std::move(reason);
    start([this, job] { return entering.post(), job(); });
    entering.wait();
    return "waits";
}

void Actor::end_wait() {
    if (wait) wait->afterwards();
    wait.reset();
}
