// A terminal stops a background process, whichever thread touches it, unless that thread blocks the signal.
#include "handlers.h"
#include <sys/ioctl.h>
#include <termios.h>

static int terminal, stop_signal;
static bool is_blocking_it;

static void *touch_terminal(void *unused) {
    struct termios modes;
    char byte;
    MUST(tcgetattr(terminal, &modes));
    if (is_blocking_it) block(stop_signal);
    if (stop_signal == SIGTTIN) CHECK_ERRNO(read(terminal, &byte, 1), EIO);
    else MUST(tcsetattr(terminal, TCSANOW, &modes));
    return expect_fiber(unused);
}

static void run_in_background(void) {
    MUST(setpgid(0, 0));
    join(spawn(touch_terminal, NULL));
}

static void lead_session(void) {
    int controller = MUST(posix_openpt(O_RDWR | O_NOCTTY));
    MUST(unlockpt(controller));
    MUST(setsid());
    terminal = MUST(open(ptsname(controller), O_RDWR));
    signal(stop_signal, SIG_DFL);
    int status;
    pid_t job = fork_child(run_in_background);
    CHECK_EQ(waitpid(job, &status, WUNTRACED), job);
    if (is_blocking_it) {
        CHECK_EQ(status, 0);
    } else {
        MUST(kill(job, SIGKILL));
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == stop_signal);
    }
    signal(SIGHUP, SIG_IGN);
}

static void check_job(int number, bool blocks) {
    stop_signal = number, is_blocking_it = blocks;
    CHECK_EQ(wait_for(fork_child(lead_session)), 0);
}

TEST_ON_MAIN(reading_stops_the_job) { check_job(SIGTTIN, false); }
TEST_ON_MAIN(changing_modes_stops_the_job) { check_job(SIGTTOU, false); }
TEST_ON_MAIN(reading_with_the_signal_blocked_fails) { check_job(SIGTTIN, true); }
TEST_ON_MAIN(changing_modes_with_the_signal_blocked_works) { check_job(SIGTTOU, true); }
