// Runs the workload under each fault in turn. It must finish, with at most Linux's own errors.
#include <fnmatch.h>

#include "../common/process.h"
#include "confinements.h"
#include "injections.h"
#include "workload.h"

namespace {

constexpr int FAILURES_PER_SWEEP = 3;  // more would say the same, and a hang takes long

// `option` is "prove", the name of a confinement, or empty.
int workload_main(const std::string &option) {
    Confinement chosen = {"", BEFORE_EXEC, false, nullptr};
    for (const Confinement &confinement : confinements())
        if (confinement.name == option) chosen = confinement;
    prepare_workload();
    if (chosen.stage == AFTER_THREADS) run_workload();
    if (chosen.stage != BEFORE_EXEC) chosen.apply();
    bool was_short = run_workload();
    if (option == "prove" && !threads_are_fibers()) return NOT_ON_FIBERS;
    return was_short ? FINISHED_SHORT : FINISHED;
}

struct Suite {
    std::string library;
    const char *only;
    long passed = 0, failed = 0, with_errors = 0, native = 0;

    bool wants(const std::string &name) const { return fnmatch(only, name.c_str(), FNM_CASEFOLD) == 0; }

    bool check(
        const std::string &name, const std::string &option, bool may_run_short,
        const Injection &injection = {}, const std::function<void()> &prepare = [] {}) {
        Run run = launch({"--workload", option}, library, injection, prepare);
        int code = WIFEXITED(run.status) ? WEXITSTATUS(run.status) : -1;
        if (code == FINISHED || (code == FINISHED_SHORT && may_run_short)) {
            with_errors += code == FINISHED_SHORT;
            native += run.output.find("eastio: running on kernel threads") != run.output.npos;
            return passed++, true;
        }
        std::string why = run.hung                 ? "it hangs"
                          : code == FINISHED_SHORT ? "a call failed, though nothing was short"
                          : code == NOT_ON_FIBERS  ? "its threads are not fibers"
                                                   : describe_exit(run.status);
        printf("FAIL %s: %s\n%s", name.c_str(), why.c_str(), run.output.c_str());
        return failed++, false;
    }

    // Fails the first such call, then the second, until a run no longer makes that many.
    void sweep(const Shortage &shortage, bool lasting) {
        std::string name = shortage.name + std::string(lasting ? " keeps failing" : " fails once");
        if (!wants(name)) return;
        long turn = 0, seen, failed_before = failed;
        do {
            turn++, seen = 0;
            // With no library to blame, glibc's calls stand in, to check the launcher and the workload.
            auto injection = fail_calls(shortage, library.empty() ? "/libc.so" : library, turn,
                                        lasting ? LONG_MAX : turn, seen);
            check(name + " at call " + std::to_string(turn), "", true, injection);
        } while (seen >= turn && failed - failed_before < FAILURES_PER_SWEEP);
        printf("%s: tried at %ld calls\n", name.c_str(), turn - (seen < turn));
        if (turn == 1 && shortage.essential && !library.empty())
            printf("FAIL %s: the library never made the call\n", name.c_str()), failed++;
    }
};

}  // namespace

int main(int argc, char **argv) {
    if (argc == 3 && !strcmp(argv[1], "--workload")) return workload_main(argv[2]);
    if (argc != 3) die("usage: faults LIBRARY|native NAME_GLOB");
    if (geteuid()) die("this needs root, for chroot and for a user of its own under RLIMIT_NPROC");
    Suite suite{parse_library(argv[1]), argv[2]};
    const char *proof = suite.library.empty() ? "" : "prove";

    if (!suite.check("no fault", proof, false)) die("the workload fails without any fault");
    for (auto &[feature, injection] : old_kernels())
        if (std::string name = "kernel without " + feature; suite.wants(name))
            suite.check(name, proof, false, injection);
    for (const Confinement &each : confinements())
        if (suite.wants(each.name))
            suite.check(each.name, each.name, each.causes_shortages, {}, [&] {
                if (each.stage == BEFORE_EXEC) each.apply();
            });
    for (const Shortage &shortage : SHORTAGES)
        for (bool lasting : {false, true}) suite.sweep(shortage, lasting);

    if (suite.passed + suite.failed == 1) die("no fault's name matches '%s'", suite.only);
    printf("of the runs that passed, %ld got an error from Linux and %ld stayed native\n", suite.with_errors,
           suite.native);
    printf("%ld passed, %ld failed\n", suite.passed, suite.failed);
    return suite.failed != 0;
}
