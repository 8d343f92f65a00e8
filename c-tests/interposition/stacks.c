// Stacks have the size and place that the program asked for, and end in a guard.
#include "stacks.h"
#include <sys/mman.h>

// With no `memory`, the stack is glibc's to allocate.
static pthread_t spawn_on_stack(void *memory, size_t size, Routine routine) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK_EQ(memory ? pthread_attr_setstack(&attributes, memory, size) : pthread_attr_setstacksize(&attributes, size), 0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, &attributes, routine, AS_POINTER(size)), 0);
    return thread;
}

static void block_in_several_ways(void) {
    Pair pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.in, SO_RCVTIMEO, 1);
    CHECK_ERRNO(read(pair.in, &(char){0}, 1), EAGAIN);
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, 1), 0);
    sleep_ms(1);
    close_pair(pair);
}

static void *block_with_two_pages_left(void *size) {
    CHECK_EQ(is_fiber(), on_fibers());
    Stack stack = own_stack();
    CHECK_OP(stack.size, >=, size);
    block_in_several_ways(); // Lazy binding needs more stack than is about to be left.
    size_t used = (char *)__builtin_frame_address(0) - stack.low - 2 * PAGE;
    volatile char *bytes = alloca(used);
    for (size_t i = 0; i < used; i += 512) bytes[i] = i >> 9;
    block_in_several_ways();
    for (size_t i = 0; i < used; i += 512) CHECK_EQ(bytes[i], (char)(i >> 9));
    return stack.low;
}

TEST(nearly_all_of_a_stack_can_be_used) {
    size_t sizes[] = {32 << 10, 256 << 10, 8 << 20, 32 << 20};
    for (int i = 0; i < COUNT(sizes); i++) join(spawn_on_stack(NULL, sizes[i], block_with_two_pages_left));
    join(spawn(block_with_two_pages_left, NULL));
}

TEST(the_default_size_is_glibcs) {
    pthread_attr_t defaults;
    size_t size;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &size);
    CHECK_EQ(own_stack().size, size);
}

TEST(a_stack_from_the_program_is_used_and_given_back) {
    enum { SIZE = 128 << 10 };
    char *memory = mmap(NULL, SIZE + 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 5; round++) {
        memset(memory, 'm', SIZE + 2 * PAGE);
        CHECK_EQ(join(spawn_on_stack(memory + PAGE, SIZE, block_with_two_pages_left)), memory + PAGE);
        for (int i = 0; i < PAGE; i++) CHECK(memory[i] == 'm' && memory[PAGE + SIZE + i] == 'm');
    }
}

static void *return_at_once(void *argument) { return argument; }

TEST(a_stack_may_be_unmapped_as_soon_as_its_thread_is_joined) {
    for (int round = 0; round < 1000; round++) {
        void *memory = mmap(NULL, 64 << 10, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        pthread_t thread = spawn_on_stack(memory, 64 << 10, return_at_once);
        while (pthread_tryjoin_np(thread, NULL) == EBUSY) usleep(1);
        MUST(munmap(memory, 64 << 10));
    }
}

static Stack overflowing;
static volatile bool endless = true;

__attribute__((noipa)) static int recurse(volatile char *previous) {
    volatile char frame[256] = {*previous};
    return endless ? recurse(frame) + frame[0] : 0;
}

static void check_fault_address(int signal __attribute__((unused)), siginfo_t *info, void *context __attribute__((unused))) {
    char *address = info->si_addr;
    CHECK(address < overflowing.low && address >= overflowing.low - PAGE);
    _exit(EXIT_SUCCESS);
}

static void *overflow(void *unused __attribute__((unused))) {
    static char alternate[1 << 16];
    MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    overflowing = own_stack();
    return AS_POINTER(recurse(&(char){0}));
}

static void *wait_for_ever(void *unused) { return pause(), unused; }

// The stack is a reused one, with neighbours on both sides.
static void overflow_among_neighbours(void) {
    spawn_on_stack(NULL, 64 << 10, wait_for_ever);
    pthread_t previous_owner = spawn_on_stack(NULL, 64 << 10, return_at_once);
    spawn_on_stack(NULL, 64 << 10, wait_for_ever);
    join(previous_owner);
    join(spawn_on_stack(NULL, 64 << 10, overflow));
    FAIL("the overflow went unnoticed");
}

TEST_ON_MAIN(an_overflow_kills_with_sigsegv) { CHECK_EQ(wait_for(fork_child(overflow_among_neighbours)), -SIGSEGV); }

TEST(an_overflow_faults_in_the_guard_page) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = check_fault_address, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    overflow_among_neighbours();
}
