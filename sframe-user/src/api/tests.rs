use super::{ErrorKind, Profiler, Scope, read_sframe};
use crate::sampler::kernel::max_frequency;

#[test]
fn failures_have_kinds() {
    let folder = tempfile::tempdir().unwrap();
    let [missing, text] = ["missing/file", "text"].map(|name| folder.path().join(name));
    std::fs::write(&text, "not a program").unwrap();
    assert_eq!(read_sframe(&missing).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(read_sframe(&text).unwrap_err().kind(), ErrorKind::InvalidData);

    let start = |scope, hertz| Profiler::start(scope, hertz).err().map(|error| error.kind());
    let own = || Scope::Processes(vec![std::process::id()]);
    assert_eq!(start(own(), 0), Some(ErrorKind::InvalidInput));
    assert_eq!(start(own(), max_frequency() + 1), Some(ErrorKind::InvalidInput));
    assert_eq!(start(Scope::Processes(vec![1 << 30]), 99), Some(ErrorKind::NotFound));
    assert_eq!(start(Scope::Cgroup(missing.clone()), 99), Some(ErrorKind::NotFound));
    let without_privilege = || {
        let mut held = rustix::thread::capabilities(None).unwrap();
        held.effective = rustix::thread::CapabilitySet::empty();
        rustix::thread::set_capabilities(None, held).unwrap();
        start(own(), 99)
    };
    let refused = std::thread::scope(|scope| scope.spawn(without_privilege).join().unwrap());
    assert_eq!(refused, Some(ErrorKind::PermissionDenied));

    let profile = Profiler::start(own(), 99).unwrap().stop().unwrap();
    assert_eq!(profile.write_pprof(&missing).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(profile.write_pprof(&folder).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(profile.write_pprof("/dev/full").unwrap_err().kind(), ErrorKind::Other);
}
