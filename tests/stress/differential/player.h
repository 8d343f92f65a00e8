// The player reads scripts from stdin and writes a trace of each to stdout.
#pragma once

#include <string>

inline const std::string END_OF_SCRIPT = "end\n";  // in both the input and the trace
inline const std::string ON_FIBERS = "on fibers\n",
                         ON_KERNEL_THREADS = "on kernel threads\n";  // the last line

inline const std::string HAS_BATCHED = "has batched and corked\n";  // after it, if so

int play_scripts();
