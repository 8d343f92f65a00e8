#include "script.h"

#include <algorithm>
#include <functional>
#include <map>
#include <sstream>

#include "../common/support.h"
#include "../signals/trial.h"

namespace {

struct Argument {
    int Step::*field;
    int least, most;
};

const std::map<char, Argument> ARGUMENTS = {
    {'t', {&Step::thread, 0, THREADS - 1}},
    {'u', {&Step::other_thread, 0, THREADS - 1}},
    {'s', {&Step::slot, 0, SLOTS - 1}},
    {'z', {&Step::other_slot, 0, SLOTS - 1}},
    {'n', {&Step::size, 1, MAX_SIZE}},
    {'m', {&Step::mutex, 0, MUTEXES - 1}},
    {'f', {&Step::flag, 0, 1}},
    {'r', {&Step::role, 0, ROAMING - 1}},
    {'k', {&Step::source, 0, SOURCES - 1}},
};

const Operations *const FAMILIES[] = {&DESCRIPTOR_OPERATIONS, &IO_OPERATIONS, &POLL_OPERATIONS,
                                      &LOCK_OPERATIONS, &SIGNAL_OPERATIONS, &TRIAL_OPERATIONS,
                                      &CROWD_OPERATIONS};

// Each operation as many times as its weight.
std::vector<const Operation *> weighted(const std::function<bool(const Operation &)> &wanted) {
    std::vector<const Operation *> choices;
    for (const Operations *family : FAMILIES)
        for (const Operation &operation : *family)
            if (wanted(operation)) choices.insert(choices.end(), operation.weight, &operation);
    return choices;
}

Step random_step(Random &random, const std::vector<const Operation *> &choices) {
    Step step{choices[random.below(choices.size())]};
    for (auto &[letter, argument] : ARGUMENTS)
        step.*argument.field = argument.least + random.below(argument.most - argument.least + 1);
    return step;
}

}  // namespace

Script generate(unsigned long seed) {
    Random random(seed);
    auto opens = weighted([](const Operation &each) { return !strncmp(each.name, "open-", 5); });
    // Leaving out a third of the operations lets the rest meet each other more often.
    auto choices =
        weighted([&](const Operation &each) { return !strcmp(each.name, "write") || !random.one_in(3); });
    Script script;
    for (int slot = 0; slot < SLOTS; slot += 2) {
        script.push_back(random_step(random, opens));
        script.back().slot = slot;
    }
    for (int left = 10 + random.below(50); left; left--) {
        Step step = random_step(random, choices);
        if (!random.one_in(4)) step.slot = script.back().slot ^ random.below(2);  // stay on one link
        if (!random.one_in(4)) step.mutex = script.back().mutex;
        script.push_back(step);
    }
    return script;
}

Step parse_step(const std::string &line) {
    std::istringstream words(line);
    std::string word;
    words >> word;
    Step step;
    for (const Operations *family : FAMILIES)
        for (const Operation &operation : *family)
            if (!strcasecmp(operation.name, word.c_str())) step.operation = &operation;
    if (!step.operation) die("unknown operation in the step '%s'", line.c_str());
    for (const char *letter = step.operation->arguments; *letter; letter++) {
        if (!(words >> word) || tolower(word[0]) != *letter)
            die("the step '%s' lacks its '%c' argument", line.c_str(), *letter);
        const Argument &argument = ARGUMENTS.at(*letter);
        std::string what = "'" + word.substr(0, 1) + "' in '" + line + "'";
        step.*argument.field = parse_number(what.c_str(), &word[1], argument.least, argument.most);
    }
    if (words >> word) die("the step '%s' has too many arguments", line.c_str());
    return step;
}

Script parse_script(const std::string &text) {
    Script script;
    std::istringstream lines(text);
    for (std::string line; getline(lines, line);) {
        line = line.substr(0, line.find('#'));
        if (!std::all_of(line.begin(), line.end(), isspace)) script.push_back(parse_step(line));
    }
    return script;
}

std::string format(const Step &step) {
    std::string line = step.operation->name;
    for (const char *letter = step.operation->arguments; *letter; letter++)
        line += std::string{' ', *letter} + std::to_string(step.*ARGUMENTS.at(*letter).field);
    return line;
}

std::string format(const Script &script) {
    std::string text;
    for (const Step &step : script) text += format(step) + "\n";
    return text;
}
