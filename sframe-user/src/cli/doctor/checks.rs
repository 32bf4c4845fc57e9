//! What can be told without taking a sample.

use std::{
    fs::{self, File},
    io::{BufRead as _, BufReader},
};

use rustix::{
    process::{Resource, getrlimit},
    thread::CapabilitySet,
};

use super::outcome::{Check, Outcome};
use crate::sampler::kernel::{
    self, KernelTypes, Tracefs, probe_type,
    support::{self, holds},
};

/// Each mapped file stays open, and a busy machine maps thousands.
const ENOUGH_FILES: u64 = 4096;
const USUAL_HERTZ: u32 = 997;

pub fn all() -> Vec<Check> {
    let (privileges, types) = (support::check_privileges(), KernelTypes::read());
    let features = match privileges {
        Ok(()) => Outcome::of(support::check_features(), "it has every feature that is needed"),
        Err(_) => Outcome::skipped("its features cannot be probed without privileges"),
    };
    let capabilities = match privileges {
        Ok(()) => capabilities(),
        Err(_) => Outcome::skipped("the cure above grants them all"),
    };
    let deadlock = match &types {
        Ok(types) => Outcome::of(kernel::deadlock::check(types), "this version is not affected"),
        Err(_) => Outcome::skipped("it takes BTF to tell"),
    };
    let offsets = types.and_then(|types| types.offsets().map(drop));
    let checks = [
        ("privileges", Outcome::of(privileges, "BPF and perf events are allowed")),
        ("capabilities", capabilities),
        ("kernel", features),
        ("btf", Outcome::of(offsets, "the kernel describes its structures")),
        ("deadlock", deadlock),
        ("lockdown", lockdown()),
        ("perf_events", perf_events()),
        ("limits", limits()),
        ("kernel_symbols", kernel_symbols()),
        ("cgroups", cgroups()),
        ("probes", probes()),
    ];
    checks.into_iter().map(|(name, outcome)| Check { name, outcome }).collect()
}

fn capabilities() -> Outcome {
    type Set = CapabilitySet;
    let optional = [
        (Set::SYS_PTRACE, "CAP_SYS_PTRACE (other users' processes)"),
        (Set::DAC_READ_SEARCH | Set::DAC_OVERRIDE, "CAP_DAC_READ_SEARCH (their files)"),
        (Set::CHECKPOINT_RESTORE | Set::SYS_ADMIN, "CAP_CHECKPOINT_RESTORE (deleted files)"),
        (Set::SYSLOG, "CAP_SYSLOG (the kernel's names)"),
    ];
    let missing: Vec<_> =
        optional.into_iter().filter(|(set, _)| !holds(*set)).map(|it| it.1).collect();
    if missing.is_empty() {
        return Outcome::ok("every process and file can be read");
    }
    Outcome::warning(format!("missing {}", missing.join(", ")), support::how_to_get_privileges())
}

fn lockdown() -> Outcome {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.split(['[', ']']).nth(1) {
        Some("confidentiality") => Outcome::failed(
            "confidentiality keeps BPF from reading the kernel's memory",
            "boot with lockdown=integrity",
        ),
        Some(mode) => Outcome::ok(format!("the mode is {mode}")),
        None => Outcome::ok("the kernel reports none"),
    }
}

fn perf_events() -> Outcome {
    let level = support::paranoia().map_or("unknown".to_owned(), |level| level.to_string());
    let finding = format!("kernel.perf_event_paranoid is {level}");
    if support::is_paranoid() && !holds(CapabilitySet::SYS_ADMIN) {
        // Only some distributions' kernels act on it, so the self-test decides.
        let cure = format!("run as root, or {}", support::LOWER_PARANOIA);
        return Outcome::warning(
            finding + ", at which Debian and Ubuntu ask for CAP_SYS_ADMIN",
            cure,
        );
    }
    Outcome::ok(finding)
}

fn limits() -> Outcome {
    let files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    let locked = getrlimit(Resource::Memlock).current.filter(|_| !holds(CapabilitySet::IPC_LOCK));
    let hertz = kernel::max_frequency();
    if files < ENOUGH_FILES {
        let cure = format!("raise `ulimit -Hn`, or LimitNOFILE, to {ENOUGH_FILES} or more");
        Outcome::warning(format!("only {files} files can be open"), cure)
    } else if locked == Some(0) {
        let finding =
            "no memory can be locked, so other users of perf may leave none for its rings";
        Outcome::warning(finding, "raise `ulimit -l`, or grant CAP_IPC_LOCK")
    } else if hertz < USUAL_HERTZ {
        let cure = "`sudo sysctl kernel.perf_event_max_sample_rate=10000`";
        Outcome::warning(format!("the kernel allows only {hertz} samples a second"), cure)
    } else {
        Outcome::ok(format!("{files} open files, and up to {hertz} samples a second"))
    }
}

fn kernel_symbols() -> Outcome {
    let Ok(list) = File::open("/proc/kallsyms") else {
        let cure = "use a kernel with CONFIG_KALLSYMS, and do not mask the file";
        return Outcome::warning(
            "/proc/kallsyms cannot be read, so kernel frames get no names",
            cure,
        );
    };
    let function = BufReader::new(list).lines().map_while(Result::ok).find(|it| it.contains(" T "));
    if function.is_some_and(|line| !line.trim_start_matches('0').starts_with(' ')) {
        return Outcome::ok("kernel frames get names");
    }
    let cure = "grant CAP_SYSLOG, and `sudo sysctl kernel.kptr_restrict=1` if that is 2";
    Outcome::warning("addresses are hidden, so kernel frames get no names", cure)
}

fn cgroups() -> Outcome {
    match kernel::cgroup_mount() {
        Some(path) => Outcome::ok(format!("version 2 is at {}", path.display())),
        None => Outcome::warning(
            "version 2 is not mounted, which --cgroup needs",
            "`sudo mount -t cgroup2 none /sys/fs/cgroup`",
        ),
    }
}

fn probes() -> Outcome {
    let tracefs = Tracefs::open().map_err(|_| "root, or access to /sys/kernel/tracing".to_owned());
    let kinds = [
        ("uprobes", probe_type("uprobe").err()),
        ("kprobes", probe_type("kprobe").err()),
        ("tracepoints", tracefs.err()),
    ];
    let (names, mut needs): (Vec<_>, Vec<_>) =
        kinds.into_iter().filter_map(|(name, need)| Some((name, need?))).unzip();
    needs.dedup();
    if names.is_empty() {
        return Outcome::ok("`sframe trace` has uprobes, kprobes and tracepoints");
    }
    let finding = format!("`sframe trace` has no {}", names.join(" or "));
    Outcome::warning(finding, format!("they need {}", needs.join("; ")))
}
