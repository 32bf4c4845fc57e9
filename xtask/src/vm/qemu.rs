//! QEMU, unpacked into the cache: installing Debian 12's would remove a backported `qemu-utils`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::image::Image;
use crate::arch::Arch;
use crate::setup::{Archive, apt, cache};
use crate::shell::{self, Run};

const EMULATORS: [&str; 2] = ["qemu-system-arm", "qemu-system-x86"];
const SUPPORT: [&str; 3] = ["qemu-system-common", "qemu-system-data", "seabios"];

/// `loglevel` lets warnings reach the console. The tests look for `sframe_test_guest`.
const KERNEL_ARGUMENTS: &str = "loglevel=5 panic=-1 oops=panic preempt=full cryptomgr.notests \
                                sframe_test_guest=1";

pub struct Qemu {
    folder: PathBuf,
    host: Arch,
}

impl Qemu {
    pub fn fetch() -> Result<Self> {
        let host = Arch::host()?;
        let packages = [&EMULATORS[..], &SUPPORT].concat();
        let folder = cache::get("qemu", |folder| Archive::open(host)?.unpack(&packages, folder))?;
        let qemu = Self { folder, host };
        let starts = |arch| qemu.emulator(arch).arg("--version").read().is_ok();
        if !Arch::ALL.into_iter().all(starts) {
            let needed = Archive::open(host)?.dependencies(&EMULATORS)?;
            let libraries =
                needed.iter().map(String::as_str).filter(|name| name.starts_with("lib"));
            apt::install(&libraries.collect::<Vec<_>>())?;
        }
        Ok(qemu)
    }

    /// A machine with no network that boots `control/initramfs`, writes `control/console`, and
    /// shares both folders. It is always emulated, so that it is the same on every host.
    pub fn machine(&self, arch: Arch, image: &Image, control: &Path, shared: &Path) -> Command {
        let (board, cpu, console) = match arch {
            // The architected signing algorithm is many times slower to emulate.
            Arch::ARM64 => ("virt", "max,pauth-impdef=on", "console=ttyAMA0"),
            // On a busy host the kernel can misjudge the TSC tenfold, so it must use the HPET.
            _ => ("q35", "max", "console=ttyS0 no_timer_check tsc=unstable"),
        };
        // x86 Linux patches its code by way of an `int3`. With a thread for each CPU, QEMU can go on
        // running the `int3` once it is gone, and so enabling a tracepoint can end in an oops.
        let accel = if arch == Arch::ARM64 { "tcg" } else { "tcg,thread=single" };
        let mut qemu = self.emulator(arch);
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(self.folder.join(firmware));
        }
        qemu.args(["-machine", board, "-cpu", cpu, "-accel", accel, "-smp", "2", "-m", "2048"]);
        qemu.args(["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"]);
        qemu.args(["-serial", "file:console", "-initrd", "initramfs"]).current_dir(control);
        qemu.arg("-kernel").arg(&image.kernel);
        qemu.arg("-append").arg(format!("{console} {KERNEL_ARGUMENTS}"));
        for (tag, folder) in [("control", control), ("host", shared)] {
            let path = folder.to_string_lossy().replace(',', ",,");
            let share = format!("local,mount_tag={tag},path={path}");
            qemu.arg("-virtfs").arg(share + ",security_model=none,multidevs=remap");
        }
        qemu
    }

    fn emulator(&self, arch: Arch) -> Command {
        let mut qemu = shell::step(self.folder.join(format!("usr/bin/qemu-system-{}", arch.name)));
        let modules = format!("usr/lib/{}-linux-gnu/qemu", self.host.name);
        qemu.env("QEMU_MODULE_DIR", self.folder.join(modules));
        qemu
    }
}
