/* mute-fuse FOLDER FILE open|read: serves FILE under any name in FOLDER, but never answers that
   request from sframe. It prints "mounted", and "holding" for each such request. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "spin.h"

static int device;
static char request[1 << 17] __attribute__((aligned(8))), content[1 << 20];
static struct fuse_in_header *const header = (void *)request;

static void answer(int error, const void *body, size_t size) {
    struct fuse_out_header head = {sizeof head + size, -error, header->unique};
    (void)!writev(device, (struct iovec[]){{&head, sizeof head}, {(void *)body, size}}, 2);
}
#define ANSWER(type, ...) answer(0, &(struct type){__VA_ARGS__}, sizeof(struct type))

static int is_from_sframe(void) {
    char path[64], name[16] = "";
    sprintf(path, "/proc/%d/comm", header->pid);
    int comm = open(path, O_RDONLY);
    (void)!read(comm, name, sizeof name);
    close(comm);
    return !strncmp(name, "sframe", 6);
}

int main(int argc, char **argv) {
    CHECK(argc == 4 && (device = open("/dev/fuse", O_RDWR)) >= 0);
    size_t size = read(open(argv[2], O_RDONLY), content, sizeof content);
    char options[96];
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    CHECK(mount("mute", argv[1], "fuse", 0, options) == 0);
    setlinebuf(stdout);
    puts("mounted");
    struct fuse_attr folder = {.ino = 1, .mode = S_IFDIR | 0755, .nlink = 1};
    struct fuse_attr file = {.ino = 2, .mode = S_IFREG | 0755, .nlink = 1, .size = size};
    while (read(device, request, sizeof request) > 0) {
        struct fuse_read_in *part = (void *)(header + 1);
        if (header->opcode == (argv[3][0] == 'o' ? FUSE_OPEN : FUSE_READ) && is_from_sframe()) {
            puts("holding");
            continue;
        }
        switch (header->opcode) {
        case FUSE_INIT: ANSWER(fuse_init_out, .major = 7, .minor = 31, .flags = FUSE_ASYNC_READ, .max_write = 4096); break;
        case FUSE_LOOKUP: ANSWER(fuse_entry_out, .nodeid = 2, .entry_valid = 999, .attr_valid = 999, .attr = file); break;
        case FUSE_GETATTR: ANSWER(fuse_attr_out, .attr_valid = 999, .attr = header->nodeid == 1 ? folder : file); break;
        /* Or sframe would read the pages that the program has brought in. */
        case FUSE_OPEN: ANSWER(fuse_open_out, .fh = 1, .open_flags = is_from_sframe() ? FOPEN_DIRECT_IO : 0); break;
        case FUSE_READ: answer(0, content + part->offset, part->offset + part->size > size ? size - part->offset : part->size); break;
        case FUSE_STATFS: ANSWER(fuse_statfs_out, .st.bsize = 4096); break;
        case FUSE_FORGET: case FUSE_BATCH_FORGET: case FUSE_INTERRUPT: break;
        default: answer(ENOSYS, NULL, 0);
        }
    }
}
