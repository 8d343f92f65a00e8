// The same sites in a library, and calls that it makes while it is being loaded.
#include "shapes.h"
#include <sys/syscall.h>

long id_at_load;

__attribute__((constructor)) static void note_id(void) {
    __asm__ volatile("syscall" : "=a"(id_at_load) : "a"(SYS_gettid) : "rcx", "r11");
}
