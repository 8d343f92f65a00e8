// Affinity, priority and the other scheduling settings.
#include "inheritance.h"
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static cpu_set_t own_cpus(void) {
    cpu_set_t cpus;
    MUST(sched_getaffinity(0, sizeof cpus, &cpus));
    return cpus;
}

static cpu_set_t one_cpu(void) {
    cpu_set_t cpus = own_cpus();
    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++) CPU_CLR(cpu, &cpus);
    return cpus;
}

static void pin(pthread_t thread) {
    cpu_set_t cpus = one_cpu();
    CHECK_EQ(pthread_setaffinity_np(thread, sizeof cpus, &cpus), 0);
}

static void apply_affinity(void) { pin(pthread_self()); }

static bool has_affinity(void) {
    cpu_set_t cpus = own_cpus();
    CHECK(CPU_ISSET(sched_getcpu(), &cpus));
    return CPU_COUNT(&cpus) == 1;
}
TEST_INHERITANCE(affinity)

static int base_priority;
__attribute__((constructor)) static void note_base_priority(void) { base_priority = getpriority(PRIO_PROCESS, 0); }

static void lower_priority(pid_t id) {
    require(base_priority < 19, "room to lower the priority");
    MUST(setpriority(PRIO_PROCESS, id, base_priority + 1));
}

static void apply_priority(void) { lower_priority(0); }
static bool has_priority(void) { return getpriority(PRIO_PROCESS, 0) == base_priority + 1; }
TEST_INHERITANCE(priority)

static void apply_policy(void) { MUST(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0})); }
static bool has_policy(void) { return sched_getscheduler(0) == SCHED_BATCH; }
TEST_INHERITANCE(policy)

enum { OF_A_THREAD = 1, LOWEST_BEST_EFFORT = 2 << 13 | 7 };
static void apply_io_priority(void) { MUST(syscall(SYS_ioprio_set, OF_A_THREAD, 0, LOWEST_BEST_EFFORT)); }
static bool has_io_priority(void) { return syscall(SYS_ioprio_get, OF_A_THREAD, 0) == LOWEST_BEST_EFFORT; }
TEST_INHERITANCE(io_priority)

static void apply_timer_slack(void) { MUST(prctl(PR_SET_TIMERSLACK, 4242L)); }
static bool has_timer_slack(void) { return prctl(PR_GET_TIMERSLACK) == 4242; }
TEST_INHERITANCE(timer_slack)

static void apply_personality(void) { require(personality(UNAME26) >= 0, "personality"); }
static bool has_personality(void) { return personality(0xffffffff) == UNAME26; }
TEST_INHERITANCE(personality)

static atomic_int target_id;

static void *await_settings(void *fd) {
    target_id = thread_id();
    receive_byte(fd);
    return AS_POINTER(has_affinity() && has_priority());
}

TEST_ON_EACH_THREAD(one_thread_can_place_another) {
    require(!has_affinity(), "two CPUs");
    Pair pair = pipe_pair();
    pthread_t target = spawn(await_settings, AS_POINTER(pair.in));
    wait_until_blocked();
    pin(target);
    lower_priority(target_id);
    CHECK_EQ(getpriority(PRIO_PROCESS, target_id), base_priority + 1);
    CHECK(!has_affinity() && !has_priority());
    setting_holds = has_affinity;
    dismiss(gather(20, expect_no_setting));
    put_byte(pair.out, 'x');
    CHECK(join(target));
}

static void *pin_creator(void *creator) { return pin((pthread_t)creator), NULL; }

TEST_ON_EACH_THREAD(a_thread_placed_by_another_passes_it_on) {
    require(!has_affinity(), "two CPUs");
    setting_holds = has_affinity;
    join(spawn(pin_creator, (void *)pthread_self()));
    check_inherited(20);
}

static void *report_affinity(__attribute__((unused)) void *unused) { return AS_POINTER(has_affinity()); }

TEST_ON_EACH_THREAD(an_attribute_places_a_thread_from_its_start) {
    require(!has_affinity(), "two CPUs");
    cpu_set_t cpus = one_cpu();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, &attributes, report_affinity, NULL), 0);
    CHECK(join(thread) && !has_affinity());
}
