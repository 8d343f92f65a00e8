// A step in which many threads send at once, in pieces, so that the library batches and corks.
#include "../common/loopback.h"
#include "world.h"

namespace {

constexpr int ROUNDS = 8;

struct Speaker {
    pthread_barrier_t *start;
    int out, in, pieces, size;
    pthread_t thread = {};
    std::string heard = {};
};

// The last round stops a piece early. Every round's pieces must have arrived when it asks.
void *speak(void *argument) {
    auto &speaker = *static_cast<Speaker *>(argument);
    pthread_barrier_wait(speaker.start);
    for (int round = 1; round <= ROUNDS; round++) {
        for (int piece = round == ROUNDS; piece < speaker.pieces; piece++) {
            std::string bytes(speaker.size, 'a' + (round + piece) % 26);
            speaker.heard += outcome(write(speaker.out, bytes.data(), bytes.size()));
        }
        std::string bytes(speaker.pieces * speaker.size, 0);
        speaker.heard += outcome(recv(speaker.in, bytes.data(), bytes.size(), MSG_DONTWAIT));
        speaker.heard += bytes;
    }
    return nullptr;
}

std::string crowd(World &world, const Step &step) {
    return world.idle(step.thread).run([&] {
        Listener listener;
        pthread_barrier_t start;
        std::vector<Speaker> speakers(2 + step.size % 7);
        pthread_barrier_init(&start, nullptr, speakers.size());
        for (Speaker &speaker : speakers) {
            int out = tcp_socket();
            REQUIRE(listener.dial(out) == 0);
            speaker = {&start, out, accept(listener.fd, nullptr, nullptr), 2 + step.flag, step.size};
        }
        for (Speaker &speaker : speakers) speaker.thread = start_thread(speak, &speaker);
        std::string heard;
        for (Speaker &speaker : speakers) {
            join_thread(speaker.thread);
            heard += speaker.heard;
            reset_on_close(speaker.out);
            REQUIRE(close(speaker.out) == 0 && close(speaker.in) == 0);
        }
        return std::to_string(std::hash<std::string>()(heard));
    });
}

}  // namespace

const Operations CROWD_OPERATIONS = {
    {"crowd", 1, "tnf", crowd},  // f1: three pieces, and not two
};
