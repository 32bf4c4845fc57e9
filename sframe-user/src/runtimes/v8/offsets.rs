//! Where each version of V8 keeps what names a frame. Its `v8dbg_` symbols tell only some of this,
//! under names that change.

/// In bytes, unless they are indices.
#[derive(Clone, Copy)]
pub struct Offsets {
    pub v8: [u32; 2],
    pub node: u32,
    pub function_shared: u8,
    pub shared_name: u64,
    pub shared_script: u8,
    pub shared_number: u8,
    pub bytecode_positions: u64,
    /// Where a scope's variables begin.
    pub scope_variables: u64,
    /// Optimised code has its deoptimisation data here, and baseline code its bytecode.
    pub code_data: u64,
    pub code_positions: u64,
    /// Its kind is in the low four bits.
    pub code_flags: u64,
    pub code_size: u64,
    /// In the table of safepoints.
    pub safepoint_count: u64,
    /// The kind of Maglev's code, where we can read what that has inlined.
    pub maglev: Option<u64>,
    /// Indices in the deoptimisation data.
    pub literals: u64,
    pub owner: u64,
    pub inlinings: u64,
}

const NODE_18: Offsets = Offsets {
    v8: [10, 2],
    node: 18,
    function_shared: 24,
    shared_name: 16,
    shared_script: 32,
    shared_number: 52,
    bytecode_positions: 32,
    scope_variables: 32,
    code_data: 16,
    code_positions: 24,
    code_flags: 48,
    code_size: 40,
    safepoint_count: 0,
    maglev: None,
    literals: 2,
    owner: 6,
    inlinings: 7,
};
const NODE_20: Offsets = Offsets { v8: [11, 3], node: 20, code_size: 56, ..NODE_18 };
const NODE_22: Offsets = Offsets {
    v8: [12, 4],
    node: 22,
    function_shared: 32,
    bytecode_positions: 24,
    code_data: 8,
    code_positions: 16,
    code_size: 52,
    ..NODE_20
};
const NODE_24: Offsets = Offsets {
    v8: [13, 6],
    node: 24,
    shared_name: 24,
    shared_script: 40,
    shared_number: 60,
    scope_variables: 48,
    code_flags: 52,
    code_size: 56,
    safepoint_count: 4,
    maglev: Some(11),
    literals: 3,
    owner: 7,
    inlinings: 8,
    ..NODE_22
};

/// Each has a test against its own stack traces.
pub const VERSIONS: [Offsets; 4] = [NODE_18, NODE_20, NODE_22, NODE_24];

// These are the same in all.
pub const LENGTH: u64 = 8;
pub const ELEMENTS: u64 = 16;
pub const SCOPE_LOCALS: u64 = 24;
pub const SCRIPT_SOURCE: u64 = 8;
pub const SCRIPT_NAME: u64 = 16;
pub const SCRIPT_FIRST_LINE: u64 = 24;
pub const SCRIPT_ID: u8 = 64;
/// Before V8 12, a function that is being debugged has its script one step further.
pub const DEBUG_SCRIPT: u64 = 24;
/// Where a wrapper has what it wraps: instructions their code, and others a function or bytecode.
pub const WRAPPED: u64 = 8;
/// Indices in the deoptimisation data. Each exit has three, and its translation's start is the second.
pub const TRANSLATIONS: u64 = 0;
pub const INLINED_COUNT: u64 = 1;
pub const FIRST_EXIT: u64 = 12;
pub const CODE_START: u64 = 40;

/// What the symbols of a build tell.
#[derive(Clone)]
pub struct Types {
    pub shared: u16,
    pub scope: u16,
    pub script: u16,
    pub debug: u16,
    pub bytecode: u16,
    pub interpreter_data: u16,
    pub code: u16,
    /// That of the object that holds instructions. Before V8 11 it is the code itself.
    pub instructions: u16,
    pub byte_arrays: [Option<u16>; 2],
    /// Before V8 11, where the instructions begin in their object.
    pub code_header: Option<u64>,
    pub bytecode_start: u64,
    /// The bytes of each bytecode, in three tables for the three widths of operands.
    pub bytecode_sizes: Box<[u8]>,
}
