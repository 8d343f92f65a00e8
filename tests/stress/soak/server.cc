// An echo server with a thread for each connection, written in several blocking styles.
#include <poll.h>

#include <mutex>
#include <thread>

#include "../common/batching.h"
#include "../common/loopback.h"
#include "../common/process.h"
#include "../signals/trial.h"
#include "soak.h"

namespace {

Counters *counters;

class Connection {
public:
    const int fd;
    const Style style;
    const pthread_t thread = pthread_self();

    // A thread is listed only while it runs, so whoever holds `lock` may signal it.
    static inline std::mutex lock;
    static inline std::vector<Connection *> all;

    Connection(int fd, Style style) : fd(fd), style(style) {
        std::lock_guard held(lock);
        index = all.size();
        all.push_back(this);
    }

    ~Connection() {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
        {
            std::lock_guard held(lock);
            (all[index] = all.back())->index = index;
            all.pop_back();
        }
        if (stream) fclose(stream);
        else REQUIRE(close(fd) == 0);
        counters->connections--;
    }

    void echo() {
        if (style == TIMED_RECV) set_option(fd, SOL_SOCKET, SO_RCVTIMEO, timeval{0, 200'000});
        if (style == STDIO) REQUIRE(stream = fdopen(fd, "r"));
        char bytes[8192];
        for (ssize_t count; (count = receive(bytes, sizeof bytes));) {
            if (count < 0 && (errno == EINTR || (errno == EAGAIN && style == TIMED_RECV))) continue;
            if (count < 0 || !send_all(bytes, count)) return REQUIRE(errno == ECONNRESET || errno == EPIPE);
        }
    }

private:
    ssize_t receive(char *bytes, size_t size) {
        pollfd entry = {fd, POLLIN, 0};
        switch (style) {
        case POLL: return poll(&entry, 1, -1) < 0 ? -1 : recv(fd, bytes, size, MSG_DONTWAIT);
        case TIMED_RECV: return recv(fd, bytes, size, 0);
        case STDIO: return receive_buffered(bytes, size);
        default: return read(fd, bytes, size);
        }
    }

    // Waits for one byte, and takes whatever else stdio read along with it.
    ssize_t receive_buffered(char *bytes, size_t size) {
        clearerr(stream);
        if (!fread(bytes, 1, 1, stream)) return ferror(stream) ? -1 : 0;
        return 1 + fread(bytes + 1, 1,
                         std::min<size_t>(size - 1, stream->_IO_read_end - stream->_IO_read_ptr), stream);
    }

    bool send_all(const char *bytes, ssize_t size) {
        // A short echo is one piece, where the library has learnt to expect two.
        ssize_t piece = style == PIECES ? std::max<ssize_t>(size / 2 + 1, 32) : size;
        for (ssize_t at = 0, count; at < size; at += count)
            if ((count = TEMP_FAILURE_RETRY(write(fd, bytes + at, std::min(piece, size - at)))) < 0) return false;
        return true;
    }

    size_t index;
    FILE *stream = nullptr;
};

void *serve_connection(void *argument) {
    int fd = long(argument);
    Style style = READ;  // stays so if the peer has already gone
    TEMP_FAILURE_RETRY(read(fd, &style, 1));
    Connection(fd, style).echo();
    return nullptr;
}

void *accept_connections(void *) {
    for (;;) {
        long fd = accept(LISTENER_FD, nullptr, nullptr);
        if (fd < 0) {
            REQUIRE(errno == EINTR || errno == ECONNABORTED);
            continue;
        }
        counters->connections++;
        pthread_detach(start_thread(serve_connection, (void *)fd));
    }
}

void on_signal(int, siginfo_t *info, void *) {
    if (info->si_code == SI_QUEUE && !pthread_equal(pthread_t(info->si_value.sival_ptr), pthread_self()))
        die("a signal reached the wrong thread");
    counters->done[SIGNALS]++;
}

void await_sigterm() {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    REQUIRE(TEMP_FAILURE_RETRY(sigwaitinfo(&stop, nullptr)) == SIGTERM);
}

}  // namespace

void disturb_connections(Random &random) {
    std::lock_guard held(Connection::lock);
    if (Connection::all.empty()) return;
    Connection &victim = *Connection::all[random.below(Connection::all.size())];
    sigval addressee = {.sival_ptr = (void *)victim.thread};
    // Odd descriptors get no signals: the retry after one would cover up a lost wake-up.
    if (victim.style == CANCELLED) REQUIRE(pthread_cancel(victim.thread) == 0);
    else if (victim.fd % 2 == 0)
        REQUIRE(pthread_sigqueue(victim.thread, random.one_in(2) ? SIGUSR1 : SIGUSR2, addressee) == 0);
}

int serve(long seed) {
    counters =
        (Counters *)mmap(nullptr, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, COUNTERS_FD, 0);
    REQUIRE(counters != MAP_FAILED);
    signal(SIGPIPE, SIG_IGN);
    set_handler(SIGUSR1, 0, on_signal);
    set_handler(SIGUSR2, SA_RESTART, on_signal);
    mask_signal(SIG_BLOCK, SIGTERM);
    prepare_trials();
    counters->on_fibers = threads_are_fibers();

    pthread_t acceptors[3];
    for (pthread_t &acceptor : acceptors) acceptor = start_thread(accept_connections);
    start_disturbances(*counters, seed);
    mask_signal(SIG_BLOCK, SIGUSR1);  // so that the driver's must go to another thread
    counters->ready = true;

    // The main thread cannot be the one to wait for SIGTERM, which would keep it from roaming.
    std::atomic<bool> stopping = false;
    std::thread stopper([&] { await_sigterm(), stopping = true; });
    std::thread bound_trials([&] { run_trials(*counters, BOUND_SIGNALS, stopping, seed); });
    run_trials(*counters, ROAMING_SIGNALS, stopping, seed);
    bound_trials.join();
    stopper.join();
    stop_disturbances();
    if (const char *counter = untested_batching(); counter && counters->on_fibers) die("%s is 0", counter);
    for (pthread_t acceptor : acceptors)
        REQUIRE(pthread_cancel(acceptor) == 0 && join_thread(acceptor) == PTHREAD_CANCELED);
    return 0;
}
