/* leaky two: two leaks among tidy allocation.   leaky forms: one leak by each function.
   leaky hoard N: N blocks. It prints "held", and waits for a line.
   leaky ages: one block, and another three seconds later. */
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

static void *volatile kept;

FRAME static void tidy(int turn) {
    void *volatile block = malloc(16 + turn % 300), *volatile zeroed = calloc(3, 40);
    block = realloc(block, turn % 100 ? 400 : 300000);
    free(zeroed);
    free(block);
}

FRAME static void lose_name(void) { kept = malloc(24); }
FRAME static void lose_table(void) { kept = realloc(kept = calloc(10, 10), 1000); }

static void *stay_tidy(void *unused) {
    for (int turn = 0; turn < 300; turn++) tidy(turn);
    return unused;
}

static void two(void) {
    for (int turn = 0; turn < 600; turn++) {
        tidy(turn);
        if (turn % 20 == 0) lose_name();
        if (turn % 100 == 0) lose_table();
    }
}

static void *map(size_t bytes) { return mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

FRAME static void by_malloc(void) { kept = malloc(1); }
FRAME static void by_large_malloc(void) { kept = malloc(5000000); }
FRAME static void by_calloc(void) { kept = calloc(3, 7); }
FRAME static void by_realloc(void) { kept = NULL, kept = realloc(kept, 50); }
FRAME static void by_failed_realloc(void) { CHECK(!realloc(kept = malloc(60), (sizeof kept << 59) + getpid())); }
FRAME static void by_aligned_alloc(void) { kept = aligned_alloc(64, 128); }
FRAME static void by_posix_memalign(void) { CHECK(posix_memalign((void **)&kept, 256, 700) == 0); }
FRAME static void by_strdup(void) { kept = strdup("eleven long"); }
FRAME static void by_mmap(void) { munmap(map(3 << 16), 1 << 16), munmap(map(1 << 16), 1 << 16); }

static void forms(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, stay_tidy, NULL) == 0);
    by_malloc(), by_large_malloc(), by_calloc(), by_realloc(), by_failed_realloc();
    by_aligned_alloc(), by_posix_memalign(), by_strdup(), by_mmap();
    pthread_join(thread, NULL);
}

static int tell_and_wait(const char *line) {
    CHECK(write(1, line, strlen(line)) > 0);
    return read(0, &(char){0}, 1) == 1;
}

FRAME static void hoard(long count) { while (count--) kept = malloc(8); }
FRAME static void old(void) { kept = malloc(111); }
FRAME static void young(void) { kept = malloc(222); }

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (!strcmp(argv[1], "two")) two();
    if (!strcmp(argv[1], "forms")) forms();
    if (!strcmp(argv[1], "hoard")) hoard(atol(argv[2])), tell_and_wait("held\n");
    if (!strcmp(argv[1], "ages")) old(), sleep(3), young();
}
