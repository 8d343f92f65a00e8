// What the server holds, sampled over time, and whether it has grown.
#pragma once

#include <algorithm>
#include <filesystem>

#include "../common/process.h"

inline long descriptor_count(pid_t pid) {
    return std::distance(std::filesystem::directory_iterator(proc_path(pid, "fd")), {});
}

class Footprint {
public:
    struct Gauge {
        const char *name;
        long (*measure)(pid_t);
        long slack;  // growth below this and a tenth is taken for noise
        std::vector<long> samples = {};
        long peak() const { return *std::max_element(samples.begin(), samples.end()); }
    };

    Gauge gauges[5] = {
        {"kernel threads", [](pid_t pid) { return status_field(pid, "Threads"); }, 8},
        {"KB resident", [](pid_t pid) { return status_field(pid, "VmRSS"); }, 2048},
        {"KB mapped", [](pid_t pid) { return status_field(pid, "VmSize"); }, 256 << 10},
        {"descriptors", descriptor_count, 16},
        {"mappings", mapping_count, 64},
    };

    long peak_kernel_threads() const { return gauges[0].peak(); }

    void sample(pid_t pid) {
        for (Gauge &gauge : gauges) gauge.samples.push_back(gauge.measure(pid));
    }

    // The first quarter is warm-up. Under a steady load, only a leak lifts the lowest value of the
    // last quarter above the highest of the second.
    void require_no_growth() const {
        for (const Gauge &gauge : gauges) {
            auto begin = gauge.samples.begin(), end = gauge.samples.end();
            long quarter = gauge.samples.size() / 4;
            if (quarter == 0) die("too few samples to judge growth; the machine is overloaded");
            long early = *std::max_element(begin + quarter, begin + 2 * quarter);
            long late = *std::min_element(end - quarter, end);
            if (late > early + early / 10 + gauge.slack)
                die("growth from %ld to %ld %s", early, late, gauge.name);
        }
    }

private:
    static long mapping_count(pid_t pid) {
        std::string maps = read_file(proc_path(pid, "maps"));
        return std::count(maps.begin(), maps.end(), '\n');
    }
};
