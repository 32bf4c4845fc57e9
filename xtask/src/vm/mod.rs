//! The kernel matrix: the system tests, or any command, in emulated guests.

mod image;
mod qemu;
mod watch;

use std::num::NonZero;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use self::image::Image;
pub use self::image::Series;
use self::qemu::Qemu;
use crate::arch::Arch;
use crate::dist::Packages;
use crate::programs::{self, Selection};
use crate::setup::{self, Environment, Toolchain};
use crate::shell::Run;
use crate::suites::Matrix;
use crate::{paths, suites, tasks};

/// An emulated sample is slow, and a busy host makes a guest miss ticks. So the tests sample this
/// many times less often, and their programs spin this many times longer.
const SLOWDOWN: u32 = 6;

/// Emulated, reading the instructions of Node's builtins takes over 30 s, and no function is named
/// meanwhile. Its programs must outlast that.
const NODE_SECONDS: u32 = 90;
/// Their launcher is a shell, whose rules take seconds to make there. Samples meanwhile are too early.
const SCRIPT_SECONDS: u32 = 90;

pub enum Job<'a> {
    /// The system tests whose names contain this, or all.
    Tests(Option<&'a str>, Matrix),
    /// The oracle's unit tests, less those that need more than a C compiler.
    Oracle,
    /// The tests of Java, Node, Ruby and PHP whose names contain this, or all.
    Jits(Option<&'a str>),
    Command(&'a [String]),
}

/// What has been built for one architecture.
#[derive(Clone)]
struct Build {
    sframe: PathBuf,
    tests: PathBuf,
    programs: PathBuf,
    tarball: PathBuf,
    deb: PathBuf,
    python: PathBuf,
    /// The root with Java and Node, the programs, and the root with Ruby and PHP. Only their own job has these.
    jits: Vec<PathBuf>,
}

struct Guest {
    arch: Arch,
    name: String,
    has_newest_kernel: bool,
    /// It runs only the tests that need that.
    has_systemd: bool,
    image: Image,
    build: Build,
}

/// Runs the job on every architecture and kernel, or on those given. It must succeed on each.
pub fn run(arch: Option<Arch>, series: Option<Series>, job: &Job) -> Result<()> {
    let guests = prepare(
        &arch.map_or(Arch::ALL.into(), |arch| vec![arch]),
        &series.map_or(Series::ALL.into(), |series| vec![series]),
        job,
    )?;
    let qemu = Qemu::fetch()?;
    let (queue, outcomes) = (Mutex::new(guests.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        // A guest has two CPUs, but most tests keep only one busy.
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get).min(guests.len()) {
            scope.spawn(|| {
                while let Some(guest) = next() {
                    let start = Instant::now();
                    let outcome = guest.run(&qemu, job, guests.len() > 1);
                    outcomes.lock().unwrap().push((&guest.name, start.elapsed(), outcome));
                }
            });
        }
    });

    let mut failures = 0;
    for (name, time, outcome) in outcomes.into_inner().unwrap() {
        failures += usize::from(outcome.is_err());
        let outcome = outcome.unwrap_or_else(|error| format!("FAILED: {error:#}"));
        eprintln!("xtask: {name}, {} s: {outcome}", time.as_secs());
    }
    ensure!(failures == 0, "{failures} of {} guests failed", guests.len());
    Ok(())
}

fn prepare(arches: &[Arch], kernels: &[Series], job: &Job) -> Result<Vec<Guest>> {
    let environment = setup::ensure(&[setup::BUILD, setup::GUESTS])?;
    let mut guests = Vec::new();
    for &arch in arches {
        let images: Vec<_> =
            kernels.iter().map(|&series| Image::fetch(arch, series)).collect::<Result<_>>()?;
        let build = Build::new(&environment, arch, job)?;
        for (series, image) in kernels.iter().zip(images) {
            let name = format!("{}-{}", arch.name, series.name);
            let has_newest_kernel =
                Series::ALL.last().is_some_and(|newest| newest.name == series.name);
            guests.push(Guest {
                arch,
                name,
                has_newest_kernel,
                has_systemd: false,
                image,
                build: build.clone(),
            });
        }
        if let (Job::Tests(filter, matrix), Some(&series)) = (job, kernels.first())
            && filter.is_none_or(|it| {
                it.split(',').any(|it| it.len() > 3 && suites::UNDER_SYSTEMD.contains(it))
            })
            && (arch.is_host() || *matrix == Matrix::Full)
        {
            let (name, image) =
                (format!("{}-unit", arch.name), Image::fetch(arch, series)?.with_systemd(arch)?);
            guests.push(Guest {
                arch,
                name,
                has_newest_kernel: false,
                has_systemd: true,
                image,
                build,
            });
        }
    }
    // The longest first, so that the cores finish together.
    guests.sort_by_key(|guest| (guest.arch.is_host(), !guest.has_newest_kernel));
    Ok(guests)
}

impl Build {
    fn new(environment: &Environment, arch: Arch, job: &Job) -> Result<Self> {
        let toolchain = Toolchain::ensure(environment, arch)?;
        let mut cargo = toolchain.cargo("test");
        cargo.args(match job {
            Job::Oracle => ["--package=sframe-user", "--lib"],
            // As on the host, or the dependencies would be built again with other features.
            _ => ["--workspace", "--test=system"],
        });
        // With this runner, cargo prints the test binary's path instead of running it.
        cargo.arg("--config").arg(format!("target.{}.runner = 'echo'", arch.rust_target()));
        let tests = cargo.stderr(std::io::stderr()).read()?.into();
        let programs = programs::build(arch, Selection::Guest)?;
        let Packages { tarball, deb } = tasks::test_packages(environment, arch)?;
        Ok(Self {
            sframe: toolchain.sframe("debug")?,
            tests,
            programs,
            tarball,
            deb,
            python: setup::python::for_guest(arch)?,
            jits: match job {
                Job::Jits(_) => vec![
                    setup::jits::for_guest(arch)?,
                    programs::jits::build(arch)?,
                    setup::scripts::for_guest(arch)?,
                ],
                _ => Vec::new(),
            },
        })
    }

    /// The shell script that does the job in a guest.
    fn script(&self, job: &Job, guest: &Guest) -> Result<String> {
        let &Guest { arch, has_newest_kernel, has_systemd, .. } = guest;
        let folder = self.sframe.parent().context("sframe has no folder")?;
        let mut script = Command::new("env");
        script.arg(format!("PATH=/bin:/usr/bin:{}:{}", folder.display(), self.programs.display()));
        script.arg(format!("SFRAME_TEST_PROGRAMS={}", self.programs.display()));
        script.arg(format!("SFRAME_TEST_GUEST_PYTHON={}", self.python.display()));
        match job {
            _ if has_systemd => script
                .arg(format!("SFRAME_TEST_DEB={}", self.deb.display()))
                .arg(&self.tests)
                .args(["--nocapture", suites::UNDER_SYSTEMD]),
            Job::Command(words) => script.args(*words),
            Job::Jits(filter) => script
                .arg(format!("SFRAME_TEST_SLOWDOWN={SLOWDOWN}"))
                .arg(format!("SFRAME_TEST_NODE_SECONDS={NODE_SECONDS}"))
                .arg(format!("SFRAME_TEST_SCRIPT_SECONDS={SCRIPT_SECONDS}"))
                .arg(format!(
                    "SFRAME_TEST_GUEST_JITS={}:{}",
                    self.jits[0].display(),
                    self.jits[2].display()
                ))
                .arg(format!("SFRAME_TEST_JIT_PROGRAMS={}", self.jits[1].display()))
                .arg(&self.tests)
                .args(["--test-threads=1", "--nocapture"])
                .args(filter.map_or(suites::JITS_IN_GUESTS.to_vec(), |it| it.split(',').collect())),
            Job::Oracle => script
                .arg(format!("SFRAME_TEST_SLOWDOWN={SLOWDOWN}"))
                .arg(&self.tests)
                .args(["--test-threads=1", "--nocapture", "stacks::oracle::"])
                .args(suites::skipping(&["host::", "a_cpp_exception"])),
            // One at a time, because some profile the whole guest or take a CPU away.
            // Uncaptured, so that a failure is explained even if the guest dies later.
            Job::Tests(filter, matrix) => script
                .arg(format!("SFRAME_TEST_SLOWDOWN={SLOWDOWN}"))
                .arg(format!("SFRAME_TEST_TARBALL={}", self.tarball.display()))
                .arg(&self.tests)
                .args(["--test-threads=1", "--nocapture"])
                .args(suites::skipping(&suites::left_out_of_guest(
                    *matrix,
                    arch.is_host(),
                    has_newest_kernel,
                )))
                .args(filter.iter().flat_map(|filter| filter.split(','))),
        };
        Ok(format!("exec {}", script.line()))
    }
}

impl Guest {
    /// Returns a few words on the success.
    fn run(&self, qemu: &Qemu, job: &Job, label_lines: bool) -> Result<String> {
        let folder = paths::target()?.join("vm").join(&self.name);
        let _lock = setup::lock(&folder)?;
        let control = folder.join("last");
        if control.exists() {
            fs::remove_dir_all(&control)?;
        }
        let Build { sframe, tests, programs, tarball, deb, python, jits } = self.build.clone();
        let package = if self.has_systemd { deb } else { tarball };
        let (script, initramfs) = (self.build.script(job, self)?, control.join("initramfs"));
        self.image.write_initramfs(
            &[vec![sframe, tests, programs, package, python], jits].concat(),
            &script,
            &initramfs,
        )?;

        eprintln!("xtask: booting {}", self.name);
        let machine = qemu.machine(self.arch, &self.image, &control, &env::current_dir()?);
        let prefix = if label_lines { format!("{:12} | ", self.name) } else { String::new() };
        let status = watch::run(machine, &control, &prefix)?;
        fs::remove_file(initramfs)?;
        ensure!(status == 0, "exit status {status}");
        if let Job::Command(_) = job {
            return Ok("ok".to_owned());
        }
        let output = fs::read(control.join("stdout"))?;
        let output = String::from_utf8_lossy(&output);
        let summary = output.lines().find_map(|line| line.strip_prefix("test result: ok. "));
        let passed = summary.and_then(|summary| summary.split(';').next());
        Ok(passed.context("the tests gave no verdict")?.to_owned())
    }
}
