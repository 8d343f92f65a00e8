// What another process sets on the main thread, as `taskset -p` and `renice` do, holds for its later threads only.
#include "inheritance.h"
#include <sys/resource.h>

static Pair done;
static void (*change)(pid_t process);

static void change_parent(void) { change(getppid()), put_byte(done.out, 'x'); }

// The main thread would stay on its own kernel thread if the child were its own.
static void *run_child(void *unused) {
    CHECK_EQ(wait_for(fork_child(change_parent)), 0);
    return unused;
}

static void check_set_from_outside(void (*apply)(pid_t), bool (*holds)(void)) {
    change = apply, setting_holds = holds, done = pipe_pair();
    Crowd *earlier = gather(20, expect_no_setting);
    pthread_t parent = spawn(run_child, NULL);
    get_byte(done.in);
    check_inherited(100);
    join(parent);
    dismiss(earlier);
}

static cpu_set_t allowed_cpus(void) {
    cpu_set_t cpus;
    MUST(sched_getaffinity(0, sizeof cpus, &cpus));
    return cpus;
}

static bool has_one_cpu(void) {
    cpu_set_t cpus = allowed_cpus();
    return CPU_COUNT(&cpus) == 1;
}

static void allow_one_cpu(pid_t process) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    MUST(sched_setaffinity(process, sizeof one, &one));
}

TEST_ON_EACH_MAIN(affinity) {
    require(!has_one_cpu(), "two CPUs");
    check_set_from_outside(allow_one_cpu, has_one_cpu);
}

static int new_nice;
static bool is_nicer(void) { return getpriority(PRIO_PROCESS, 0) == new_nice; }
static void make_nicer(pid_t process) { MUST(setpriority(PRIO_PROCESS, process, new_nice)); }

TEST_ON_EACH_MAIN(nice) {
    new_nice = getpriority(PRIO_PROCESS, 0) + 1;
    require(new_nice < PRIO_MAX, "a priority that can be lowered");
    check_set_from_outside(make_nicer, is_nicer);
}
