#!/bin/busybox sh
# A guest's first process. It runs /job, and leaves its output and status in the host's folder.
# If anything else fails, the kernel panics, and the host finds no status.
set -e
export PATH=/bin HOME=/tmp

if [ "$1" != rooted ]; then
    /bin/busybox --install -s /bin
    mkdir -p /proc /sys /dev /run /tmp /new /control /host
    # pivot_root refuses the initial root, but not a bind mount of it.
    mount --bind / /new
    cd /new
    mount --move . /
    exec chroot . /init rooted
fi

chmod 755 /
chmod 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
ip link set lo up
# At nice 19 it can wait seconds for a busy emulated CPU, and inside an RCU section that is a stall.
renice 0 -p "$(pidof khugepaged)"
for module in /modules/*; do insmod "$module"; done
for share in control host; do
    mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=mmap $share /$share
done

cat >/finish <<'END'
cd /host
status=0
HOME=/tmp sh /job </dev/null >>/control/stdout 2>>/control/stderr || status=$?
echo $status >/control/status
/bin/busybox poweroff -f
END
[ -e /lib/systemd/systemd ] || exec sh /finish

mkdir -p /etc/systemd/system /var/tmp /var/log
echo root:x:0:0::/tmp:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
printf '[Unit]\nWants=basic.target\n[Service]\nExecStart=/bin/sh /finish\n' >/etc/systemd/system/job.service
exec /lib/systemd/systemd --unit=job.service
