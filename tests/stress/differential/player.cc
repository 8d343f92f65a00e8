#include "player.h"

#include <iostream>
#include <utility>

#include "../common/batching.h"
#include "../common/process.h"
#include "../signals/trial.h"
#include "world.h"

namespace {

std::array<Actor, THREADS> actors;

// Unbuffered, so that the trace of a run that hangs or crashes shows where.
void trace(const std::string &text) { REQUIRE(write(1, text.data(), text.size()) == ssize_t(text.size())); }

void play(World &world, const Step &step) {
    trace(format(step) + " -> ");
    trace(step.operation->play(world, step) + "\n");
    for (Actor &actor : actors)
        if (actor.wait && actor.wait->released()) {
            trace("  t" + std::to_string(&actor - &actors[0]) + " wakes -> ");
            trace(actor.finish() + "\n");
        }
}

// Ends every wait and gives everything back, so that the next script starts afresh.
void wind_down(World &world) {
    auto play_step = [&](const char *pattern, int number) {
        char line[32];
        snprintf(line, sizeof line, pattern, number);
        play(world, parse_step(line));
    };
    for (int thread = 0; thread < THREADS; thread++) {
        const auto &wait = actors[thread].wait;
        if (wait && wait->half_done()) play_step("shutdown t0 s%d f1", wait->slots[0]);
        else if (wait && wait->on_signal != Wait::CONTINUES) play_step("interrupt t%d f0", thread);
    }
    play_step("broadcast t%d", 0);
    for (int round = 0; round < MUTEXES; round++)
        for (int mutex = 0; mutex < MUTEXES; mutex++)
            while (world.mutexes[mutex].owner && !world.mutexes[mutex].owner->wait)
                play_step("unlock t0 m%d f1", mutex);
    for (int slot = 0; slot < SLOTS; slot++)
        if (world.slots[slot].end) play_step("close t0 s%d f1", slot);
    play_step("block t%d f0", 0);
}

void play(const Script &script) {
    World world{actors};
    init_mutexes(world);
    for (int thread = 1; thread < THREADS; thread++) actors[thread].spawn();
    for (const Step &step : script) play(world, step);
    wind_down(world);
    for (int thread = 1; thread < THREADS; thread++) actors[thread].dismiss();
    for (int thread = 1; thread < THREADS; thread++) join_thread(actors[thread].thread);
    trace(END_OF_SCRIPT);
}

void *play_input(void *) {
    std::string text;
    for (std::string line; getline(std::cin, line);) {
        if ((line += "\n") != END_OF_SCRIPT) text += line;
        else play(parse_script(std::exchange(text, "")));
    }
    trace(threads_are_fibers() ? ON_FIBERS : ON_KERNEL_THREADS);
    if (threads_are_fibers() && !untested_batching()) trace(HAS_BATCHED);
    actors[0].dismiss();
    return nullptr;
}

}  // namespace

std::string in_child(bool on_new_thread, const Job &job) {
    constexpr size_t SIZE = 128;
    static char *const reply =
        (char *)mmap(nullptr, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    auto answer = [](void *job) {
        return snprintf(reply, SIZE, "%s", (*static_cast<Job *>(job))().c_str()), job;
    };
    reply[0] = 0;
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        void *argument = const_cast<Job *>(&job);
        on_new_thread ? join_thread(start_thread(answer, argument)) : answer(argument);
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return reply + (", " + describe_exit(status));
}

// The main thread is an actor like the others, since it stays a kernel thread under the library.
int play_scripts() {
    close_range(3, ~0u, 0);  // descriptor numbers are part of the trace
    install_handlers();
    prepare_trials();
    actors[0].thread = pthread_self();
    pthread_t player = start_thread(play_input);
    actors[0].serve();
    join_thread(player);
    return 0;
}
