"""glibc's own thread tests, run with the library preloaded."""
