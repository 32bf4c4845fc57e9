/* tour [lie]: goes once through each kind of control flow, for the oracle to single-step. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static sigjmp_buf escape;
static volatile int sink;

FRAME static int compare(const void *left, const void *right) { return memcmp(left, right, 1); }

FRAME static void use_libc(void) {
    struct timespec now;
    char *text = malloc(200);
    /* The vDSO reads the clock again after each tick, and stepping in a guest is slower than that. */
    (getenv("SFRAME_TEST_SLOWDOWN") ? clock_getres : clock_gettime)(CLOCK_MONOTONIC, &now);
    snprintf(text, 200, "%s %d %g", "text", 42, strtod("2.5e30", NULL));
    qsort(text, strlen(text), 1, compare);
    puts(text);
    free(text);
}

FRAME static void fill(char *aligned, char *sized) { *aligned = *sized = 1; }

FRAME static void realigned(int size) {
    _Alignas(64) char aligned[64];
    char sized[size];
    fill(aligned, sized);
}

FRAME static void giant(void) {
    char locals[128 << 10];
    fill(locals, locals);
}

FRAME static void on_inner_signal(int signal_number) { realigned(signal_number); }

FRAME static void on_outer_signal(int signal_number) { sink = raise(SIGUSR2); }

FRAME static void jump_out(int unused) { siglongjmp(escape, 1); }

FRAME static void take_signals(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    signal(SIGUSR1, on_outer_signal);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_inner_signal, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR1);
    signal(SIGUSR1, jump_out);
    if (!sigsetjmp(escape, 1)) raise(SIGUSR1);
    if (!sigsetjmp(escape, 0)) jump_out(0);
}

FRAME static void *in_thread(void *unused) {
    giant();
    return NULL;
}

FRAME static void start_others(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, in_thread, NULL) || pthread_join(thread, NULL)) abort();
    if (vfork() == 0) _exit(0);
    if (fork() == 0) _exit(0);
    while (wait(NULL) > 0) {}
}

/* For one instruction, its table leads to a return address that is not its own. */
void liar(void (*decoy)(void));
#ifdef __x86_64__
#define LIE "push %rdi; pop %rdi; ret"
#else
#define LIE "mov x1, x30; mov x30, x0; mov x30, x1; ret"
#endif
__asm__(".text; .p2align 2; liar: .cfi_startproc;" LIE "; .cfi_endproc");

int main(int argc, char **argv) {
    if (argc > 1) {
        liar(giant);
        _exit(0);
    }
    use_libc();
    take_signals();
    start_others();
    return 0;
}
