/* moves-code MS MODE [ARCHIVE OFFSET]: runs code that is not where its file would have it.
   "moved": its own code is copied to anonymous memory, which takes the place of the file's.
   "archived": it calls a library's function at OFFSET, where the library begins on ARCHIVE's second
   64 KiB. */
#include "spin.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

extern char _init[], etext[];

FRAME static void spin(void) {
    while (!time_is_up) {}
}

FRAME static void call_library(void (*function)(void (*)(void))) {
    function(spin);
}

int main(int argc, char **argv) {
    CHECK(argc >= 3);
    long page = sysconf(_SC_PAGESIZE);
    start_cpu_timer(atol(argv[1]));
    if (argv[2][0] == 'a') {
        CHECK(argc == 5);
        long offset = strtol(argv[4], NULL, 16), first = offset & -page;
        char *code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[3], O_RDONLY), 65536 + first);
        CHECK(code != MAP_FAILED);
        call_library((void *)(code + offset - first));
        return 0;
    }
    char *start = (char *)((long)_init & -page);
    long size = (etext - start + page - 1) & -page;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    __builtin___clear_cache(copy, copy + size);
    CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
    CHECK(mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, start) == start);
    /* Unlike the move, this is reported. */
    CHECK(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    fputs("moved\n", stderr);
    spin();
    return 0;
}
