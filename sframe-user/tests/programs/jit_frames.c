/* jit-frames MS MODE: generated code that a frame pointer, or a perf map, could misreport.
   "leaf": outer calls leaf, which makes no frame.
   "unlinked": outer calls middle, whose frame is not in the chain, and that calls spin.
   "reuse": one address is first, under early, and then second, under late.
   "forked": a child calls the code that its parent has listed, under late.
   "machine": outer runs on a stack of its own, and returns to finish, which goes back.
   "mill": the same with middle. */
#include "spin.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* OUTER calls its second argument, and MIDDLE its third. LEAF waits for the flag at its first. */
#ifdef __x86_64__
/* push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rsi; leave; ret */
static const unsigned char OUTER[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20, 0xff, 0xd6, 0xc9, 0xc3};
/* sub $24, %rsp; call *%rdx; add $24, %rsp; ret */
static const unsigned char MIDDLE[] = {0x48, 0x83, 0xec, 0x18, 0xff, 0xd2, 0x48, 0x83, 0xc4, 0x18, 0xc3};
/* 1: cmpl $0, (%rdi); je 1b; ret */
static const unsigned char LEAF[] = {0x83, 0x3f, 0x00, 0x74, 0xfb, 0xc3};
/* push %rbx; push %rbp; mov %rsp, %rbx; mov %rcx, %rsp; xor %ebp, %ebp; push %r9; jmp *%r8 */
static const unsigned char ENTER[] = {0x53, 0x55, 0x48, 0x89, 0xe3, 0x48, 0x89, 0xcc, 0x31, 0xed, 0x41, 0x51, 0x41, 0xff, 0xe0};
/* mov %rbx, %rsp; pop %rbp; pop %rbx; ret */
static const unsigned char FINISH[] = {0x48, 0x89, 0xdc, 0x5d, 0x5b, 0xc3};
#else
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x1; ldp x29, x30, [sp], #16; ret */
static const unsigned OUTER[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
/* str x30, [sp, #-16]!; blr x2; ldr x30, [sp], #16; ret */
static const unsigned MIDDLE[] = {0xf81f0ffe, 0xd63f0040, 0xf84107fe, 0xd65f03c0};
/* 1: ldr w2, [x0]; cbz w2, 1b; ret */
static const unsigned LEAF[] = {0xb9400002, 0x34ffffe2, 0xd65f03c0};
/* stp x29, x30, [sp, #-32]!; str x19, [sp, #16]; mov x19, sp; mov sp, x3; mov x29, #0; mov x30, x5; br x4 */
static const unsigned ENTER[] = {0xa9be7bfd, 0xf9000bf3, 0x910003f3, 0x9100007f, 0xd280001d, 0xaa0503fe, 0xd61f0080};
/* mov sp, x19; ldr x19, [sp, #16]; ldp x29, x30, [sp], #32; ret */
static const unsigned FINISH[] = {0x9100027f, 0xf9400bf3, 0xa8c27bfd, 0xd65f03c0};
#endif

typedef void Generated(volatile sig_atomic_t *, void *, void *);

static int map;
static char *memory;

static void *generate(int offset, const void *code, size_t size, const char *name) {
    memcpy(memory + offset, code, size);
    __builtin___clear_cache(memory + offset, memory + offset + size);
    CHECK(dprintf(map, "%p %zx %s\n", memory + offset, size, name) > 0);
    return memory + offset;
}

FRAME static void spin(volatile sig_atomic_t *is_over) {
    while (!*is_over) {}
}

#define CALLER(name)                                                                               \
    FRAME static void name(long ms, Generated *outer, void *second) {                              \
        start_cpu_timer(ms);                                                                       \
        outer(&time_is_up, second, spin);                                                          \
    }
CALLER(early)
CALLER(late)

int main(int argc, char **argv) {
    CHECK(argc == 3);
    prctl(PR_SET_NAME, argv[2]);
    long ms = atol(argv[1]);
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    CHECK((map = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644)) >= 0);
    memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argv[2][0] == 'r') {
        early(ms, generate(0, OUTER, sizeof OUTER, "first"), spin);
        late(ms, generate(0, OUTER, sizeof OUTER, "second"), spin);
        return 0;
    }
    if (argv[2][0] == 'f') {
        Generated *inherited = generate(0, OUTER, sizeof OUTER, "inherited");
        if (fork() == 0) late(ms, inherited, spin);
        else wait(NULL);
        return 0;
    }
    if (argv[2][0] == 'm') {
        static _Alignas(16) char stack[1 << 16];
        void (*enter)(volatile sig_atomic_t *, void *, void *, char *, void *, void *) =
            generate(128, ENTER, sizeof ENTER, "enter");
        void *first = argv[2][1] == 'a' ? generate(0, OUTER, sizeof OUTER, "outer")
                                        : generate(0, MIDDLE, sizeof MIDDLE, "middle");
        void *finish = generate(64, FINISH, sizeof FINISH, "finish");
        start_cpu_timer(ms);
        enter(&time_is_up, spin, spin, stack + sizeof stack, first, finish);
        return 0;
    }
    void *callee = argv[2][0] == 'l' ? generate(64, LEAF, sizeof LEAF, "leaf")
                                     : generate(64, MIDDLE, sizeof MIDDLE, "middle");
    early(ms, generate(0, OUTER, sizeof OUTER, "outer"), callee);
    return 0;
}
