// Stands in for a sanitizer's runtime, by exporting its entry point.
void __asan_init(void) {}
