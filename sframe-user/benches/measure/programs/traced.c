/* traced open|hold COUNT: fails to open a file, or allocates a block, 20 frames down. Then it prints
   a line, and waits for one. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noipa)) static int work(int depth, char kind) {
    volatile int level = depth;
    if (depth) return work(depth - 1, kind) + level;
    if (kind == 'o') return open("/nowhere/share/application/settings.json", O_RDONLY);
    kept = malloc(8);
    return 0;
}

int main(int argc, char **argv) {
    for (long left = argc == 3 ? atol(argv[2]) : 0; left > 0; left--) work(14, argv[1][0]);
    return write(1, "\n", 1) != 1 || read(0, &(char){0}, 1) != 1;
}
