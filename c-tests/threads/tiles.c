// AMX tiles belong to the thread.
#include "../identity/callers.h"

enum { THREADS = 16, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, ROWS = 16, ROW_BYTES = 64 };

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} Configuration;

static void *keep_own_tile(void *index) {
    static const Configuration one_tile = {.palette = 1, .row_bytes = {ROW_BYTES}, .rows = {ROWS}};
    char loaded[ROWS * ROW_BYTES], stored[ROWS * ROW_BYTES];
    memset(loaded, AS_INT(index) + 1, sizeof loaded);
    __asm__ volatile("ldtilecfg %0" : : "m"(one_tile));
    __asm__ volatile("tileloadd (%0,%1,1), %%tmm0" : : "r"(loaded), "r"((long)ROW_BYTES) : "memory");
    for (int round = 0; round < 10; round++) {
        round % 2 ? sched_yield() : usleep(100);
        __asm__ volatile("tilestored %%tmm0, (%0,%1,1)" : : "r"(stored), "r"((long)ROW_BYTES) : "memory");
        CHECK_EQ(memcmp(loaded, stored, sizeof loaded), 0);
    }
    __asm__ volatile("tilerelease");
    return expect_fiber(NULL);
}

static void check_per_thread(void) {
    if (syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) != 0) skip("AMX");
    join_all(spawn_all(THREADS, keep_own_tile), THREADS);
    check_runtime_works();
}

TEST_ON_MAIN(permitted_before_the_first_thread) { check_per_thread(); }
TEST(permitted_later) { check_per_thread(); }
