// Throws through a function that a tracer times, and loses two objects.
#include <cstdio>
#include <stdexcept>

#include "spin.h"

struct alignas(128) Wide { char bytes[256]; };
static void *volatile kept;
static int cleaned;

struct Guard {
    ~Guard() { cleaned++; }
};

FRAME int parse(int number) {
    Guard guard;
    if (number % 4 == 0) throw std::runtime_error("bad");
    return number;
}

FRAME static void by_new() { kept = new char[77]; }
FRAME static void by_aligned_new() { kept = new Wide; }

int main() {
    int sum = 0, caught = 0;
    for (int number = 0; number < 100; number++) {
        try {
            sum += parse(number);
        } catch (const std::exception &) {
            caught++;
        }
    }
    by_new();
    by_aligned_new();
    std::printf("%d %d %d\n", sum, caught, cleaned);
}
