#include "sender.h"

#include <thread>

#include "../common/kernel.h"
#include "../common/loopback.h"
#include "child.h"

namespace {

// Interrupts its thread at any instruction, even when only one processor is free.
class Timer : public Sender {
public:
    Timer(Source source, int signal) {
        sigevent event = {};
        event.sigev_notify = source == THREAD_TIMER ? SIGEV_THREAD_ID : SIGEV_SIGNAL;
        event.sigev_signo = signal;
        event._sigev_un._tid = gettid();
        REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    }
    ~Timer() override { timer_delete(timer); }

    int request(Random &random) override {
        itimerspec once = {{}, {0, 5'000 + random.below(20'000)}};
        REQUIRE(timer_settime(timer, 0, &once, nullptr) == 0);
        return 1;
    }

    // The time left stays above zero until the signal is queued.
    bool has_sent() override {
        itimerspec left;
        REQUIRE(timer_gettime(timer, &left) == 0);
        return left.it_value.tv_nsec == 0;
    }

    bool confirm() override { return has_sent(); }

private:
    timer_t timer;
};

// A thread or a process that reads a count from a socket, sends that many signals, and answers.
class Peer : public Sender {
public:
    Peer(Source source, int signal) : source(source), signal(signal) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
        set_option(ends[0], SOL_SOCKET, SO_RCVTIMEO, timeval{SIGNAL_LIMIT / 1s, 0});
        thread = std::thread([this] { this->source == OTHER_PROCESS ? serve_in_child() : serve(ends[1]); });
    }

    ~Peer() override {
        shutdown(ends[0], SHUT_WR);
        dismissed.post();
        thread.join();
        for (int fd : ends) close(fd);
    }

    int request(Random &random) override {
        char count = 1 + random.below(3);
        REQUIRE(TEMP_FAILURE_RETRY(write(ends[0], &count, 1)) == 1);
        return count;
    }

    bool has_sent() override { return kernel::ready(ends[0], POLLIN); }

    bool confirm() override {
        char answer;
        if (TEMP_FAILURE_RETRY(read(ends[0], &answer, 1)) != 1)
            die("no answer from the sender of signals by %s: %m", SOURCE_NAMES[source]);
        return true;
    }

private:
    void serve(int fd) {
        for (char count; TEMP_FAILURE_RETRY(read(fd, &count, 1)) == 1;) {
            for (int i = 0; i < count; i++) REQUIRE(send_one() == 0);
            REQUIRE(TEMP_FAILURE_RETRY(write(fd, &count, 1)) == 1);
        }
    }

    // The receiver cannot be the one to fork, since having a child would bind it.
    void serve_in_child() {
        Child child([this] { serve(0); }, ends[1]);
        dismissed.wait();
    }

    int send_one() {
        if (source == PTHREAD_KILL) return errno = pthread_kill(receiver, signal);
        if (source == PTHREAD_SIGQUEUE) return errno = pthread_sigqueue(receiver, signal, {});
        return kill(process, signal);
    }

    const Source source;
    const int signal;
    const pthread_t receiver = pthread_self();
    const pid_t process = getpid();
    int ends[2];
    Semaphore dismissed;
    std::thread thread;
};

}  // namespace

std::unique_ptr<Sender> make_sender(Source source, int signal) {
    if (source == PROCESS_TIMER || source == THREAD_TIMER) return std::make_unique<Timer>(source, signal);
    return std::make_unique<Peer>(source, signal);
}
