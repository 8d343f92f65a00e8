// A small threaded program that reaches each part of the runtime, and copes with Linux's own errors.
#pragma once

// Exit statuses. Anything else, a signal or a hang is a failure.
constexpr int FINISHED = 0;
constexpr int FINISHED_SHORT = 10;  // some call reported a shortage, and the program went on
constexpr int NOT_ON_FIBERS = 11;

void prepare_workload();

// Returns whether a call reported a shortage. Dies on any other error, or on a wrong result.
bool run_workload();
