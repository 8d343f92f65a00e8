// A thread that does some work, and then stays blocked while others look at it.
#pragma once
#include "callers.h"
#include "proc_files.h"

typedef struct {
    pthread_t thread;
    pid_t id;
    void (*_Atomic work)(void);
    sem_t given, done;
} Subject;

static inline void *serve_as_subject(void *argument) {
    Subject *subject = argument;
    subject->id = thread_id();
    for (expect_fiber(NULL); take(&subject->given), subject->work; sem_post(&subject->done)) subject->work();
    return NULL;
}

static inline void set_to_work(Subject *subject, void (*work)(void)) {
    subject->work = work;
    sem_post(&subject->given);
}

static inline void have_do(Subject *subject, void (*work)(void)) {
    set_to_work(subject, work);
    take(&subject->done);
}

static inline void do_nothing(void) {}

static inline Subject *start_subject(void (*work)(void)) {
    Subject *subject = calloc(1, sizeof *subject);
    sem_init(&subject->given, 0, 0);
    sem_init(&subject->done, 0, 0);
    subject->thread = spawn(serve_as_subject, subject);
    have_do(subject, work);
    return subject;
}

static inline char *subject_file(const Subject *subject, const char *name) {
    return text_of("/proc/self/task/%d/%s", subject->id, name);
}

// A thread is joined a moment before /proc forgets it.
static inline void end_subject(Subject *subject) {
    set_to_work(subject, NULL);
    join(subject->thread);
    AWAIT(!subject_file(subject, "stat"));
}

// One kernel thread for each of these would be too many.
enum { MANY = 200 };

static inline Subject **start_many(void (*work)(void)) {
    Subject **subjects = calloc(MANY, sizeof *subjects);
    for (int i = 0; i < MANY; i++) subjects[i] = start_subject(work);
    return subjects;
}

// Has each run once more, as one that had been asked to bind would need to.
static inline void check_still_fibers(Subject **subjects) {
    for (int i = 0; i < MANY; i++) have_do(subjects[i], do_nothing);
    check_few_kernel_threads();
}
