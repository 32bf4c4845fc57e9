// fiber MS: spins on a fiber of Boost's.
#include "spin.h"

#include <boost/context/fiber.hpp>

extern "C" FRAME void spin() {
    while (!time_is_up) {}
}

int main(int, char **argv) {
    start_cpu_timer(atol(argv[1]));
    boost::context::fiber fiber{[](boost::context::fiber &&resumer) {
        spin();
        return std::move(resumer);
    }};
    std::move(fiber).resume();
}
