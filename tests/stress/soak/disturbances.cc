// What else goes on in the server while it echoes. Each activity checks its own results.
#include <poll.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "../common/process.h"
#include "soak.h"

namespace {

Counters *counters;
std::atomic<bool> stopping;
std::vector<std::thread> activities;

void *keep_thread_local(void *value) {
    static thread_local void *volatile mine;
    REQUIRE(mine == nullptr);
    mine = value;
    usleep(100);
    return mine;
}

void create(Random &random) {
    std::vector<pthread_t> threads(1 + random.below(16));
    for (pthread_t &thread : threads) thread = start_thread(keep_thread_local, &thread);
    for (pthread_t &thread : threads) REQUIRE(join_thread(thread) == &thread);
    counters->done[CREATES] += threads.size();
}

void cancel(Random &random) {
    struct Victim {
        int call, pipe[2] = {};
        bool unwound = false;
    } victim{random.below(4)};
    REQUIRE(pipe(victim.pipe) == 0);
    pthread_t thread = start_thread(
        [](void *argument) -> void * {
            struct Witness {
                Victim &victim;
                ~Witness() { victim.unwound = true; }
            } witness{*static_cast<Victim *>(argument)};
            pollfd entry = {witness.victim.pipe[0], POLLIN, 0};
            for (char byte;;) switch (witness.victim.call) {
                case 0: REQUIRE(read(entry.fd, &byte, 1) < 0 && errno == EINTR); break;
                case 1: REQUIRE(poll(&entry, 1, -1) < 0 && errno == EINTR); break;
                case 2: sleep(1000); break;
                default: Semaphore().wait();
                }
        },
        &victim);
    if (random.one_in(2)) usleep(random.below(200));  // varies where the cancellation lands
    REQUIRE(pthread_cancel(thread) == 0 && join_thread(thread) == PTHREAD_CANCELED && victim.unwound);
    for (int fd : victim.pipe) close(fd);
    counters->done[CANCELS]++;
}

void fork_child(Random &random) {
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        std::thread([&] { REQUIRE(write(ends[1], "x", 1) == 1); }).join();
        if (random.one_in(2)) _exit(0);
        execl("/bin/true", "true", nullptr);
        die("cannot run /bin/true: %m");
    }
    close(ends[1]);
    char byte;
    int status;
    REQUIRE(TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1 && byte == 'x');
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
    close(ends[0]);
    counters->done[FORKS]++;
}

// Makes no system call until another thread has run, which on one worker takes the monitor.
void spin(Random &random) {
    std::atomic<bool> released = false;
    std::thread releaser([&, delay = random.below(20'000)] { usleep(delay), released = true; });
    while (!released) {
    }
    releaser.join();
    counters->done[SPINS]++;
}

void hand_off(Random &) {
    constexpr int PLAYERS = 3, TURNS = 60;
    std::mutex lock;
    std::condition_variable changed;
    int turn = 0;
    std::thread players[PLAYERS];
    for (int me = 0; me < PLAYERS; me++)
        players[me] = std::thread([&, me] {
            for (int mine = me; mine < TURNS; mine += PLAYERS) {
                std::unique_lock held(lock);
                changed.wait(held, [&] { return turn == mine; });
                turn++;
                changed.notify_all();
            }
        });
    for (std::thread &player : players) player.join();
    counters->done[HAND_OFFS] += turn;
}

}  // namespace

void start_disturbances(Counters &shared, long seed) {
    counters = &shared;
    const std::pair<void (*)(Random &), std::chrono::milliseconds> table[] = {
        {create, 10ms},      {cancel, 5ms}, {disturb_connections, 1ms},
        {fork_child, 400ms}, {spin, 200ms}, {hand_off, 10ms},
    };
    for (auto entry : table)
        activities.emplace_back([entry, random = Random(seed++)]() mutable {
            for (; !stopping; std::this_thread::sleep_for(entry.second)) entry.first(random);
        });
}

void stop_disturbances() {
    stopping = true;
    for (std::thread &activity : activities) activity.join();
}
