//! Tells from a file's symbols whether it holds CPython, and which.

use anyhow::{Context as _, Result, ensure};
use sframe_common::script::python::Global;

use super::{function::Python, offsets::Offsets};
use crate::{
    runtimes::{Access, Language, Runtime},
    tables::{elf::Binary, symbols::Exports},
};

pub const LANGUAGE: Language = Language {
    name: "Python",
    mark: "_[py]",
    shows_file: true,
    mapping: "[python]",
    frame_type: "cpython",
    colour: [90, 190, 90],
    file_prefix: "python",
    coroutine_libraries: &["_greenlet.", "greenlet."],
};

/// Before 3.11 no variable has the version. Each of these came with one.
const NEWCOMERS: [(&str, u8); 3] =
    [("PyModule_AddObjectRef", 10), ("PyCMethod_New", 9), ("PyConfig_InitPythonConfig", 8)];
const RELEASE_CANDIDATE: u8 = 0xc;

pub fn recognise(binary: &Binary) -> Option<Runtime> {
    // A static program may export nothing. This section says that its own symbols are worth reading.
    let symbols = Exports::of(binary, !binary.sections(".PyRuntime").is_empty());
    let interpreter =
        symbols.find("_PyEval_EvalFrameDefault").or_else(|| symbols.find("PyEval_EvalFrameEx"))?;
    let is_free_threaded = symbols.find("_Py_DecRefShared").is_some();
    let exact = symbols.find("Py_Version").and_then(|it| binary.bytes_at(it.start).first_chunk());
    let (number, version, is_final) = match exact {
        Some(&[release, micro, minor, major]) => {
            let threading = if is_free_threaded { "t" } else { "" };
            let is_final = release >> 4 >= RELEASE_CANDIDATE;
            let stage = if is_final { "" } else { " pre-release" };
            let number = format!("{major}.{minor}.{micro}{threading}{stage}");
            (number, format!("{major}.{minor}{threading}"), is_final)
        }
        None => {
            let minor = NEWCOMERS.iter().find(|(name, _)| symbols.find(name).is_some());
            let version = minor.map_or("3.7 or older".to_owned(), |(_, it)| format!("3.{it}"));
            (version.clone(), version, true)
        }
    };
    let reader = || -> Result<Access> {
        let offsets = Offsets::of(&version).filter(|_| is_final).with_context(|| {
            format!("sframe reads only {}", Offsets::versions().collect::<Vec<_>>().join(", "))
        })?;
        Ok(Access::Interpreter(Box::new(read(binary, &symbols, &offsets)?)))
    };
    Some(Runtime {
        language: &LANGUAGE,
        title: format!("CPython {number}"),
        landmark: interpreter,
        access: reader().map_err(|error| error.to_string()),
    })
}

fn read(binary: &Binary, symbols: &Exports, offsets: &Offsets) -> Result<Python> {
    let global = |name: &str| {
        let own = symbols.find(name).with_context(|| format!("it has no symbol {name}"))?.start;
        let slot = symbols.slot_of(name);
        anyhow::Ok((
            own,
            Global { address: slot.unwrap_or(own), is_indirect: slot.is_some().into() },
        ))
    };
    let ((state, runtime), (_, code_type)) = (global("_PyRuntime")?, global("PyCode_Type")?);
    let mut python = offsets.reader();
    (python.layout.runtime, python.layout.code_type) = (runtime, code_type);

    let state = binary.bytes_at(state);
    let told = |place: usize| Some(u64::from_le_bytes(*state.get(place..)?.first_chunk()?));
    for (field, ours, place) in offsets.told() {
        let theirs = told(place).and_then(|it| u32::try_from(it).ok());
        let theirs = theirs.filter(|_| state.starts_with(b"xdebugpy"));
        let theirs = theirs.context("it does not tell its offsets, as its version should")?;
        // These structures are large and private, and patch releases move their fields.
        match field {
            "runtime.interpreters" => python.layout.runtime_interpreters = theirs,
            "interpreter.next" => python.layout.interpreter_next = theirs,
            "interpreter.threads" => python.layout.interpreter_threads = theirs,
            _ => ensure!(theirs == ours, "this build has {field} at {theirs}, not at {ours}"),
        }
    }
    Ok(python)
}
