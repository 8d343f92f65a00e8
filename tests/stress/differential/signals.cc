// Steps that signal and cancel threads.
#include "../common/process.h"
#include "world.h"

namespace {

constexpr int INTERRUPTING = SIGUSR1, RESTARTING = SIGUSR2, TO_PROCESS = SIGURG;

Semaphore handled;
pthread_t handled_by;

void acknowledge(int, siginfo_t *, void *) {
    handled_by = pthread_self();
    handled.post();
}

void note(int number, siginfo_t *info, void *) {
    Actor::note_signal(number, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0);
}

std::string await_handler(const Actor &actor) {
    handled.wait();
    return pthread_equal(handled_by, actor.thread) ? "handled" : "handled by another thread";
}

std::string interrupt(World &world, const Step &step) {
    Actor &target = world.actors[step.thread];
    if (target.wait && target.wait->half_done()) return SKIPPED;
    auto effect = target.wait ? target.wait->on_signal : Wait::CONTINUES;
    bool fails = effect == Wait::FAILS || (effect == Wait::RESTARTS && !step.flag);
    // A signal that comes before the call has begun interrupts nothing, so send until one does.
    for (auto patience = 50us;; patience *= 2) {
        REQUIRE(pthread_kill(target.thread, step.flag ? RESTARTING : INTERRUPTING) == 0);
        std::string line = await_handler(target);
        if (!fails) return line;
        if (target.finished_within(patience)) return line + ", " + target.finish();
    }
}

std::string signal_process(World &world, const Step &step) {
    Actor &taker = world.idle(step.thread), &sender = world.idle(step.other_thread);
    Job open = [] { return outcome(mask_signal(SIG_UNBLOCK, TO_PROCESS)); };
    if (step.flag) taker.run(open);
    std::string line = sender.run([] { return outcome(kill(getpid(), TO_PROCESS)); });
    if (!step.flag) taker.run(open);
    line += ", " + await_handler(taker);
    return line + ", " + taker.run([] { return outcome(mask_signal(SIG_BLOCK, TO_PROCESS)); });
}

std::string queue(World &world, const Step &step) {
    Actor &target = world.idle(step.thread), &sender = world.idle(step.other_thread);
    std::string line =
        sender.run([&] { return status(pthread_sigqueue(target.thread, SIGRTMIN, {step.size})); });
    // The signal has been delivered, unless it is blocked, once its target returns from a system call.
    return line + ", pending " + target.run([] {
        sigset_t pending;
        sigpending(&pending);
        return outcome(sigismember(&pending, SIGRTMIN));
    });
}

std::string mask(World &world, const Step &step) {
    int how = step.flag ? SIG_BLOCK : SIG_UNBLOCK;
    return world.idle(step.thread).run([&] { return outcome(mask_signal(how, SIGRTMIN)); });
}

std::string cancel(World &world, const Step &step) {
    Actor &target = world.actors[step.thread];
    bool unsafe = target.wait && (!target.wait->cancellable || target.wait->half_done());
    return step.thread == 0 || unsafe || world.holds_mutex(target) ? SKIPPED : target.cancel();
}

}  // namespace

void install_handlers() {
    set_handler(INTERRUPTING, 0, acknowledge);
    set_handler(RESTARTING, SA_RESTART, acknowledge);
    set_handler(TO_PROCESS, SA_RESTART, acknowledge);
    set_handler(SIGRTMIN, SA_RESTART, note);
    set_handler(SIGPIPE, SA_RESTART, note);
    mask_signal(SIG_BLOCK, TO_PROCESS);
}

const Operations SIGNAL_OPERATIONS = {
    {"interrupt", 24, "tf", interrupt},                            // f1: the handler has SA_RESTART
    {"kill", 4, "tuf", signal_process},                            // f0: it is blocked everywhere when sent
    {"sigqueue", 6, "tun", queue},      {"block", 6, "tf", mask},  // sigqueue's signal; f0 unblocks
    {"cancel", 10, "t", cancel},
};
