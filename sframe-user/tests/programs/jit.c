/* jit MS MAP: main calls enter, that calls generated code with a frame pointer, and that calls spin.
   MAP says how the perf map is written: "early", "late" (at exit), "foreign" (another user owns it),
   "stale" (it is older than the process) or "fifo". */
#include "spin.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Calls its second argument. */
#ifdef __x86_64__
/* push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rsi; leave; ret */
static const unsigned char CODE[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20, 0xff, 0xd6, 0xc9, 0xc3};
#else
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], #16; ret */
static const unsigned CODE[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

typedef void Generated(long, void (*)(long));

FRAME static void spin(long ms) { SPIN(ms); }

FRAME static void enter(Generated *generated, long ms) { generated(ms, spin); }

static void write_map(const char *how, void *code) {
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    if (!strcmp(how, "fifo")) {
        CHECK(mkfifo(path, 0644) == 0);
        return;
    }
    int map = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (strcmp(how, "late")) CHECK(dprintf(map, "%lx 100 replaced\n", (long)code) > 0);
    CHECK(dprintf(map, "%p %zx jitted\n", code, sizeof CODE) > 0);
    if (!strcmp(how, "foreign")) CHECK(fchown(map, getuid() + 1, -1) == 0);
    struct timespec past[2] = {{time(NULL) - 3600, 0}, {time(NULL) - 3600, 0}};
    if (!strcmp(how, "stale")) CHECK(futimens(map, past) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    prctl(PR_SET_NAME, argv[2]);
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, CODE, sizeof CODE);
    __builtin___clear_cache(code, code + sizeof CODE);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    int is_late = !strcmp(argv[2], "late");
    if (!is_late) write_map(argv[2], code);
    /* A file's date is only good to a tick, and until then either line might hold. */
    if (!is_late) usleep(30000);
    enter((Generated *)code, atol(argv[1]));
    if (is_late) write_map(argv[2], code);
    return 0;
}
