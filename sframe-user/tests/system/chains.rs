//! A chain of 40 distinct functions without frame pointers comes out exactly.

use std::fs;

use gimli::{BaseAddresses, EhFrame, NativeEndian, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::support::{SPIN_MS, chain, program, record};

/// The program's own frames: `main`, the links and `spin`.
const OWN_FRAMES: u64 = 42;

pub fn assert_walked_by_sframe_alone(name: &str) {
    let path = program(name);
    assert!(!has_eh_frame(&path, "link_20"), "{name} was built with .eh_frame");
    assert_walked_by(&path, "sframe");
}

#[test]
fn with_sframe_alone() {
    assert_walked_by_sframe_alone("chain-sframe");
}

#[test]
fn with_eh_frame_alone() {
    assert!(has_eh_frame(&program("chain"), "link_20"));
    assert_walked_by(&program("chain"), "eh_frame");
}

#[test]
fn at_a_fixed_address() {
    record(&[&program("chain-no-pie"), SPIN_MS]).assert_chain(&chain());
}

#[test]
fn the_kernel_does_the_steady_work() {
    let profile = record(&[&program("chain-sframe"), "2000"]);
    profile.assert_chain(&chain());
    let stats = &profile.stats;
    assert!(stats.finished_in_userspace < stats.samples / 4, "{stats:?}");
    assert_eq!(stats.lost, 0, "{stats:?}");
    assert!(0 < stats.table_rows && stats.table_rows < stats.table_bytes, "{stats:?}");
    assert!(stats.table_bytes < stats.map_bytes, "{stats:?}");
}

pub fn assert_walked_by(path: &str, source: &str) {
    let (profile, chain) = (record(&[path, SPIN_MS]), chain());
    profile.assert_chain(&chain);
    let expected = OWN_FRAMES * profile.count(|stack| stack.matches(&chain));
    assert!(profile.stats.frames_from(source) >= expected, "{expected}: {:?}", profile.stats);
}

fn has_eh_frame(path: &str, function: &str) -> bool {
    let bytes = fs::read(path).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let section = file.section_by_name(".eh_frame").unwrap();
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let address = file.symbol_by_name(function).unwrap().address();
    let table = EhFrame::new(section.data().unwrap(), NativeEndian);
    table.fde_for_address(&bases, address, EhFrame::cie_from_offset).is_ok()
}
