//! Tells from a disagreement which known toolchain fault made it. `docs/sframe.md` has the
//! list.

use serde::Serialize;
use sframe_common::{
    arch::Arch,
    rule::{Action, Cfa, Place},
};

use crate::tables::rows::Disagreement;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Cause {
    pub trap: &'static str,
    pub cause: &'static str,
    pub cure: &'static str,
}

const NEWER_ASSEMBLER: &str =
    "assemble and link with binutils 2.46 or later, or build that file without --gsframe";

pub fn likeliest(arch: &Arch, section: Option<&str>, found: &Disagreement) -> Cause {
    let unusual = |cause| Cause { trap: "A1", cause, cure: NEWER_ASSEMBLER };
    let (ours, theirs) = match (section, found.sframe, found.eh_frame) {
        _ if found.is_plt_got => {
            return Cause {
                trap: "L7",
                cause: "GNU ld 2.44 to 2.46 says that these stubs push a word, but they only jump",
                cure: "compile with -fno-plt, which leaves fewer stubs; sframe itself repairs this row",
            };
        }
        (Some(".plt" | ".plt.sec"), ..) => {
            return Cause {
                trap: "L7",
                cause: "GNU ld up to 2.43 gives IBT stubs the rows of other stubs",
                cure: "assemble and link with binutils 2.44 or later",
            };
        }
        (_, Action::Step(ours), Action::Step(theirs)) => (ours, theirs),
        (_, _, Action::Root) => {
            return unusual("the assembler ignored that the return address is undefined");
        }
        _ => {
            return unusual(
                "the assembler made a plain row of a rule that this SFrame version cannot express",
            );
        }
    };
    let is_plain =
        matches!(theirs.cfa, Cfa::Register(base, _) if base == arch.sp || base == arch.fp);
    let is_plain_ra = theirs.ra == Place::AtCfa(-8) || theirs.ra == Place::Register(arch.ra, 0);
    if ours.cfa != theirs.cfa && !is_plain {
        unusual(
            "the CFA is on another register, which binutils 2.40 writes as SP; -fstack-clash-protection does this",
        )
    } else if ours.ra != theirs.ra && ours.cfa == theirs.cfa && (!is_plain_ra || arch.bx.is_none())
    {
        Cause {
            trap: "A1",
            cause: "the return address is not in its usual place, which the assembler ignored",
            cure: "use .cfi_offset or .cfi_register rather than an expression, and binutils 2.46 or later",
        }
    } else if ours.fp != theirs.fp && ours.fp == Place::Unknown {
        Cause {
            trap: "A7",
            cause: "gas 2.46 writes a nonsense register for an FP that is given by an expression on SP",
            cure: "use .cfi_offset for the frame pointer",
        }
    } else if ours.fp != theirs.fp && !matches!(theirs.fp, Place::AtCfa(_) | Place::Unchanged) {
        unusual("the frame pointer is in another register, which the assembler ignored")
    } else {
        Cause {
            trap: "A2",
            cause: "the assembler mistranslated valid CFI: nested .cfi_remember_state, two directives at one \
                    address, .cfi_same_value or .cfi_restore",
            cure: "state the whole rule there with .cfi_def_cfa and .cfi_offset",
        }
    }
}
