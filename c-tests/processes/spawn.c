// vfork and what is built on it: the child borrows the caller's memory, and must not harm it.
#include "../signals/handlers.h"
#include <spawn.h>

HELPER(expect_only_sigusr1_blocked) {
    for (int number = 1; number <= SIGRTMAX; number++) CHECK_EQ(is_blocked(number), number == SIGUSR1);
}

static pid_t run_by_vfork(char **command) {
    pid_t child = vfork();
    if (child == 0) _exit(execv(command[0], command));
    return MUST(child);
}

static pid_t run_by_spawn(char **command) {
    pid_t child;
    CHECK_EQ(posix_spawn(&child, command[0], NULL, NULL, command, environ), 0);
    return child;
}

static void check_child_gets_mask(pid_t (*run)(char **)) {
    block(SIGUSR1);
    CHECK_EQ(wait_for(run(self_command("expect_only_sigusr1_blocked"))), 0);
    case_expect_only_sigusr1_blocked();
}

TEST_ON_EACH_THREAD(vfork_passes_on_the_mask) { check_child_gets_mask(run_by_vfork); }
TEST_ON_EACH_THREAD(posix_spawn_passes_on_the_mask) { check_child_gets_mask(run_by_spawn); }

static volatile pid_t childs_id;

static pid_t meddle_by_vfork(Pair pair) {
    pid_t child = vfork();
    if (child != 0) return MUST(child);
    childs_id = thread_id();
    signal(SIGUSR1, SIG_DFL);
    block(SIGUSR2);
    set_nonblocking(pair.out, false);
    dup2(pair.out, pair.in);
    close(pair.out);
    usleep(1000);
    _exit(3);
}

TEST_ON_EACH_THREAD(a_vfork_child_changes_nothing_for_the_parent) {
    handle(SIGUSR1, 0, record);
    Pair pair = pipe_pair();
    pthread_t reader = spawn(receive_byte, AS_POINTER(pair.in));
    wait_until_blocked();
    pid_t child = meddle_by_vfork(pair);
    CHECK_EQ(childs_id, child);
    CHECK_EQ(wait_for(child), 3);
    MUST(raise(SIGUSR1));
    CHECK(caught_here == 1 && !is_blocked(SIGUSR2));
    put_byte(pair.out, 'x');
    CHECK_EQ(join(reader), 'x');
}

static void *feed(void *fd) {
    while (!childs_id) usleep(100);
    put_byte(AS_INT(fd), 4);
    return NULL;
}

static pid_t read_by_vfork(int fd) {
    pid_t child = vfork();
    if (child == 0) childs_id = thread_id(), _exit(get_byte(fd));
    return MUST(child);
}

TEST_ON_EACH_THREAD(other_threads_run_while_a_vfork_child_blocks) {
    Pair pair = pipe_pair();
    spawn(feed, AS_POINTER(pair.out));
    CHECK_EQ(wait_for(read_by_vfork(pair.in)), 4);
}

TEST_ON_EACH_THREAD(posix_spawn_reports_a_missing_program) {
    char *command[] = {"/no/such/program", NULL};
    CHECK_EQ(posix_spawn(&(pid_t){0}, command[0], NULL, NULL, command, environ), ENOENT);
    CHECK(!is_blocked(SIGUSR1));
    check_runtime_works();
}

static void *use_shell(void *index) {
    char command[32];
    snprintf(command, sizeof command, "echo %d", AS_INT(index));
    FILE *output = popen(command, "r");
    int echoed;
    CHECK(output && fscanf(output, "%d", &echoed) == 1 && echoed == AS_INT(index));
    CHECK_EQ(pclose(output), 0);
    snprintf(command, sizeof command, "exit %d", AS_INT(index));
    CHECK_EQ(system(command), W_EXITCODE(AS_INT(index), 0));
    return NULL;
}

TEST_ON_EACH_THREAD(system_and_popen_work_from_many_threads) {
    pthread_t *threads = spawn_all(8, use_shell);
    use_shell(AS_POINTER(99));
    join_all(threads, 8);
}

static int cloned(void *result) { return thread_id() == getpid() ? AS_INT(result) : 1; }

TEST_ON_EACH_THREAD(the_programs_own_clone_makes_a_process) {
    static char stack[65536];
    int flags[] = {0, CLONE_VM | CLONE_VFORK};
    for (int i = 0; i < COUNT(flags); i++)
        CHECK_EQ(wait_for(MUST(clone(cloned, stack + sizeof stack, flags[i] | SIGCHLD, AS_POINTER(6)))), 6);
}
