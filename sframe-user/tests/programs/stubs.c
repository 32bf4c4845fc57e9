/* stubs MS: calls two tiny functions of libc's through the PLT. Build with -fno-builtin. */
#include <sys/mman.h>

#include "spin.h"

#define PAGE 4096

/* The stubs follow it. */
void _init(void);

/* `volatile` keeps the calls inside the loop. The alignment keeps it off the stubs' page. */
FRAME __attribute__((aligned(PAGE))) static void call_library(volatile long ms) {
    /* With its address in the GOT already, x86_64's linker gives llabs a stub in .plt.got. */
    __asm__ volatile("" : : "r"(llabs));
    unsigned calls = 0;
    SPIN(ms) {
        volatile long sum = labs(ms) + llabs(ms);
        (void)sum;
        /* Some processors never take a timer's interrupt at a lone jump, but all fault there. */
        if (++calls % 8192 == 0) {
            madvise((void *)((long)_init & -PAGE), PAGE, MADV_DONTNEED);
        }
    }
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    call_library(atol(argv[1]));
    return 0;
}
