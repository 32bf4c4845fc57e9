/* strain paths: spins until it is killed, under a new chain of 100 calls each time.
   strain maps: maps and unmaps a page of code until it is killed.
   strain brief: makes two rounds of threads that nap under a deep stack and end. Each round follows
   "ready N" and a line on stdin. Then it prints how many microseconds they lived in all. */
#include <pthread.h>
#include <sys/mman.h>

#include "spin.h"

/* A round's samples take 16 MiB. */
enum { THREADS_A_ROUND = 2400, DEPTH = 900 };

typedef void Step(int depth, unsigned long seed);
static Step *const STEPS[4];

#define STEP(name)                                                                                 \
    FRAME static void name(int depth, unsigned long seed) {                                        \
        seed = seed * 6364136223846793005 + 1;                                                     \
        if (depth)                                                                                 \
            STEPS[seed >> 62](depth - 1, seed);                                                    \
        else                                                                                       \
            for (volatile int turn = 0; turn < 20000; turn++) {}                                   \
    }
STEP(north) STEP(east) STEP(south) STEP(west)
static Step *const STEPS[4] = {north, east, south, west};

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FRAME static void *nap(void *depth) {
    if (depth) return nap((char *)depth - 1);
    usleep(50);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    for (unsigned long seed = 0; argv[1][0] == 'p'; seed++) north(100, seed);
    while (argv[1][0] == 'm') munmap(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);

    setlinebuf(stdout);
    long lived = 0;
    for (int turn = 0; turn < 2 * THREADS_A_ROUND; turn++) {
        if (turn % THREADS_A_ROUND == 0) {
            printf("ready %d\n", turn / THREADS_A_ROUND);
            getchar();
        }
        pthread_t thread;
        lived -= microseconds();
        CHECK(pthread_create(&thread, NULL, nap, (void *)DEPTH) == 0 && pthread_join(thread, NULL) == 0);
        lived += microseconds();
    }
    printf("lived %ld\n", lived);
    getchar();
}
