// Plays seeded scripts natively and preloaded; shrinks and prints the first one whose traces differ.
#include "../common/process.h"
#include "compare.h"
#include "player.h"

namespace {

constexpr long BATCH = 500;  // scripts for each pair of processes
constexpr int REPEATS = 30;  // a fault that needs a race does not show every time

std::optional<Difference> replay(Comparison &comparison, const Script &script) {
    return comparison.run(std::vector(REPEATS, script));
}

// Leaves out ever shorter runs of steps for as long as the traces still differ.
void shrink(Comparison comparison, Script &script, Difference &difference) {
    comparison.stall_limit = 500ms;
    comparison.checks_ending = false;
    for (size_t length = (script.size() + 1) / 2; length;) {
        size_t before = script.size();
        for (size_t end = before; end >= length; end -= length) {
            Script shorter = script;
            shorter.erase(shorter.begin() + (end - length), shorter.begin() + end);
            if (auto found = replay(comparison, shorter)) script = shorter, difference = *found;
        }
        if (length > 1 || script.size() == before) length /= 2;
    }
}

// The traces go in comments, so that the whole report is a script.
void report(const std::string &title, const Script &script, const Difference &difference) {
    printf("# %s\n%s", title.c_str(), format(script).c_str());
    std::istringstream native(difference.native), preloaded(difference.preloaded);
    std::string want, got;
    while (want == got && getline(native, want) && getline(preloaded, got)) printf("#   %s\n", want.c_str());
    printf("# but preloaded, the last line was:\n#   %s\n", got.c_str());
}

bool kept_script_passes(Comparison &comparison, const std::string &path) {
    Script script = parse_script(read_file(path));
    auto difference = replay(comparison, script);
    if (difference) report(path + " differs", script, *difference);
    return !difference;
}

void explain(Comparison &comparison, long batch_seed, Difference difference) {
    long seed = batch_seed + difference.index;
    Script script = generate(seed);
    fprintf(stderr, "seed %ld differs; shrinking it\n", seed);
    size_t length = script.size();
    shrink(comparison, script, difference);
    std::string title = "Seed " + std::to_string(seed);
    if (script.size() < length)
        title += ", shrunk. Save this in tests/stress/differential/kept/ to have it replayed.";
    else
        title += " did not shrink: it needs a rare race, or the scripts from seed " +
                 std::to_string(batch_seed) + " on.";
    report(title, script, difference);
}

}  // namespace

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--play")) return play_scripts();
    if (argc < 4) die("usage: differential LIBRARY|native SEED SCRIPTS [KEPT_SCRIPT...]");
    Comparison comparison{parse_library(argv[1]), 10s};
    long first = parse_number("SEED", argv[2], 0, LONG_MAX / 2);
    long count = parse_number("SCRIPTS", argv[3], 0, INT_MAX);

    long passed = 0, failed = 0;
    for (int i = 4; i < argc; i++) (kept_script_passes(comparison, argv[i]) ? passed : failed)++;
    for (long done = 0; done < count; done += BATCH) {
        std::vector<Script> scripts;
        for (long i = done; i < std::min(count, done + BATCH); i++) scripts.push_back(generate(first + i));
        auto difference = comparison.run(scripts);
        passed += difference ? difference->index : scripts.size();
        if (difference) {
            explain(comparison, first + done, *difference);
            failed++;
            break;
        }
        if ((done + BATCH) % 10000 == 0) fprintf(stderr, "%ld scripts agree\n", done + BATCH);
    }
    if (!failed && count >= BATCH && !comparison.library.empty() && !comparison.has_batched)
        die("no script made the library batch and cork");
    printf("%ld steps played, %ld of them left waiting; %ld skipped\n", comparison.steps - comparison.skipped,
           comparison.waits, comparison.skipped);
    printf("%ld passed, %ld failed\n", passed, failed);
    return failed != 0;
}
