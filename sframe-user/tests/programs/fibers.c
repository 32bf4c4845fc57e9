/* fibers MS MODE: stacks that are not the thread's own. x86_64 and arm64.
   "null": a fiber whose first function never returns, and has 0 for its return address.
   "planted": one that would return to code that ends the process.
   "lost": like "null", but the function does return, so the 0 proves nothing.
   "linked": one whose table leads back to its resumer by two loads, as OCaml 5's does. */
#include "spin.h"

#include <sys/prctl.h>

void enter(void (*function)(void), char *top, void *return_address);
void run_linked(void (*function)(void), char *top);
void planted(void);

#ifdef __x86_64__
__asm__(".text\n.type enter,@function\nenter: mov %rsi,%rsp\n push %rdx\n jmp *%rdi\n.size enter,.-enter\n"
        ".globl planted\n.type planted,@function\nplanted: xor %edi,%edi\n call _exit\n hlt\n.size planted,.-planted\n"
        ".type run_linked,@function\nrun_linked: .cfi_startproc\n"
        "mov %rsp,-8(%rsi)\n lea -32(%rsi),%rax\n mov %rax,-48(%rsi)\n lea -64(%rsi),%rsp\n"
        /* *(*(sp + 16) + 24) + 8 */
        ".cfi_escape 0x0f,8,0x77,16,0x06,0x23,24,0x06,0x23,8\n"
        "call *%rdi\n mov 56(%rsp),%rsp\n .cfi_def_cfa %rsp,8\n ret\n"
        ".cfi_endproc\n.size run_linked,.-run_linked");
#else
__asm__(".text\n.type enter,%function\nenter: mov sp,x1\n mov x30,x2\n br x0\n.size enter,.-enter\n"
        ".globl planted\n.type planted,%function\nplanted: mov x0,#0\n bl _exit\n brk #0\n.size planted,.-planted\n"
        ".type run_linked,%function\nrun_linked: .cfi_startproc\n"
        "stp x29,x30,[sp,#-16]!\n .cfi_def_cfa_offset 16\n .cfi_offset 29,-16\n .cfi_offset 30,-8\n"
        "mov x2,sp\n str x2,[x1,#-8]\n sub x2,x1,#32\n str x2,[x1,#-48]\n sub sp,x1,#64\n"
        ".cfi_escape 0x0f,8,0x8f,16,0x06,0x23,24,0x06,0x23,16\n"
        "blr x0\n ldr x2,[sp,#56]\n mov sp,x2\n .cfi_def_cfa sp,16\n"
        "ldp x29,x30,[sp],#16\n .cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n ret\n"
        ".cfi_endproc\n.size run_linked,.-run_linked");
#endif

static _Alignas(16) char stack[1 << 16];
static volatile int must_return;

FRAME static void spin(void) {
    while (!time_is_up) {}
}

FRAME static void endless(void) {
    spin();
    _exit(0);
}

FRAME static void body(void) {
    spin();
    if (!must_return) _exit(0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    prctl(PR_SET_NAME, argv[2]);
    start_cpu_timer(atol(argv[1]));
    char *top = stack + sizeof stack;
    if (argv[2][0] == 'n') enter(endless, top, NULL);
    if (argv[2][0] == 'p') enter(body, top, planted);
    if (argv[2][1] == 'o') enter(body, top, NULL);
    run_linked(body, top);
    return 0;
}
