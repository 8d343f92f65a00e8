// Thread-local storage that the loader allocates on first use.
static __thread int counter = 7;

int *counter_address(void) { return &counter; }
