//! Tells from a file's symbols whether it holds V8, and which.

use anyhow::{Context as _, Result, ensure};

use super::{
    isolates::Isolates,
    offsets::{Offsets, Types, VERSIONS},
};
use crate::{
    runtimes::{Access, Bytes, Compiler, Jit, Language, Runtime},
    tables::{elf::Binary, symbols::Exports},
};

pub const LANGUAGE: Language = Language {
    name: "JavaScript",
    mark: "_[js]",
    shows_file: true,
    mapping: "[javascript]",
    frame_type: "v8js",
    colour: [170, 200, 70],
    file_prefix: "node",
    coroutine_libraries: &[],
};

const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
const MAX_BYTECODE_SIZES: u64 = 3 * 256;

struct V8(Offsets, Types);

pub fn recognise(binary: &Binary) -> Option<Runtime> {
    let symbols = Exports::of(binary, false);
    let number = |name: &str| {
        Some(u32::from_le_bytes(*binary.bytes_at(symbols.find(name)?.start).first_chunk()?))
    };
    let v8 =
        [number("_ZN2v88internal7Version6major_E")?, number("_ZN2v88internal7Version6minor_E")?];
    let landmark = symbols.find("_ZN2v87Isolate3NewERKNS0_12CreateParamsE")?;
    let offsets = VERSIONS.into_iter().find(|it| it.v8 == v8);
    let access = || -> Result<Access> {
        let known = VERSIONS.map(|it| it.node.to_string()).join(", ");
        let offsets =
            offsets.with_context(|| format!("sframe reads only those of Node {known}"))?;
        let types = types(binary, |name| number(&format!("v8dbg_{name}")))?;
        Ok(Access::Jit(Box::new(V8(offsets, types))))
    };
    let node = offsets.map(|it| format!(" of Node {}", it.node)).unwrap_or_default();
    Some(Runtime {
        language: &LANGUAGE,
        title: format!("V8 {}.{}{node}", v8[0], v8[1]),
        landmark,
        access: access().map_err(|error| error.to_string()),
    })
}

fn types(binary: &Binary, told: impl Fn(&str) -> Option<u32>) -> Result<Types> {
    let needed = |name: &str| told(name).with_context(|| format!("it has no symbol v8dbg_{name}"));
    ensure!(needed("TaggedSize")? == 8, "this build compresses its pointers");
    let kind = |name: &str| needed(&format!("type_{name}_TYPE")).map(|it| it as u16);
    let (code, instructions) = (kind("Code__CODE")?, kind("InstructionStream__INSTRUCTION_STREAM"));
    let sizes = Exports::of(binary, true).find(BYTECODE_SIZES).and_then(|it| {
        binary.bytes_at(it.start).get(..(it.end - it.start).min(MAX_BYTECODE_SIZES) as usize)
    });
    Ok(Types {
        shared: kind("SharedFunctionInfo__SHARED_FUNCTION_INFO")?,
        scope: kind("ScopeInfo__SCOPE_INFO")?,
        script: kind("Script__SCRIPT")?,
        debug: kind("DebugInfo__DEBUG_INFO")?,
        bytecode: kind("BytecodeArray__BYTECODE_ARRAY")?,
        interpreter_data: kind("InterpreterData__INTERPRETER_DATA")?,
        code,
        instructions: instructions.unwrap_or(code),
        byte_arrays: ["ByteArray__BYTE_ARRAY", "TrustedByteArray__TRUSTED_BYTE_ARRAY"]
            .map(|name| kind(name).ok()),
        code_header: told("class_Code__instruction_start__uintptr_t").map(u64::from),
        bytecode_start: needed("class_BytecodeArray__data__uintptr_t")?.into(),
        bytecode_sizes: sizes.unwrap_or_default().into(),
    })
}

impl Jit for V8 {
    fn attach(&self, _: &Binary, _: u64, _: &mut dyn Bytes) -> Result<Option<Box<dyn Compiler>>> {
        Ok(Some(Box::new(Isolates::new(self.0, self.1.clone()))))
    }
}
