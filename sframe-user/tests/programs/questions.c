/* questions opens|slow|tangled|starved|crash|abort: each has a planted answer for a tracer to find. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "spin.h"

static volatile long sink;

FRAME static void nap(long ms) { syscall(SYS_nanosleep, &(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL); }

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static pthread_t start(void *(*function)(void *), const char *name) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, (void *)name) == 0);
    return thread;
}

FRAME static void try_open(const char *path) { close(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY)); }
FRAME static void read_settings(void) { try_open("/nowhere/app.conf"); }
FRAME static void read_plugins(void) { try_open("/dev/null/\033[2Jplugin.conf"); }

static void opens(void) {
    close(creat("present.conf", 0600));
    for (int turn = 0; turn < 1000; turn++) {
        try_open("present.conf");
        try_open("absent.conf.old");
        try_open("absent.txt");
        if (turn == 300) read_settings();
        if (turn == 700) read_plugins();
    }
}

FRAME long serve(long ms) {
    if (ms) nap(ms);
    return ms + 1;
}

FRAME static void usual_caller(void) { sink = serve(0); }
FRAME static void rare_caller(void) { sink = serve(200); }

/* Prints the microseconds of the slow calls. */
static void slow(void) {
    long total = 0;
    for (int turn = 1; turn <= 400; turn++) {
        long began = microseconds();
        turn % 100 ? usual_caller() : rare_caller();
        if (turn % 100 == 0) total += microseconds() - began;
    }
    printf("%ld\n", total);
}

enum ending { RETURNS, JUMPS, STAYS };
static jmp_buf way_out;
static pthread_barrier_t both;

FRAME long descend(long depth, enum ending ending) {
    if (depth > 1) return sink = descend(depth - 1, ending) + 1;
    if (ending == JUMPS) longjmp(way_out, 1);
    if (ending == STAYS) {
        puts("inside");
        fflush(stdout);
        for (;;) pause();
    }
    return 1;
}

static void *descend_often(void *unused) {
    for (int turn = 0; turn < 20; turn++) descend(5, RETURNS);
    return unused;
}

/* 300 calls return, 30 are left by a jump, and 2 stay open. */
FRAME static void tangled(void) {
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_t threads[] = {start(descend_often, NULL), start(descend_often, NULL)};
    for (volatile int turn = 0; turn < 10; turn++)
        if (!setjmp(way_out)) descend(3, JUMPS);
    descend_often(NULL);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    descend(2, STAYS);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
enum { TURNS = 4 };

FRAME static void hog_the_lock(void) {
    pthread_mutex_lock(&lock);
    pthread_barrier_wait(&both);
    nap(200);
    pthread_mutex_unlock(&lock);
}

FRAME static void starve(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

FRAME static void *holder(void *name) {
    pthread_setname_np(pthread_self(), name);
    for (int turn = 0; turn < TURNS; turn++) {
        hog_the_lock();
        pthread_barrier_wait(&both);
    }
    return NULL;
}

FRAME static void *idler(void *unused) {
    static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&work, &own);
    return unused;
}

static void starved(void) {
    pthread_barrier_init(&both, NULL, 2);
    start(idler, NULL);
    start(holder, "holder");
    for (int turn = 0; turn < TURNS; turn++) {
        pthread_barrier_wait(&both);
        starve();
        pthread_barrier_wait(&both);
    }
}

FRAME static void store(volatile long *place) { *place = 1; }
FRAME static void update(void) { store(NULL); }
FRAME static void give_up(void) { abort(); }

FRAME static void *worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    SPIN(100);
    update();
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    if (!strcmp(argv[1], "opens")) opens();
    if (!strcmp(argv[1], "slow")) slow();
    if (!strcmp(argv[1], "tangled")) tangled();
    if (!strcmp(argv[1], "starved")) starved();
    if (!strcmp(argv[1], "crash")) pthread_join(start(worker, "worker"), NULL);
    if (!strcmp(argv[1], "abort")) give_up();
}
