// unshare and setns move one thread, and those it starts.
#include "inheritance.h"
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

static void apply_own_directory(void) {
    require(unshare(CLONE_FS) == 0, "unshare");
    MUST(chdir("/proc"));
}

static bool has_own_directory(void) { return access("self/task", F_OK) == 0; }
TEST_INHERITANCE(own_directory)

enum { PRIVATE_DESCRIPTOR = 200 };

static void apply_own_descriptors(void) {
    needs_kernel_threads = kernel_thread_count() > 1;
    require(unshare(CLONE_FILES) == 0, "unshare");
    MUST(dup2(STDERR_FILENO, PRIVATE_DESCRIPTOR));
}

static bool has_own_descriptors(void) { return fcntl(PRIVATE_DESCRIPTOR, F_GETFD) >= 0; }
TEST_INHERITANCE(own_descriptors)

TEST_ON_EACH_THREAD(threads_with_their_own_descriptors_can_wait_on_them) {
    apply_own_descriptors();
    Pair pair = pipe_pair();
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
}

static const char host_name[] = "eastio-test";

static void apply_own_host_name(void) {
    require(unshare(CLONE_NEWUTS) == 0, "root");
    MUST(sethostname(host_name, strlen(host_name)));
}

static bool has_own_host_name(void) {
    struct utsname names;
    MUST(uname(&names));
    return strcmp(names.nodename, host_name) == 0;
}
TEST_INHERITANCE(own_host_name)

static void *open_new_namespace(void *unused) {
    (void)unused;
    apply_own_host_name();
    return AS_POINTER(MUST(open("/proc/thread-self/ns/uts", O_RDONLY)));
}

static void apply_setns(void) { MUST(setns(join(spawn(open_new_namespace, NULL)), CLONE_NEWUTS)); }
static bool has_setns(void) { return has_own_host_name(); }
TEST_INHERITANCE(setns)

static void apply_own_network(void) { require(unshare(CLONE_NEWNET) == 0, "root"); }

// Loopback is down in a new network namespace.
static bool has_own_network(void) {
    int fd = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
    struct ifreq loopback = {.ifr_name = "lo"};
    MUST(ioctl(fd, SIOCGIFFLAGS, &loopback));
    close(fd);
    return !(loopback.ifr_flags & IFF_UP);
}
TEST_INHERITANCE(own_network)

static void enter_user_namespace(void) { _exit(unshare(CLONE_NEWUSER) == 0 ? 0 : errno); }

// The kernel refuses this to a process with more than one thread.
TEST_ON_EACH_THREAD(a_forked_child_is_single_threaded_enough_for_a_user_namespace) {
    int error = wait_for(fork_child(enter_user_namespace));
    require(error != EPERM && error != ENOSPC, "user namespaces");
    CHECK_EQ(error, 0);
}
