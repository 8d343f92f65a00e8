// An io_uring belongs to the threads that use it, and what it does to descriptors is seen.
#include "../signals/handlers.h"
#include "blocked.h"
#include <linux/aio_abi.h>
#include <sys/mman.h>

// Older headers lack all of these.
enum { SETUP = 425, ENTER = 426, SINGLE_ISSUER = 1 << 12, GETEVENTS = 1 };
enum { OP_NOP = 0, OP_ACCEPT = 13, OP_CLOSE = 19, OP_READ = 22, ENTRIES = 64 };
typedef struct { uint8_t operation, flags; uint16_t priority; int fd; uint64_t offset, address; uint32_t length, rest[9]; } Request;
typedef struct { uint64_t data; int result; uint32_t flags; } Completion;
typedef struct {
    uint32_t size, completions_size, flags, unused[7];
    uint32_t head, tail, unused_queue[4], array, padding[3];
    uint32_t completion_head, completion_tail, unused_completions[3], completions, more[4];
} Parameters;

static Parameters parameters;
static int ring;
static char *control;
static Request *requests;
static pthread_mutex_t submitting = PTHREAD_MUTEX_INITIALIZER;
#define WORD(offset) (*(atomic_uint *)(control + (offset)))

static void set_up(int flags) {
    parameters = (Parameters){.flags = flags};
    if ((ring = syscall(SETUP, ENTRIES, &parameters)) < 0) skip("io_uring, with these flags");
    control = (char *)MUST(mmap(NULL, parameters.array + 4 * ENTRIES, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0));
    requests = (Request *)MUST(mmap(NULL, ENTRIES * sizeof *requests, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0x10000000));
}

static void submit(Request request) {
    pthread_mutex_lock(&submitting);
    unsigned index = WORD(parameters.tail) % ENTRIES, slot = ENTRIES - 1 - index;
    requests[slot] = request;
    WORD(parameters.array + 4 * index) = slot;
    WORD(parameters.tail)++;
    CHECK_EQ(syscall(ENTER, ring, 1, 0, 0, NULL, 0), 1);
    pthread_mutex_unlock(&submitting);
}

static int complete(void) {
    while (WORD(parameters.completion_head) == WORD(parameters.completion_tail)) MUST(syscall(ENTER, ring, 0, 1, GETEVENTS, NULL, 0));
    unsigned index = WORD(parameters.completion_head) % parameters.completions_size;
    int result = ((Completion *)(control + parameters.completions))[index].result;
    WORD(parameters.completion_head)++;
    return result;
}

static int perform(Request request) { return submit(request), complete(); }

static int file;
static void move_to_another_kernel_thread(void) { MUST(fsync(file)), sleep_ms(1); }

TEST(a_single_issuer_stays_the_same_thread) {
    file = temporary_file();
    set_up(SINGLE_ISSUER);
    for (int round = 0; round < 20; round++, move_to_another_kernel_thread()) CHECK_EQ(perform((Request){.operation = OP_NOP}), 0);
}

static Pair pair;
static __thread pid_t submitted_on;

static void submit_read_once(void) {
    static char byte;
    if (submitted_on) {
        CHECK_EQ(kernel_thread_id(), submitted_on);
        return;
    }
    submit((Request){.operation = OP_READ, .fd = pair.in, .offset = -1, .address = (uintptr_t)&byte, .length = 1});
    submitted_on = kernel_thread_id();
    move_to_another_kernel_thread();
}

TEST(whoever_submits_keeps_its_kernel_thread_and_the_others_stay_fibers) {
    enum { SUBMITTERS = 8 };
    file = temporary_file(), pair = pipe_pair();
    set_up(0);
    Crowd *submitters = gather(SUBMITTERS, submit_read_once);
    check_runtime_works();
    for (int i = 0; i < SUBMITTERS; i++) put_byte(pair.out, 0);
    for (int i = 0; i < SUBMITTERS; i++) CHECK_EQ(complete(), 1);
    dismiss(submitters);
}

// A blocked read outlives the close, and the number then names another socket.
static void check_close_and_reuse(void) {
    int server = listener(AF_INET, 1), client = client_of(server);
    pair = tcp_pair();
    while (MUST(dup(server)) < pair.in) {} // Makes its number the lowest that will be free.
    char first = 0, second = 0;
    Blocked *early = BLOCK(read, pair.in, &first, 1);
    CHECK_EQ(perform((Request){.operation = OP_CLOSE, .fd = pair.in}), 0);
    CHECK_EQ(perform((Request){.operation = OP_ACCEPT, .fd = server}), pair.in);
    Blocked *late = BLOCK(read, pair.in, &second, 1);
    put_byte(client, 'b');
    CHECK_EQ(finish(late), 1);
    check_still_blocked(early);
    put_byte(pair.out, 'a');
    CHECK_EQ(finish(early), 1);
    CHECK(first == 'a' && second == 'b');
}

TEST(a_ring_closes_a_descriptor_and_reuses_its_number) {
    enum { READERS = 100 };
    set_up(0);
    check_close_and_reuse();
    pair = tcp_pair();
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++) readers[i] = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    check_few_kernel_threads();
    for (int i = 0; i < READERS; i++) put_byte(pair.out, 'x');
    for (int i = 0; i < READERS; i++) join(readers[i]);
}

TEST_ON_MAIN(so_does_one_that_was_made_before_the_first_thread) { set_up(0), start_runtime(), check_close_and_reuse(); }

TEST_ON_EACH_THREAD(a_wait_has_its_own_signal_mask) {
    set_up(0);
    handle(SIGUSR1, 0, record);
    block(SIGUSR1);
    pthread_t sender = signal_next_wait();
    CHECK_ERRNO(syscall(ENTER, ring, 0, 1, GETEVENTS, ONLY(0), 8), EINTR);
    CHECK_EQ(caught_here, 1);
    CHECK(is_blocked(SIGUSR1));
    join(sender);
}

static aio_context_t context;

static void submit_poll_once(void) {
    enum { POLL = 5 };
    if (submitted_on++) return;
    struct iocb request = {.aio_lio_opcode = POLL, .aio_fildes = pair.in, .aio_buf = POLLIN};
    CHECK_EQ(syscall(SYS_io_submit, context, 1, (struct iocb *[]){&request}), 1);
}

// The context belongs to the process, so a request needs no thread once it is submitted.
TEST(kernel_aio_outlives_its_threads_and_binds_none) {
    enum { SUBMITTERS = 100 };
    if (syscall(SYS_io_setup, SUBMITTERS, &context) != 0) skip("kernel AIO");
    pair = pipe_pair();
    Crowd *submitters = gather(SUBMITTERS, submit_poll_once);
    check_few_kernel_threads();
    dismiss(submitters);
    put_byte(pair.out, 'x');
    struct io_event events[SUBMITTERS];
    CHECK_EQ(syscall(SYS_io_getevents, context, SUBMITTERS, SUBMITTERS, events, NULL), SUBMITTERS);
}
