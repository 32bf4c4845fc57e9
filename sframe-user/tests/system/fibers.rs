//! Stacks that are not a thread's own.

use crate::support::{MAIN, Profile, SPIN_MS, Stack, program, record};

fn fibers(mode: &str) -> Profile {
    record(&[&program("fibers"), SPIN_MS, mode])
}

#[test]
fn a_root_counts_where_the_code_bears_it_out() {
    fibers("null").assert_chain("endless;spin");
    fibers("planted").assert_chain("planted;body;spin");
    fibers("lost").assert_all(
        "cut",
        |stack: &Stack| stack.spins_in("spin"),
        |stack| stack.stop.as_deref() == Some("bad_return_address") && stack.matches("body;spin"),
    );
}

#[test]
fn a_table_that_takes_two_loads_leads_to_the_resumer() {
    fibers("linked").assert_chain(&format!("{MAIN};run_linked;body;spin"));
}
