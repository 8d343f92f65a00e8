#include "trial.h"

#include <thread>

#include "../common/process.h"
#include "placement.h"

namespace {

// Real-time signals queue, so none is merged with another.
const int BOUND_SIGNAL = SIGRTMIN + 1, ROAMING_SIGNAL = SIGRTMIN + 2;

// Thread-local, so that a handler run on the wrong thread does not count. It has no constructor,
// which would run at the first use, where a handler could interrupt it.
thread_local sem_t arrivals;

// The signals of one request that the calling thread has yet to handle.
class Debt {
public:
    explicit Debt(int signals) : left(signals) {}

    int remaining() {
        while (sem_trywait(&arrivals) == 0) left--;
        return left;
    }

    // A signal that woke nobody may be handled when the wait times out, so that does not count as paid.
    bool is_paid_within(std::chrono::nanoseconds limit) {
        auto start = Clock::now();
        for (timespec deadline = realtime_after(limit); remaining() > 0; left--)
            if (TEMP_FAILURE_RETRY(sem_timedwait(&arrivals, &deadline))) return false;
        return Clock::now() - start < limit;
    }

private:
    int left;
};

Verdict await_signals(Debt debt, Receiver &receiver, Sender &sender, Source source, int signal) {
    for (auto end = Clock::now() + SIGNAL_LIMIT; debt.remaining() > 0 && Clock::now() < end;)
        if (!receiver.work() || sender.has_sent()) break;
    // Linux runs the handler before a thread's next system call returns. The library needs a moment
    // to bring a signal from outside to a thread on a worker, so that case gets a time limit instead.
    bool is_from_thread = source == PTHREAD_KILL || source == PTHREAD_SIGQUEUE;
    bool is_due = sender.confirm() && (is_from_thread || is_bound(signal));
    if (is_due ? debt.remaining() <= 0 : debt.is_paid_within(SIGNAL_LIMIT))
        return debt.remaining() < 0 ? Verdict::REPEATED : Verdict::ALL_HANDLED;
    // Unblocking delivers a signal that is still pending anywhere, which tells late from lost.
    mask_signal(SIG_BLOCK, signal);
    mask_signal(SIG_UNBLOCK, signal);
    return debt.is_paid_within(100ms) || debt.remaining() <= 0 ? Verdict::LATE : Verdict::LOST;
}

// Roughly what one request costs, in the units of a trial's size.
int cost(Role role, Source source) {
    if (role == FORKING || role == ROAMING) return 100;
    return role == FAILING_EXEC && (source == PROCESS_TIMER || source == THREAD_TIMER) ? 1 : 10;
}

}  // namespace

void Trial::run(unsigned long seed) {
    int signal = role == ROAMING ? ROAMING_SIGNAL : BOUND_SIGNAL;
    Random random(seed);
    sem_init(&arrivals, 0, 0);
    auto sender = make_sender(source, signal);
    mask_signal(SIG_UNBLOCK, signal);
    auto receiver = make_receiver(role, signal);
    for (int spent = 0; spent < size && verdict == Verdict::ALL_HANDLED; spent += cost(role, source)) {
        if (!receiver->take_position()) {
            verdict = Verdict::MISPLACED;
            break;
        }
        int count = sender->request(random);
        verdict = await_signals(Debt(count), *receiver, *sender, source, signal);
        if (verdict == Verdict::ALL_HANDLED) handled += count;
    }
    mask_signal(SIG_BLOCK, signal);
}

void Trial::run_on_new_thread(unsigned long seed) {
    std::thread([&] { run(seed); }).join();
}

std::string Trial::describe() const {
    std::string route = std::string(" from ") + SOURCE_NAMES[source] + " to " + ROLE_NAMES[role];
    switch (verdict) {
    case Verdict::ALL_HANDLED: return "every signal" + route + " was handled";
    case Verdict::LATE: return "a signal" + route + " was late";
    case Verdict::LOST: return "a signal" + route + " was lost";
    case Verdict::REPEATED: return "a signal" + route + " was handled twice";
    default: return std::string(ROLE_NAMES[role]) + " was not bound, shared or roaming when it should be";
    }
}

void prepare_trials() {
    for (int signal : {BOUND_SIGNAL, ROAMING_SIGNAL}) {
        set_handler(signal, SA_RESTART, [](int, siginfo_t *, void *) { sem_post(&arrivals); });
        mask_signal(SIG_BLOCK, signal);
    }
}
