//! Makes one stack of a sample's native and script frames.

use std::sync::Arc;

use sframe_common::{address::CodeAddress, script::Entry, stop::Stop};

use super::{
    catalogue::{Catalogue, Known, Loaded},
    placement::{self, Placement, Role},
};
use crate::sampler::{
    kernel::{Frames, events::RawSample},
    process::{Code, Files, Image, Module, Space},
    stacks::Frame,
};

pub struct Weaver {
    pub catalogue: Catalogue,
    shown: Frames,
    /// Stands for native frames that are missing.
    gap: Arc<Module>,
    // These hold the sample at hand.
    entries: Vec<Entry>,
    functions: Vec<Arc<Known>>,
}

pub struct Woven<'a> {
    pub frames: Vec<Frame<'a>>,
    pub stop: Option<Stop>,
    pub script_frames: u64,
}

fn image<'a>(frame: &Frame<'a>) -> Option<&'a Arc<Image>> {
    match &frame.module.code {
        Code::File(image) => Some(image),
        _ => None,
    }
}

impl Weaver {
    pub fn new(catalogue: Catalogue, shown: Frames) -> Self {
        let gap = Module::new("[unknown]", Code::Unknown);
        Self { catalogue, shown, gap, entries: Vec::new(), functions: Vec::new() }
    }

    /// `native` are the user frames, `pointers` their SPs, and `stop` why they end. `None` if the
    /// stack stays as it is.
    pub fn weave<'a>(
        &'a mut self,
        raw: &RawSample,
        (space, files): (&Space, &mut Files),
        mut native: &[Frame<'a>],
        pointers: &[u64],
        mut stop: Option<Stop>,
    ) -> Option<Woven<'a>> {
        let origin = raw.header.origin;
        let described = raw.script().and_then(|(section, entries)| {
            let mapping = space.find(CodeAddress(section.code))?;
            let (module, bias) = space.module(mapping, files, [origin.tid, origin.pid]);
            let Code::File(image) = &module.code else { return None };
            let runtime = image.runtime.as_ref().filter(|_| image.table == section.table)?;
            let is_current = runtime.interpreter.start.wrapping_add(bias) == section.code;
            let pairs_frames = runtime.reader.as_ref().ok()?.pairs_frames();
            let loaded = Loaded { image, bias, language: runtime.language };
            is_current.then_some((loaded, pairs_frames, section.status.stop(), entries))
        });
        let Some((runtime, pairs_frames, script_stop, entries)) = described else {
            let is_early =
                self.shown != Frames::Native && stop.is_none() && native.iter().any(is_interpreter);
            let stop = Some(Stop::ScriptTooEarly);
            return is_early.then(|| Woven { frames: native.to_vec(), stop, script_frames: 0 });
        };
        self.entries.clear();
        self.entries.extend(entries);
        self.functions.clear();
        self.catalogue.look_up(&raw.header, runtime, &self.entries, &mut self.functions);

        let mut roles: Vec<_> = native.iter().map(|frame| role(frame, runtime.image)).collect();
        let place = |roles: &[Role], stop: Option<Stop>| match pairs_frames {
            true => {
                placement::in_pairs(self.functions.len(), roles, stop.or(script_stop).is_none())
            }
            false => placement::by_address(&self.entries, roles, pointers),
        };
        let mut placement = place(&roles, stop);
        let beyond = placement.runs.last().map_or(0, |(_, depth)| depth + 1);
        if let Some(root) =
            (beyond..native.len()).find(|at| starts_coroutines(&native[*at], runtime))
            && (beyond == 0 || placement.placed() == self.functions.len())
        {
            // Without a script frame, it may as well be in the middle of a switch.
            (native, stop) = (&native[..=root], (beyond == 0).then_some(Stop::BadScriptFrame));
            roles.truncate(native.len());
            placement = place(&roles, stop);
        }
        let is_ill_fitting = placement.has_gap || placement.placed() < self.functions.len();
        // A call that is starting has left what an earlier one wrote, and nothing has confirmed it.
        let is_checked = !pairs_frames && stop.is_none() && script_stop != Some(Stop::TooDeep);
        if is_ill_fitting && is_checked && placement::is_at_edge(&roles) {
            let stop = Some(Stop::BadScriptFrame);
            return Some(Woven { frames: native.to_vec(), stop, script_frames: 0 });
        }
        let is_nameless = self.functions.iter().any(|known| known.function.is_none());
        let stop = stop.or(script_stop).or(is_ill_fitting.then_some(Stop::BadScriptFrame));
        Some(Woven {
            frames: self.merge(native, &roles, &placement),
            stop: stop.or(is_nameless.then_some(Stop::ScriptUnreadable)),
            script_frames: self.functions.len() as u64,
        })
    }

    fn merge<'a>(
        &'a self,
        native: &[Frame<'a>],
        roles: &[Role],
        placement: &Placement,
    ) -> Vec<Frame<'a>> {
        let positions = self.entries.iter().filter(|it| !it.is_anchor()).map(|it| it.position);
        let mut script = self.functions.iter().zip(positions).map(|(known, position)| {
            let line = known.function.as_ref().map_or(0, |function| function.line(position));
            Frame { module: &known.module, address: line.into() }
        });
        let mut frames = Vec::with_capacity(native.len() + self.functions.len());
        let hides = self.shown == Frames::Script;
        let callees = |depths: std::ops::Range<usize>| {
            let is_shown = move |at: &usize| {
                !hides || !matches!(roles[*at], Role::Interpreter | Role::Runtime)
            };
            depths.filter(is_shown).map(|at| native[at])
        };
        let (mut next, mut left) = (0, self.functions.len());
        for (run, depth) in placement.runs.iter().filter(|(run, _)| !run.is_empty()) {
            // A step by frame pointer from generated code can pass over the interpreter's frame.
            frames.extend(callees(next..depth + usize::from(roles[*depth] == Role::Generated)));
            frames.extend(script.by_ref().take(run.len()));
            (next, left) = (depth + 1, left - run.len());
        }
        if left == 0 {
            frames.extend(&native[next..]);
            return frames;
        }
        // The rest are surely callers of the native frames up to the next call of the interpreter.
        let call = (next..native.len()).find(|depth| roles[*depth] == Role::Interpreter);
        frames.extend(callees(next..call.unwrap_or(native.len())));
        frames.extend(call.is_none().then_some(Frame { module: &self.gap, address: 0 }));
        frames.extend(script);
        frames
    }
}

fn role(frame: &Frame, runtime: &Arc<Image>) -> Role {
    match image(frame).filter(|image| image.table == runtime.table) {
        Some(_) if is_interpreter(frame) => Role::Interpreter,
        Some(_) => Role::Runtime,
        None if matches!(frame.module.code, Code::Generated(_)) => Role::Generated,
        None => Role::Other,
    }
}

fn starts_coroutines(frame: &Frame, runtime: Loaded) -> bool {
    let name = frame.module.path.file_name().unwrap_or_default().as_encoded_bytes();
    runtime.language.coroutine_libraries.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn is_interpreter(frame: &Frame) -> bool {
    let readable =
        image(frame).filter(|it| it.runtime.as_ref().is_some_and(|it| it.reader.is_ok()));
    readable.is_some_and(|it| it.interpreter().iter().any(|part| part.contains(&frame.address)))
}
