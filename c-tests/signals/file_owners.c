// The kernel signals whoever took a lease, or asked for F_NOTIFY or O_ASYNC, for as long as that thread lives.
#include "handlers.h"
#include <sys/ioctl.h>

enum { OWNERS = 8, BYSTANDERS = 32 };
typedef struct { int fd, other; char path[32]; } File;
static File files[OWNERS];
static void (*take_ownership)(File *);
static sem_t released, owned;

// A wait on a process-shared semaphore holds a kernel thread, which is spare afterwards.
static void *hold_kernel_thread(void *unused) { return take(&released), expect_fiber(unused); }

static void *own_file(void *index) {
    File *file = &files[AS_INT(index)];
    hold_kernel_thread(NULL);
    take_ownership(file);
    // Newer kernels give 0 for an owner that does not lead its process.
    pid_t owner = fcntl(file->fd, F_GETOWN);
    if (owner != 0) CHECK_EQ(owner, thread_id());
    sem_post(&owned);
    block_for_ever(NULL);
}

static void check_owners_are_signalled(void (*own)(File *), void (*disturb)(File *)) {
    take_ownership = own;
    handle(SIGRTMIN, SA_RESTART, record);
    sem_init(&released, true, 0), sem_init(&owned, 0, 0);
    spawn_all(OWNERS, own_file);
    pthread_t *bystanders = spawn_all(BYSTANDERS, hold_kernel_thread);
    AWAIT(kernel_thread_count() > OWNERS + BYSTANDERS);
    wait_until_blocked();
    int most = kernel_thread_count();
    for (int i = 0; i < OWNERS + BYSTANDERS; i++) sem_post(&released);
    for (int i = 0; i < OWNERS; i++) take(&owned);
    join_all(bystanders, BYSTANDERS);
    AWAIT(kernel_thread_count() <= most - BYSTANDERS / 2);
    wait_until_blocked();
    for (int i = 0; i < OWNERS; i++) disturb(&files[i]);
    AWAIT(caught_anywhere >= OWNERS);
}

static void use_descriptor(File *file, int fd) {
    file->fd = MUST(fd);
    MUST(fcntl(fd, F_SETSIG, SIGRTMIN));
}

static void take_lease(File *file) {
    int writer = temporary_file();
    sprintf(file->path, "/proc/self/fd/%d", writer);
    use_descriptor(file, open(file->path, O_RDONLY));
    MUST(close(writer));
    if (fcntl(file->fd, F_SETLEASE, F_RDLCK) != 0) skip("leases in /tmp");
}

static void break_lease(File *file) {
    sprintf(file->path, "/proc/self/fd/%d", file->fd);
    CHECK_ERRNO(open(file->path, O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
}

TEST(a_lease) { check_owners_are_signalled(take_lease, break_lease); }

static void watch_directory(File *file) {
    CHECK(mkdtemp(strcpy(file->path, "/tmp/eastio-test-XXXXXX")));
    use_descriptor(file, open(file->path, O_RDONLY));
    if (fcntl(file->fd, F_NOTIFY, DN_CREATE) != 0) rmdir(file->path), skip("F_NOTIFY");
}

static void create_in_directory(File *file) {
    MUST(close(MUST(openat(file->fd, "new", O_CREAT | O_WRONLY, 0600))));
    MUST(unlinkat(file->fd, "new", 0));
    MUST(rmdir(file->path));
}

TEST(a_directory_notification) { check_owners_are_signalled(watch_directory, create_in_directory); }

static void open_terminal(File *file) {
    file->other = posix_openpt(O_RDWR | O_NOCTTY);
    if (file->other < 0) skip("pseudo-terminals");
    MUST(unlockpt(file->other));
    CHECK_EQ(ptsname_r(file->other, file->path, sizeof file->path), 0);
    use_descriptor(file, open(file->path, O_RDWR | O_NOCTTY));
}

static void set_async_flag(File *file) { open_terminal(file), MUST(fcntl(file->fd, F_SETFL, O_ASYNC)); }
static void set_async_by_ioctl(File *file) { open_terminal(file), MUST(ioctl(file->fd, FIOASYNC, &(int){1})); }
static void type_line(File *file) { put_byte(file->other, '\n'); }

TEST(a_terminal_with_o_async) { check_owners_are_signalled(set_async_flag, type_line); }
TEST(a_terminal_with_fioasync) { check_owners_are_signalled(set_async_by_ioctl, type_line); }
