//! Programs whose only table is `.debug_frame`.

use crate::chains::assert_walked_by;
use crate::support::{Scratch, program, text};

#[test]
fn plain() {
    assert_walked_by(&program("chain-debug-frame"), "debug_frame");
}

#[test]
fn compressed() {
    for name in ["chain-debug-frame-zlib", "chain-debug-frame-zstd"] {
        assert_walked_by(&program(name), "debug_frame");
    }
}

#[test]
fn in_a_debug_file() {
    let scratch = Scratch::new();
    scratch.run(
        "objcopy --only-keep-debug $P/chain-debug-frame chain.debug
         objcopy --strip-all --add-gnu-debuglink=chain.debug $P/chain-debug-frame chain",
    );
    assert_walked_by(&text(&scratch.path("chain")), "debug_frame");
}
