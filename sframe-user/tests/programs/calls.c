/* calls once|negative|chains|wait|threads|malloc|usdt|syscall|faults: known calls, for probes to count. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "spin.h"

static volatile long sink;
static long divisor = 1;

FRAME void target(long value) { sink = value; }

#define CHAIN(name, count, call)                                                                   \
    FRAME static void name##_inner(long turn) {                                                    \
        volatile char locals[sizeof #name * 8];                                                    \
        locals[0] = 0;                                                                             \
        call;                                                                                      \
        (void)locals[0];                                                                           \
    }                                                                                              \
    FRAME static void *name(void *unused) {                                                        \
        for (long turn = 0; turn < count / divisor; turn++)                                                  \
            name##_inner(turn);                                                                    \
        return unused;                                                                             \
    }

/* A USDT probe, as <sys/sdt.h> lays it out. */
__attribute__((used, section(".probes"))) volatile unsigned short is_probed;
#define USDT(value)                                                                                \
    __asm__ volatile("1: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n"             \
                     ".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"                                  \
                     "2: .8byte 1b, 0, is_probed\n.asciz \"test\", \"tick\", \"-8@%0\"\n"          \
                     "3: .balign 4\n.popsection" ::"r"(value))

CHAIN(once, 1, target(7))
CHAIN(owe, 3, target(-5))
CHAIN(left, 3000, target(2))
CHAIN(right, 2000, target(5))
CHAIN(allocate, 100, sink = (long)malloc(1000))
CHAIN(tick, 10, if (is_probed) USDT(turn))
CHAIN(ask_kernel, 50, syscall(SYS_getpgid, 3))
CHAIN(fault, 300, *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1)

static void run_threads_on_one_cpu(void) {
    cpu_set_t one;
    pthread_t threads[8];
    divisor = 10;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    for (int n = 0; n < 8; n++)
        CHECK(pthread_create(&threads[n], NULL, n % 2 ? left : right, NULL) == 0);
    for (int n = 0; n < 8; n++)
        CHECK(pthread_join(threads[n], NULL) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    switch (argv[1][0]) {
    case 'w': /* wait, and then as "chains" */
        puts("ready");
        fflush(stdout);
        getchar();
        /* fall through */
    case 'c':
        /* A probe must outlast a child's exit. */
        if (fork() == 0)
            _exit(0);
        wait(NULL);
        left(NULL);
        if (fork() == 0)
            right(NULL);
        wait(NULL);
        break;
    case 'o': once(NULL); break;
    case 'n': once(NULL), owe(NULL); break;
    case 't': run_threads_on_one_cpu(); break;
    case 'm': allocate(NULL); break;
    case 'u': tick(NULL); break;
    case 's': ask_kernel(NULL); break;
    case 'f': fault(NULL); break;
    }
    return 0;
}
