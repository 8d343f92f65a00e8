// Starts the server, loads it, stops and continues it, and judges the result.
#include <sys/resource.h>

#include <utility>

#include "footprint.h"
#include "traffic.h"

namespace {

// For the library's own descriptors, and those that the disturbances have open at any moment.
constexpr long SPARE_DESCRIPTORS = 64;

class Server {
public:
    pid_t pid;
    Counters *counters;

    Server(const std::string &library, const Listener &listener, long seed) {
        MemoryFile shared;
        REQUIRE(ftruncate(shared.fd, sizeof *counters) == 0);
        counters =
            (Counters *)mmap(nullptr, sizeof *counters, PROT_READ | PROT_WRITE, MAP_SHARED, shared.fd, 0);
        REQUIRE(counters != MAP_FAILED);
        pid = spawn_self({"--serve", std::to_string(seed)}, library, [&] {
            REQUIRE(dup2(listener.fd, LISTENER_FD) >= 0 && dup2(shared.fd, COUNTERS_FD) >= 0);
        });
        await("start", [&] { return require_alive(), counters->ready.load(); });
    }

    void await(const char *what, const std::function<bool()> &done) {
        for (auto start = Clock::now(); !done(); usleep(10'000))
            if (Clock::now() - start > STALL_LIMIT) die("the server did not %s", what);
    }

    void require_alive() {
        int status;
        if (waitpid(pid, &status, WNOHANG)) die("the server died: %s", describe_exit(status).c_str());
    }

    void require_active() {
        for (int activity = 0; activity < ACTIVITIES; activity++) {
            auto &[count, at] = last_seen[activity];
            if (long now = counters->done[activity]; now != count) count = now, at = Clock::now();
            if (Clock::now() - at > STALL_LIMIT)
                die("the server's %s stalled at %ld", ACTIVITY_NAMES[activity], count);
        }
    }

    void stop() {
        int status;
        kill(pid, SIGTERM);
        await("exit on SIGTERM", [&] { return waitpid(pid, &status, WNOHANG) != 0; });
        if (status) die("the server stopped badly: %s", describe_exit(status).c_str());
    }

private:
    std::vector<std::pair<long, Clock::time_point>> last_seen{ACTIVITIES, {0, Clock::now()}};
};

void allow_descriptors(long connections) {
    rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    // The server is still closing old connections while the driver makes new ones.
    if (rlim_t needed = 2 * connections + 256; limit.rlim_max < needed)
        die("%ld connections need %lu descriptors, but the hard limit is %lu", connections, needed,
            limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

}  // namespace

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "--serve")) return serve(atol(argv[2]));
    if (argc != 5) die("usage: soak LIBRARY|native SEED SECONDS CONNECTIONS");
    std::string library = parse_library(argv[1]);
    long seed = parse_number("SEED", argv[2], 0, LONG_MAX / 2);
    long seconds = parse_number("SOAK_SECONDS", argv[3], 5, INT_MAX);
    long connections = parse_number("CONNECTIONS", argv[4], 1, 20'000);
    allow_descriptors(connections);

    Listener listener;
    set_option(listener.fd, SOL_SOCKET, SO_SNDBUF, 32 << 10);  // inherited, so that writes block
    Server server(library, listener, seed);
    if (!library.empty() && !server.counters->on_fibers) die("the server's threads are not fibers");
    long idle_descriptors = descriptor_count(server.pid);

    Traffic traffic(listener, connections, seed);
    Footprint footprint;
    long ticks = 0, stops = 0;
    for (auto start = Clock::now(); Clock::now() - start < seconds * 1s;) {
        traffic.run_for(250ms);
        server.require_alive();
        server.require_active();
        footprint.sample(server.pid);
        kill(server.pid, SIGUSR1);
        if (++ticks % 8 == 0) {
            kill(server.pid, SIGSTOP);
            traffic.run_for(60ms);
            kill(server.pid, SIGCONT);
            stops++;
        }
        if (ticks % 200 == 0)
            fprintf(stderr, "%ld s, %ld MB\n", long((Clock::now() - start) / 1s), traffic.bytes >> 20);
    }
    for (traffic.wind_down(); !traffic.finished(); server.require_alive()) traffic.run_for(50ms);
    server.await("end every connection's thread", [&] { return server.counters->connections == 0; });
    server.await("close its descriptors",
                 [&] { return descriptor_count(server.pid) <= idle_descriptors + SPARE_DESCRIPTORS; });
    server.stop();
    if (long late = server.counters->late_trials) die("%ld trials ended with a late signal", late);
    footprint.require_no_growth();
    if (long peak = footprint.peak_kernel_threads(); !library.empty() && peak > 64 + connections / 10)
        die("%ld connections took %ld kernel threads", connections, peak);

    printf("soak passed: %ld s, %ld MB checked, %ld connections, %ld resets, %ld stalled peers, %ld stops",
           seconds, traffic.bytes >> 20, traffic.connections, traffic.resets, traffic.stalls, stops);
    for (int activity = 0; activity < ACTIVITIES; activity++)
        printf(", %ld %s", server.counters->done[activity].load(), ACTIVITY_NAMES[activity]);
    const char *separator = "; peaks: ";
    for (const auto &gauge : footprint.gauges)
        printf("%s%ld %s", std::exchange(separator, ", "), gauge.peak(), gauge.name);
    puts("");
}
