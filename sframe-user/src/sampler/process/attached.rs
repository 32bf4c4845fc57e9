//! A JIT compiler in one process.

use std::sync::Arc;

use sframe_common::script::Description;

use super::Image;
use crate::{
    runtimes::{Compiler, Language, Live},
    sys::patience::{self, Subject},
};

pub struct Attached {
    pub language: &'static Language,
    pub description: Description,
    pub compiler: Box<dyn Compiler>,
}

impl Attached {
    /// `None` if the image has no such runtime, or the process is not ready yet.
    pub fn to(pid: u32, image: &Arc<Image>, bias: u64) -> Option<Result<Arc<Self>, String>> {
        let runtime = image.runtime.as_ref().filter(|it| it.jit().is_some())?;
        let theirs = Arc::clone(image);
        let attach = move || {
            let (jit, binary) = (theirs.runtime.as_ref()?.jit()?, theirs.tables.binary());
            theirs
                .file()
                .while_unchanged(|| jit.attach(binary, bias, &mut Live([pid; 2])).transpose())
        };
        let attached = patience::attempt(Subject::Process(pid), attach)??.map(|compiler| {
            let mut description = runtime.blank_description(image.table, bias);
            compiler.describe(&mut description);
            Arc::new(Self { language: runtime.language, description, compiler })
        });
        Some(attached.map_err(|error| error.to_string()))
    }
}
