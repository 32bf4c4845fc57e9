//! Whether this process, on this kernel, can run the walker.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Result, anyhow, bail};
use aya::{
    maps::MapType,
    programs::ProgramType,
    sys::{self, BpfHelper},
};
use rustix::thread::CapabilitySet;

use crate::sys::error::of_kind;

pub const LOWER_PARANOIA: &str = "`sudo sysctl kernel.perf_event_paranoid=2`";
const PARANOIA: &str = "/proc/sys/kernel/perf_event_paranoid";

pub fn holds(any_of: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|held| held.effective.intersects(any_of))
}

pub fn paranoia() -> Option<i32> {
    fs::read_to_string(PARANOIA).ok()?.trim().parse().ok()
}

/// Whether Debian's and Ubuntu's kernels would ask for `CAP_SYS_ADMIN`.
pub fn is_paranoid() -> bool {
    paranoia() > Some(2)
}

pub fn check_privileges() -> Result<()> {
    let missing: Vec<&str> =
        [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")]
            .into_iter()
            .filter(|(needed, _)| !holds(*needed | CapabilitySet::SYS_ADMIN))
            .map(|(_, name)| name)
            .collect();
    if !missing.is_empty() {
        bail!("profiling needs {}: {}", missing.join(" and "), how_to_get_privileges());
    }
    Ok(())
}

pub fn how_to_get_privileges() -> String {
    let program = std::env::current_exe().unwrap_or("sframe".into());
    format!(
        "run as root (with sudo), or grant the capabilities once with `sudo setcap cap_bpf,\
         cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_syslog,cap_checkpoint_restore=ep {}`{}",
        program.display(),
        if is_paranoid() { format!(" and {LOWER_PARANOIA}") } else { String::new() }
    )
}

/// Asks the kernel rather than its version, since distributions backport features. A probe that
/// fails for another reason is left for the load to explain.
pub fn check_features() -> Result<()> {
    let lacks_program = |kind| matches!(sys::is_program_supported(kind), Ok(false));
    let lacks_map = |kind| matches!(sys::is_map_supported(kind), Ok(false));
    let lacks_helper =
        |helper| matches!(sys::is_helper_supported(ProgramType::PerfEvent, helper), Ok(false));
    let missing = if !Path::new(PARANOIA).exists() {
        "perf events (CONFIG_PERF_EVENTS)"
    } else if lacks_program(ProgramType::PerfEvent) || lacks_program(ProgramType::RawTracePoint) {
        "BPF programs on perf events and tracepoints (CONFIG_BPF_EVENTS)"
    } else if lacks_map(MapType::RingBuf) {
        "BPF ring buffers (Linux 5.8)"
    } else if lacks_helper(BpfHelper::BPF_FUNC_task_pt_regs) {
        "the bpf_task_pt_regs helper (Linux 5.15)"
    } else if lacks_helper(BpfHelper::BPF_FUNC_loop) {
        "the bpf_loop helper (Linux 5.17)"
    } else if lacks_helper(BpfHelper::BPF_FUNC_probe_read_kernel) {
        "the bpf_probe_read_kernel helper, which lockdown=confidentiality withholds"
    } else {
        return Ok(());
    };
    bail!("this kernel lacks {missing}: sframe needs a full Linux 6.1 or later")
}

/// Turns a failure to load into one sentence. The details, such as the verifier's log, go to `-v`.
pub fn explain_refusal(what: &str, error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    log::debug!("{error:#}");
    let cause = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>());
    let code = cause.and_then(io::Error::raw_os_error);
    let kind = match code {
        Some(libc::EPERM) => ErrorKind::PermissionDenied,
        Some(libc::ENOMEM) => ErrorKind::OutOfMemory,
        _ => ErrorKind::Unsupported,
    };
    let explained = match code {
        Some(libc::EPERM) => anyhow!(
            "not permitted to load {what}: run as root outside any user namespace, \
             and check for a seccomp filter or kernel lockdown"
        ),
        Some(libc::ENOSYS) => {
            anyhow!("this kernel has no bpf system call: it needs CONFIG_BPF_SYSCALL")
        }
        _ if format!("{error:#}").contains("preallocated hash map") => {
            anyhow!("this kernel lacks hash maps that grow in tracing programs (Linux 6.1)")
        }
        _ => anyhow!("the kernel refused {what} ({}): -v shows the details", error.root_cause()),
    };
    of_kind(kind, explained)
}

/// For a process that has one thread. Only Debian's and Ubuntu's kernels have levels above 2, where
/// perf events need this capability.
pub fn give_up_needless_admin() -> Result<()> {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    if level.trim().parse::<i32>().is_ok_and(|level| level <= 2) {
        let mut held = rustix::thread::capabilities(None)?;
        for set in [&mut held.effective, &mut held.permitted, &mut held.inheritable] {
            set.remove(rustix::thread::CapabilitySet::SYS_ADMIN);
        }
        rustix::thread::set_capabilities(None, held)?;
    }
    Ok(())
}
