//! The user for whom we act, through sudo or with file capabilities, and acting with their rights.

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io,
    os::unix::{fs::fchown, process::CommandExt as _},
    path::Path,
    process::Command,
};

use rustix::{
    process::{self, Gid, Uid},
    thread::{self, CapabilitySet, CapabilitySets},
};
use uzers::os::unix::UserExt as _;

/// These, without arguments, give a root shell. What is typed there is root's own doing.
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "fish", "ksh", "tcsh"];

#[derive(Clone, Copy)]
pub struct Invoker {
    uid: u32,
    gid: u32,
}

impl Invoker {
    pub fn of_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok().filter(|id| *id != u32::MAX);
        let invoker = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        let command = env::var("SUDO_COMMAND").unwrap_or_default();
        (process::geteuid().is_root() && invoker.uid != 0 && !opens_a_shell(&command))
            .then_some(invoker)
    }

    pub fn uid(self) -> u32 {
        self.uid
    }

    fn groups(self) -> Vec<Gid> {
        let user = uzers::get_user_by_uid(self.uid);
        let all = user.and_then(|user| uzers::get_user_groups(user.name(), self.gid));
        let others = all.into_iter().flatten().map(|it| it.gid()).filter(|it| *it != self.gid);
        [self.gid].into_iter().chain(others).map(Gid::from_raw).collect()
    }

    /// Has `command` run as this user, with the groups and the variables of a login.
    pub fn run_as(self, command: &mut Command) {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let groups = self.groups();
        if let Some(user) = uzers::get_user_by_uid(self.uid) {
            command
                .env("HOME", user.home_dir())
                .env("USER", user.name())
                .env("LOGNAME", user.name());
        }
        // SAFETY: the closure makes three system calls in the child's only thread, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                thread::set_thread_groups(&groups)?;
                thread::set_thread_gid(gid)?;
                Ok(thread::set_thread_uid(uid)?)
            })
        };
    }
}

/// For root: does `work` with a user's rights alone, on a thread that then ends.
pub fn acting_as<T: Send>(uid: u32, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    const NO_GROUP: u32 = 65534;
    let user = Invoker::of_sudo().filter(|invoker| invoker.uid == uid).unwrap_or_else(|| {
        let gid = uzers::get_user_by_uid(uid).map_or(NO_GROUP, |user| user.primary_group_id());
        Invoker { uid, gid }
    });
    let groups = user.groups();
    let act = || {
        thread::set_thread_groups(&groups)?;
        thread::set_thread_res_gid(None, Gid::from_raw(user.gid), None)?;
        // The real id stays root's, so the user cannot signal the thread.
        thread::set_thread_res_uid(None, Uid::from_raw(uid), None)?;
        work()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, act)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Does `work` without the capabilities that our file has granted. They are for profiled programs'
/// files, and not for paths that the user names. Threads that `work` starts lack them too.
pub fn with_own_rights<T>(work: impl FnOnce() -> T) -> T {
    let held = drop_granted_rights();
    let outcome = work();
    held.into_iter().for_each(set_capabilities);
    outcome
}

/// For this thread, and until what it returns is set again.
pub fn drop_granted_rights() -> Option<CapabilitySets> {
    // SAFETY: it has no preconditions.
    let is_granted = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let held =
        (is_granted && !process::getuid().is_root()).then(|| thread::capabilities(None))?.ok()?;
    set_capabilities(CapabilitySets { effective: CapabilitySet::empty(), ..held });
    Some(held)
}

fn set_capabilities(sets: CapabilitySets) {
    thread::set_capabilities(None, sets)
        .expect("a thread may make any of its permitted capabilities effective, or none");
}

fn opens_a_shell(command: &str) -> bool {
    let (program, arguments) = command.split_once(' ').unwrap_or((command, ""));
    let name = Path::new(program).file_name().and_then(OsStr::to_str).unwrap_or_default();
    name == "su" || SHELLS.contains(&name) && arguments.is_empty()
}

/// Under sudo, gives a file that we have just made to the user.
pub fn hand_over(file: &File) {
    let change = |Invoker { uid, gid }| fchown(file, Some(uid), Some(gid));
    // Some file systems have no owners, and the file is worth more than its owner.
    let _: Option<io::Result<()>> = Invoker::of_sudo().map(change);
}
