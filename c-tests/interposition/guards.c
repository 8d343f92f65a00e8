// A stack's guard is a mapping of its own while there is room for that, and has the size that was asked for.
#include "../identity/callers.h"
#include "../identity/proc_files.h"
#include "stacks.h"
#include <sys/mman.h>

static bool are_writable_mappings_readable(void) {
    char *maps = text_of("/proc/self/maps"), *rest, mode[5];
    bool are_readable = true;
    for (char *line = strtok_r(maps, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        uintptr_t page, end;
        CHECK_EQ(sscanf(line, "%lx-%lx %4s", &page, &end, mode), 3);
        if (strncmp(mode, "rw", 2) != 0) continue;
        for (; page < end; page += PAGE) are_readable &= is_readable((void *)page);
    }
    free(maps);
    return are_readable;
}

// Garbage collectors and gcore rely on it. A mapping may go during a scan, so one clean scan is enough.
TEST(every_page_of_a_writable_mapping_can_be_read) {
    require_guards_that_are_mappings();
    use_stacks(64 * KIB, PAGE);
    Crowd *crowd = gather(100, NULL);
    CHECK(are_writable_mappings_readable() || are_writable_mappings_readable() || are_writable_mappings_readable());
    dismiss(crowd);
}

static size_t guard_size = PAGE;

static void check_own_guard(void) {
    Stack stack = own_stack();
    for (size_t depth = PAGE; depth <= guard_size; depth += PAGE) CHECK(!is_readable(stack.low - depth));
    for (char *page = stack.low; page < (char *)__builtin_frame_address(0) - PAGE; page += PAGE) *(volatile char *)page = 1;
    expect_fiber(NULL);
}

static void *check_guard_on_thread(void *unused) { return check_own_guard(), unused; }

// glibc keeps 40 MiB of ended threads' stacks, and moves the guard of one that it reuses.
TEST(a_reused_stack_gets_a_larger_or_a_smaller_guard) {
    enum { TOTAL = 256 * KIB };
    static const int guard_pages[] = {1, 8, 2, 0, 16, 1, 16, 0, 1};
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT(guard_pages); i++) {
            guard_size = guard_pages[i] * PAGE;
            use_stacks(TOTAL - guard_size, guard_size);
            dismiss(gather(4, check_own_guard));
        }
        // Larger stacks push those out of glibc's cache, with whichever guard they last had.
        use_stacks(8 * MIB, PAGE);
        dismiss(gather(8, NULL));
    }
}

// Kernel threads would run out at half of vm.max_map_count, with a mapping for each stack and each guard.
TEST(more_threads_than_there_are_mappings_for) {
    enum { PROGRAMS_MAPPINGS = 1000 };
    char *pages = (char *)MUST(mmap(NULL, PROGRAMS_MAPPINGS * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    int most_mappings = atoi(text_of("/proc/sys/vm/max_map_count"));
    if (!on_fibers()) skip("fibers");
    if (!has_guard_regions()) skip("Linux 6.13");
    if (most_mappings > 1 << 17) skip("a vm.max_map_count that can be reached");
    use_stacks(32 * KIB, PAGE);
    Crowd *crowd = gather(most_mappings / 2 + 2000, NULL);
    join(spawn(check_guard_on_thread, NULL));
    for (int i = 1; i < PROGRAMS_MAPPINGS; i += 2) MUST(mprotect(pages + i * PAGE, PAGE, PROT_READ));
    dismiss(crowd);
}
