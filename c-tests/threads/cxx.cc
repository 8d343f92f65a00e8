// C++ threads, exceptions and thread-local objects.
#include "check.h"
#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

template <typename Body> static void run_threads(int count, Body body) {
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++) threads.emplace_back(body, i);
    for (auto &thread : threads) thread.join();
}

TEST(each_thread_rethrows_its_own_exception) {
    pthread_barrier_t all_in_catch;
    pthread_barrier_init(&all_in_catch, nullptr, 100);
    run_threads(100, [&](int index) {
        CHECK_EQ(is_fiber(), on_fibers());
        CHECK(!std::current_exception());
        try {
            try {
                throw index;
            } catch (...) {
                pthread_barrier_wait(&all_in_catch);
                std::this_thread::sleep_for(1ms);
                throw;
            }
        } catch (int caught) {
            CHECK_EQ(caught, index);
        }
    });
}

static std::atomic<int> destroyed;
struct SleepsWhenDestroyed {
    ~SleepsWhenDestroyed() {
        std::this_thread::sleep_for(1ms);
        destroyed++;
    }
};

TEST(thread_local_destructors_may_block) {
    run_threads(50, [](int) { thread_local SleepsWhenDestroyed object; });
    CHECK_EQ(destroyed, 50);
}

TEST(pthread_exit_unwinds_the_stack) {
    Routine leave = [](void *) -> void * {
        SleepsWhenDestroyed object;
        pthread_exit(AS_POINTER(5));
    };
    CHECK_EQ(join(spawn(leave, nullptr)), 5);
    CHECK_EQ(destroyed, 1);
}

TEST(futures_carry_values_and_exceptions) {
    std::promise<int> promise;
    auto doubled = std::async(std::launch::async, [&] { return 2 * promise.get_future().get(); });
    CHECK(doubled.wait_for(5ms) == std::future_status::timeout);
    promise.set_value(21);
    CHECK_EQ(doubled.get(), 42);
    try {
        std::async(std::launch::async, [] { throw std::runtime_error("from a thread"); }).get();
        FAIL("the exception was lost");
    } catch (const std::runtime_error &error) {
        CHECK_STR(error.what(), "from a thread");
    }
}

TEST(static_initialisers_and_call_once_run_once) {
    std::atomic<int> runs{0};
    std::once_flag once;
    auto slow = [&] { return std::this_thread::sleep_for(5ms), ++runs; };
    run_threads(50, [&](int) {
        static int value = slow();
        CHECK_EQ(value, 1);
        std::call_once(once, slow);
        CHECK_EQ(runs, 2);
    });
}
