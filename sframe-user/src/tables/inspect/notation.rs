//! Rules as text, in the notation of `readelf --sframe`.

use sframe_common::{
    arch::Arch,
    rule::{Action, Cfa, Place, Register},
};

use crate::tables::sframe::{Base, Header, Recovery, Row, Rules, Version};

pub const RA_UNDEFINED: &str = "RA undefined";

pub const FLAG_NAMES: [(u8, &str); 3] = [
    (Header::FDE_SORTED, "SFRAME_F_FDE_SORTED"),
    (Header::FRAME_POINTER, "SFRAME_F_FRAME_POINTER"),
    (Header::FDE_FUNC_START_PCREL, "SFRAME_F_FDE_FUNC_START_PCREL"),
];

pub fn flags(header: &Header) -> Vec<&'static str> {
    FLAG_NAMES.iter().filter(|(flag, _)| header.has(*flag)).map(|(_, name)| *name).collect()
}

fn register_name(number: u32, (sp, fp): (u32, u32)) -> String {
    match number {
        _ if number == sp => "sp".to_owned(),
        _ if number == fp => "fp".to_owned(),
        _ => format!("r{number}"),
    }
}

/// The CFA, FP and RA columns of an SFrame row. `None` where the return address is undefined.
pub fn sframe_columns(header: &Header, row: &Row, rules: Rules) -> Option<[String; 3]> {
    let Rules::Frame { cfa, ra, fp } = rules else { return None };
    let text = |Recovery { base, offset, is_loaded }, is_cfa: bool| {
        let Base::Register(number) = base else { return format!("c{offset:+}") };
        let name = register_name(number, header.abi.sp_and_fp());
        match (row.is_flex, is_loaded) {
            (true, true) => format!("({name}{offset:+})"),
            (true, false) => format!("{name}{offset:+}"),
            // readelf writes `sp+-16` here.
            _ if is_cfa => format!("{name}+{offset}"),
            _ => name,
        }
    };
    let has_fixed_ra = header.fixed_ra_offset != 0;
    let ra = match ra {
        Some(ra) => text(ra, false),
        None if fp.is_some() && (row.is_flex || !has_fixed_ra) => "U".to_owned(),
        // The only readelf that reads V1 has no `f`.
        None if has_fixed_ra && header.version != Version::V1 => "f".to_owned(),
        None => "u".to_owned(),
    };
    let fp = match fp {
        Some(fp) => text(fp, false),
        None if header.fixed_fp_offset != 0 => "f".to_owned(),
        None => "u".to_owned(),
    };
    Some([text(cfa, true), fp, if row.ra_is_mangled { ra + "[s]" } else { ra }])
}

/// A flattened rule.
#[derive(serde::Serialize)]
pub struct Described {
    /// `step`, or what the walker does instead.
    pub action: &'static str,
    #[serde(flatten)]
    pub step: Option<Columns>,
}

#[derive(serde::Serialize)]
pub struct Columns {
    pub cfa: String,
    pub fp: String,
    pub ra: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rbx: Option<String>,
}

pub fn describe(arch: &Arch, action: Action) -> Described {
    let name =
        |register: Register| register_name(register.into(), (arch.sp.into(), arch.fp.into()));
    let place = |place| match place {
        Place::Unchanged => "u".to_owned(),
        Place::Unknown => "?".to_owned(),
        Place::AtCfa(offset) => format!("c{offset:+}"),
        Place::Cfa(offset) => format!("=c{offset:+}"),
        Place::AtRegister(register, offset) => format!("({}{offset:+})", name(register)),
        Place::Register(register, offset) => format!("{}{offset:+}", name(register)),
    };
    let (action, step) = match action {
        Action::Step(step) => ("step", Some(step)),
        Action::AfterClone(step) => ("step_unless_new_thread", Some(step)),
        Action::Callback(step) => ("go_callback", Some(step)),
        Action::Injected(step) => ("go_injected", Some(step)),
        Action::CallIntoC(step) => ("go_call_into_c", Some(step)),
        Action::Root | Action::PlantedRoot => ("outermost", None),
        Action::Signal => ("signal_frame", None),
        Action::FramePointer => ("frame_pointer", None),
        Action::Stop(stop) => (stop.name(), None),
    };
    let step = step.map(|step| Columns {
        cfa: match step.cfa {
            Cfa::Register(register, offset) => format!("{}{offset:+}", name(register)),
            Cfa::Loaded { register, offset, addend: 0 } => {
                format!("({}{offset:+})", name(register))
            }
            Cfa::Loaded { register, offset, addend } => {
                format!("({}{offset:+}){addend:+}", name(register))
            }
            Cfa::LoadedTwice { register, offset, second, addend } => {
                format!("(({}{offset:+}){second:+}){addend:+}", name(register))
            }
            Cfa::Indexed { index, offset, addend } => {
                format!("(sp+8*{}{offset:+}){addend:+}", name(index))
            }
        },
        fp: place(step.fp),
        ra: place(step.ra),
        rbx: (arch.bx.is_some() && step.bx != Place::Unknown).then(|| place(step.bx)),
    });
    Described { action, step }
}

impl std::fmt::Display for Described {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.step {
            Some(Columns { cfa, fp, ra, .. }) => write!(out, "CFA {cfa}, FP {fp}, RA {ra}"),
            None => out.write_str(self.action),
        }
    }
}
