//! Makes one stack of a sample's native and script frames.

use std::sync::Arc;

use sframe_common::{
    address::CodeAddress,
    rule::Source,
    script::{Description, Entry},
    stop::Stop,
};

use super::{
    catalogue::{Catalogue, Known, Loaded, Places},
    compiled::{Compiled, Woven},
    late::Jit,
    placement::{self, Placement, Role},
};
use crate::runtimes::{Anchoring, CompiledFrames};
use crate::sampler::{
    kernel::{Frames, Shapes, events::RawSample},
    process::{Code, Files, Image, Module, Space},
    stacks::{Frame, walked::Walked},
};

pub struct Weaver {
    pub catalogue: Catalogue,
    pub shapes: Arc<Shapes>,
    shown: Frames,
    /// Stands for native frames that are missing.
    gap: Arc<Module>,
    // These hold the sample at hand.
    entries: Vec<Entry>,
    functions: Vec<Arc<Known>>,
    places: Vec<Option<Places>>,
}

fn image<'a>(frame: &Frame<'a>) -> Option<&'a Arc<Image>> {
    match &frame.module.code {
        Code::File(image) => Some(image),
        _ => None,
    }
}

impl Weaver {
    pub fn new(catalogue: Catalogue, shapes: Shapes, shown: Frames) -> Self {
        let gap = Module::new("[unknown]", Code::Unknown);
        let (entries, functions, places) = Default::default();
        Self { catalogue, shapes: Arc::new(shapes), shown, gap, entries, functions, places }
    }

    /// For a sample whose process has a JIT compiler that we read.
    pub fn compiled(&self, raw: &RawSample, space: &Space) -> Option<Compiled> {
        let attached = Arc::clone(space.compiler()?);
        let Description { table, code, .. } = attached.description;
        let section = raw.script().filter(|(it, _)| (it.table, it.code) == (table, code));
        let own = section.and_then(|(_, mut entries)| entries.next());
        let process = self.catalogue.process(&raw.header, table);
        let jit = Jit { attached, origin: raw.header.origin, process };
        Some(Compiled::new(jit, own))
    }

    /// The same as `weave`, for such a sample.
    pub fn weave_compiled<'a>(
        &'a mut self,
        compiled: &Compiled,
        (mut native, walked): (&[Frame<'a>], &mut [Walked]),
        mut stop: Option<Stop>,
    ) -> Woven<'a> {
        if let Some(depth) = compiled.false_step(native, walked) {
            (native, stop) = (&native[..=depth], Some(Stop::NoUnwindInfo));
            walked[depth].entry = Entry::NONE;
        }
        let walked = &walked[..native.len()];
        compiled.look_up(walked, &mut self.catalogue, &mut self.places);
        compiled.weave(
            (native, walked),
            &self.places,
            stop,
            (&self.shapes, self.shown == Frames::Script),
        )
    }

    /// `native` are the user frames, `walked` their SPs, and `stop` why they end. `None` if the
    /// stack stays as it is.
    pub fn weave<'a>(
        &'a mut self,
        raw: &RawSample,
        (space, files): (&Space, &mut Files),
        mut native: &[Frame<'a>],
        walked: &[Walked],
        mut stop: Option<Stop>,
    ) -> Option<Woven<'a>> {
        let origin = raw.header.origin;
        let described = raw.script().and_then(|(section, entries)| {
            let mapping = space.find(CodeAddress(section.code))?;
            let (module, bias) = space.module(mapping, files, [origin.tid, origin.pid]);
            let Code::File(image) = &module.code else { return None };
            let runtime = image.runtime.as_ref().filter(|_| image.table == section.table)?;
            let is_current = runtime.landmark.start.wrapping_add(bias) == section.code;
            let reader = runtime.reader()?;
            let loaded = Loaded { image, bias, language: runtime.language };
            is_current.then_some((loaded, reader, section.status.stop(), entries))
        });
        let Some((runtime, reader, script_stop, entries)) = described else {
            let is_early =
                self.shown != Frames::Native && stop.is_none() && native.iter().any(is_interpreter);
            let stop = Some(Stop::ScriptTooEarly);
            return is_early.then(|| Woven { frames: native.to_vec(), stop, script_frames: 0 });
        };
        self.entries.clear();
        self.entries.extend(entries);
        self.functions.clear();
        self.catalogue.look_up(&raw.header, runtime, &self.entries, &mut self.functions);
        self.entries.retain(|it| it.is_frame() || it.is_anchor());

        let pointers: Vec<_> = walked.iter().map(|frame| frame.sp).collect();
        let mut roles: Vec<_> = native.iter().map(|frame| role(frame, runtime.image)).collect();
        if let Some(compiled) = reader.compiled_frames() {
            forget_stale_position(&mut self.entries, &roles);
            adopt_generated(&mut roles, walked, compiled);
        }
        let anchoring = reader.anchoring();
        // A runtime that is shutting down frees what would have told us that it runs nothing.
        let is_idle = anchoring == Anchoring::ByCount
            && self.entries.is_empty()
            && !roles.contains(&Role::Interpreter);
        let script_stop = script_stop.filter(|_| !is_idle);
        let place = |roles: &[Role], stop: Option<Stop>| {
            let is_whole = stop.or(script_stop).is_none();
            match anchoring {
                Anchoring::ByAddress => placement::by_address(&self.entries, roles, &pointers),
                Anchoring::ByCount => placement::by_count(&self.entries, roles, is_whole),
                Anchoring::EachFrame => placement::in_pairs(self.functions.len(), roles, is_whole),
            }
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
        let is_cut = matches!(script_stop, Some(Stop::TooDeep | Stop::OutOfTime));
        let is_checked = anchoring != Anchoring::EachFrame && stop.is_none() && !is_cut;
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
        let positions = self.entries.iter().filter(|it| it.is_frame()).map(|it| it.position);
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
            let stays = roles[*depth] == Role::Generated || placement.has_no_call;
            frames.extend(callees(next..depth + usize::from(stays)));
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

/// Compiled code records its place only before a call that may look at it, such as one that makes a
/// script frame. Until then the frame has an earlier place, or what another frame has left behind.
fn forget_stale_position(entries: &mut [Entry], roles: &[Role]) {
    let runner = roles.iter().find(|it| matches!(it, Role::Generated | Role::Interpreter));
    if let (Some(Role::Generated), Some(innermost)) = (runner, entries.first_mut()) {
        innermost.position = -1;
    }
}

/// The generated code that a runtime runs is as much its own as that in its file.
fn adopt_generated(roles: &mut [Role], walked: &[Walked], compiled: CompiledFrames) {
    for depth in (1..roles.len()).rev() {
        let is_usual = walked[depth - 1].word.source_code() == Source::Runtime as u8;
        if let [role @ Role::Generated, Role::Runtime | Role::Interpreter] =
            &mut roles[depth - 1..=depth]
        {
            let is_call = is_usual && compiled == CompiledFrames::InInterpreter;
            *role = if is_call { Role::Interpreter } else { Role::Runtime };
        }
    }
}

fn starts_coroutines(frame: &Frame, runtime: Loaded) -> bool {
    let name = frame.module.path.file_name().unwrap_or_default().as_encoded_bytes();
    runtime.language.coroutine_libraries.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn is_interpreter(frame: &Frame) -> bool {
    image(frame).is_some_and(|it| it.interpreter().iter().any(|part| part.contains(&frame.address)))
}
