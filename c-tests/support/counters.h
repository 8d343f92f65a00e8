// The workers' counters, found as `eastio stats` finds them. Reading one makes no system call.
#pragma once
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char magic[8], version[24];
    size_t count;
    struct { char name[24]; uintptr_t value; } entries[256];
} RuntimeLayout;

static inline int find_runtime_layout(struct dl_phdr_info *object, size_t size, void *found) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_NOTE) continue;
        const char *notes = (const char *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        const char *name = (const char *)memmem(notes, object->dlpi_phdr[i].p_memsz, "eastio\0", 8);
        intptr_t distance;
        if (!name) continue;
        memcpy(&distance, name + 8, sizeof distance);
        *(const char **)found = name + 8 + distance;
        return 1;
    }
    return 0;
}

static inline uintptr_t runtime_entry(const RuntimeLayout *layout, const char *name) {
    for (size_t i = 0; i < layout->count; i++)
        if (!strcmp(layout->entries[i].name, name)) return layout->entries[i].value;
    abort();
}

// The sum over all workers of a counter such as "worker_batches". It is 0 without the library.
static inline long runtime_counter(const char *name) {
    const RuntimeLayout *layout = NULL;
    if (!dl_iterate_phdr(find_runtime_layout, &layout)) return 0;
    long total = 0;
    for (char *scheduler = *(char **)runtime_entry(layout, "newest_scheduler"); scheduler;
         scheduler = *(char **)(scheduler + runtime_entry(layout, "scheduler_older"))) {
        const uintptr_t *workers = (uintptr_t *)(scheduler + runtime_entry(layout, "scheduler_workers"));
        for (uintptr_t index = 0; index < workers[1]; index++)
            total += *(volatile long *)(workers[0] + index * runtime_entry(layout, "worker_size") + runtime_entry(layout, name));
    }
    return total;
}
