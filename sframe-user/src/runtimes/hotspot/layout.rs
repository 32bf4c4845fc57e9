//! What the kernel is told of a JVM.

use anyhow::{Context as _, Result};
use sframe_common::{
    arch::{HOST, Machine},
    script::hotspot::{Field, Layout},
};

use super::{method::Methods, structures::Structures};

const ODD: &str = "its structures are laid out in an unknown way";
pub const CODE: &str = "CodeBlob::_code_begin CodeBlob::_code_offset";

pub fn layout(version: u32, told: &Structures, methods: &Methods) -> Result<Layout> {
    let block_bytes = told.size("HeapBlock")?;
    let within = |start: u64, names| {
        let member = told.member(names)?;
        Field::new(start.saturating_add(member.offset), member.bytes).context(ODD)
    };
    let blob = |names| within(block_bytes, names);
    let near = |offset: u64| u8::try_from(offset).context(ODD);
    let (memory, map) = (told.offset("CodeHeap::_memory")?, told.offset("CodeHeap::_segmap")?);
    // The hash shares a word with the count of references, and is its upper half.
    let shared_hash = |_| told.offset("Symbol::_hash_and_refcount").map(|it| it.saturating_add(2));

    let mut layout = Layout {
        heaps: told.offset("CodeCache::_heaps CodeCache::_heap")?,
        has_one_heap: told.member("CodeCache::_heaps").is_err().into(),
        java_heap: told.offset("Universe::_collectedHeap")?,
        collections: told.offset("CollectedHeap::_total_collections")?.try_into().context(ODD)?,

        list_length: within(0, "GrowableArrayBase::_len GenericGrowableArray::_len")?,
        list_data: within(0, "GrowableArray<int>::_data")?,
        heap_start: within(memory, "VirtualSpace::_low_boundary")?,
        heap_end: within(memory, "VirtualSpace::_high_boundary")?,
        heap_map: within(map, "VirtualSpace::_low")?,
        heap_shift: within(0, "CodeHeap::_log2_segment_size")?,

        block_bytes: near(block_bytes)?.into(),
        block_used: within(0, "HeapBlock::Header::_used")?,
        blob_name: blob("CodeBlob::_name")?,
        blob_size: blob("CodeBlob::_size")?,
        blob_code: blob(CODE)?,
        frame_words: blob("CodeBlob::_frame_size")?,
        frame_complete: blob("CodeBlob::_frame_complete_offset")?,
        verified_entry: blob("nmethod::_verified_entry_point nmethod::_verified_entry_offset")?,
        stubs: blob("nmethod::_stub_offset")?,
        compile_id: blob("nmethod::_compile_id")?,
        deoptimised: [
            blob(
                "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset nmethod::_deoptimize_offset",
            )?,
            blob(
                "CompiledMethod::_deopt_mh_handler_begin nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset",
            )?,
        ],
        original_pc: blob("nmethod::_orig_pc_offset")?,
        header_bytes: 0,

        method_constant: near(methods.constant.offset)?,
        constant_pool: near(methods.pool.offset)?,
        constant_name: near(methods.name.offset)?,
        constant_code_size: near(methods.code_size.offset)?,
        constant_bytes: near(methods.constant_bytes)?,
        pool_class: near(methods.class.offset)?,
        pool_bytes: near(methods.pool_bytes)?,
        class_name: near(methods.class_name.offset)?,
        symbol_hash: near(told.offset("Symbol::_identity_hash").or_else(shared_hash)?)?,

        symbol_length: near(methods.symbol_length.offset)?,
        symbol_body: near(methods.symbol_body)?,

        // The tables do not tell these.
        bytecode_slot: match HOST.machine {
            _ if version == 8 => 56,
            Machine::X86_64 => 64,
            Machine::Aarch64 => 72,
        },
        sender_register: if HOST.machine == Machine::Aarch64 && version >= 20 { 19 } else { 13 },
        unused: Default::default(),
    };
    let Layout { blob_name, verified_entry, stubs, compile_id, original_pc, .. } = layout;
    let last = [blob_name, verified_entry, stubs, compile_id, original_pc].into_iter();
    layout.header_bytes = last.chain(layout.deoptimised).map(Field::end).max().unwrap_or(0);
    Ok(layout)
}
