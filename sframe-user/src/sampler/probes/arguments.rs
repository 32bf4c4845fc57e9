//! Where a probe's arguments are.

use anyhow::{Context as _, Result};
use sframe_common::{
    arch::{HOST, Machine},
    probe::{Locator, TEXT_BYTES, context, sign, space},
    rule::Register,
};

use super::field::{Field, Style};

/// That of C, of Go and of the kernel alike.
pub const RESULT_WORD: u16 = HOST.entry.word_of(0) as u16;

pub fn in_register(register: Register) -> Locator {
    Locator::at(HOST.entry.word_of(register) as u16 * 8)
}

#[derive(Clone, Copy)]
pub enum Convention {
    C,
    Go,
    SystemCall,
}

impl Convention {
    /// Those of the integer arguments.
    pub fn registers(self) -> &'static [Register] {
        match (HOST.machine, self) {
            (Machine::X86_64, Self::C) => &[5, 4, 1, 2, 8, 9],
            (Machine::X86_64, Self::Go) => &[0, 3, 2, 5, 4, 8, 9, 10, 11],
            (Machine::X86_64, Self::SystemCall) => &[5, 4, 1, 10, 8, 9],
            (Machine::Aarch64, Self::SystemCall) => &[0, 1, 2, 3, 4, 5],
            (Machine::Aarch64, _) => &[0, 1, 2, 3, 4, 5, 6, 7],
        }
    }

    /// Those of a function of no known type.
    pub fn fields(self, text_space: u8) -> Vec<Field> {
        let argument = |(position, register): (usize, &Register)| {
            Field::argument(
                position,
                Locator { sign: sign::UNKNOWN, ..in_register(*register) },
                text_space,
            )
        };
        let end = Field::of_end(sign::UNKNOWN, Style::Decimal, Some(text_space));
        self.registers().iter().enumerate().map(argument).chain(end).collect()
    }
}

/// A tracepoint's fields, after those that all have. `format` is its file in tracefs.
pub fn of_tracepoint(format: &str, is_system_call: bool) -> Vec<Field> {
    // Besides its number, newer kernels add copies of a system call's strings, as `__NAME_val`.
    let is_added = |line: &str| {
        line.contains(" __syscall_nr;") || (is_system_call && line.contains("__data_loc"))
    };
    let lines = format
        .lines()
        .filter(|line| line.contains("field:") && !line.contains(" common_") && !is_added(line));
    lines.enumerate().filter_map(|(position, line)| field(position, line, is_system_call)).collect()
}

/// Parses `field:TYPE NAME; offset:N; size:N; signed:N;`.
fn field(position: usize, line: &str, is_system_call: bool) -> Option<Field> {
    let part = |key: &str| line.split(';').find_map(|part| part.trim().strip_prefix(key));
    let number = |key| part(key)?.parse::<u16>().ok();
    let (kind, name) = part("field:")?.rsplit_once(' ')?;
    let (name, is_array) = name.split_once('[').map_or((name, false), |(name, _)| (name, true));
    let (offset, bytes) =
        (number("offset:").filter(|it| *it <= context::RECORD_BYTES - 8)?, number("size:")?);
    let in_record =
        |locator, text_bytes| Locator { text_bytes, text_space: space::RECORD, ..locator };
    // Its low half is where the text is.
    let relative = |addend| {
        in_record(Locator { addend, unused_bits: 48, ..Locator::at(offset) }, TEXT_BYTES as u16)
    };
    let (mut style, mut text_space) = (Style::Decimal, None);
    let locator = match kind.trim_start_matches("const ") {
        "__data_loc char[]" => relative(0),
        "__rel_loc char[]" => relative(u64::from(offset) + 4),
        "char" if is_array => in_record(Locator::constant(offset.into()), bytes.checked_add(1)?),
        _ if is_array && bytes == 4 && name.ends_with("addr") => {
            style = Style::Ipv4;
            Locator { unused_bits: 32, ..Locator::at(offset) }
        }
        _ if is_array || kind.contains('[') || !(1..=8).contains(&bytes) => return None,
        kind => {
            let declared = (bytes as u8 * 8, number("signed:")? != 0);
            let (bits, is_signed) = if is_system_call { integer(kind, name) } else { declared };
            style = style_of(kind, name, is_signed);
            let space = if is_system_call { space::USER } else { space::ANY };
            text_space = (bits == 64).then_some(space);
            // A system call's buffer need not end in a NUL, and holds what the program works on.
            let is_text = kind == "char *" && (!is_system_call || is_name(name));
            Locator {
                unused_bits: 64 - bits,
                sign: is_signed.into(),
                text_bytes: if is_text { TEXT_BYTES as u16 } else { 0 },
                text_space: space,
                ..Locator::at(offset)
            }
        }
    };
    Some(Field { name: name.to_owned(), position: Some(position), locator, style, text_space })
}

/// The bits and the sign of a system call's argument. Its record has a whole register for each.
fn integer(kind: &str, name: &str) -> (u8, bool) {
    match kind {
        _ if kind.contains('*') => (64, false),
        _ if name.ends_with("fd") => (32, true),
        "int" | "pid_t" | "clockid_t" | "mqd_t" | "key_t" | "key_serial_t" | "timer_t"
        | "__s32" => (32, true),
        "unsigned int" | "unsigned" | "u32" | "__u32" | "uid_t" | "gid_t" | "qid_t" | "rwf_t" => {
            (32, false)
        }
        "umode_t" => (16, false),
        _ => (64, ["long", "off_t", "loff_t"].contains(&kind)),
    }
}

fn style_of(kind: &str, name: &str, is_signed: bool) -> Style {
    match name {
        "ret" | "err" | "error" | "res" | "result" if is_signed => Style::Result,
        _ if kind == "umode_t" => Style::Octal,
        _ if kind.contains('*')
            || ["flag", "prot", "addr", "mask"].iter().any(|it| name.contains(it)) =>
        {
            Style::Hexadecimal
        }
        _ => Style::Decimal,
    }
}

fn is_name(field: &str) -> bool {
    ["name", "path", "file", "dir", "type", "special", "_root", "put_old"]
        .iter()
        .any(|it| field.contains(it))
}

/// A USDT argument, such as `-4@%edi`, `8@-16(%rbp)`, `4@$5`, `8@x1` or `8@[sp, 12]`.
pub fn of_usdt(machine: Machine, arguments: &str, argument: usize) -> Result<Locator> {
    let arguments = arguments.replace(", ", ",");
    let text = arguments
        .split_whitespace()
        .nth(argument)
        .with_context(|| format!("it has no arg{argument}"))?;
    let read = || {
        let (size, place) = text.split_once('@')?;
        let size = size.parse::<i8>().ok().filter(|size| (1..=8).contains(&size.unsigned_abs()))?;
        let memory = match machine {
            Machine::X86_64 => place
                .strip_suffix(')')
                .and_then(|place| place.split_once('('))
                .map(|(offset, base)| (base, offset)),
            Machine::Aarch64 => place
                .strip_prefix('[')
                .and_then(|place| place.strip_suffix(']'))
                .map(|inside| inside.split_once(',').unwrap_or((inside, ""))),
        };
        let number = |text: &str| {
            if text.is_empty() {
                Some(0)
            } else {
                text.trim_start_matches(['$', '#']).parse::<i64>().ok().map(|number| number as u64)
            }
        };
        let located = match (memory, register(machine, place)) {
            (Some((base, offset)), _) => Locator {
                addend: number(offset)?,
                is_address: 1,
                ..in_register(register(machine, base)?)
            },
            (None, Some(register)) => in_register(register),
            (None, None) => Locator::constant(number(place)?),
        };
        Some(Locator {
            unused_bits: 64 - size.unsigned_abs() * 8,
            sign: (size < 0).into(),
            ..located
        })
    };
    read().with_context(|| {
        format!(
            "arg{argument} is at {text:?}, which is not a register, a constant, \
             or an offset from a register"
        )
    })
}

fn register(machine: Machine, name: &str) -> Option<Register> {
    if machine == Machine::Aarch64 {
        return if name == "sp" {
            Some(31)
        } else {
            name.strip_prefix(['x', 'w'])?.parse().ok().filter(|number| *number < 31)
        };
    }
    let name = name.strip_prefix('%')?;
    let numbered = || {
        name.strip_prefix('r')?
            .trim_end_matches(['d', 'w', 'b'])
            .parse()
            .ok()
            .filter(|number| (8..16).contains(number))
    };
    let is_spelling_of = |base: &&str| {
        name.strip_prefix(['r', 'e']).unwrap_or(name) == *base
            || name.strip_suffix('l') == Some(base.trim_end_matches('x'))
    };
    let named = || {
        ["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"]
            .iter()
            .position(is_spelling_of)
            .map(|number| number as Register)
    };
    numbered().or_else(named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_usdt_argument() {
        let expect = |machine, text, argument, located: Locator, bits: u8, sign| {
            let expected = Locator { unused_bits: 64 - bits, sign, ..located };
            assert_eq!(of_usdt(machine, text, argument).unwrap(), expected, "{text} {argument}");
        };
        let at = |register, offset: i64| Locator {
            addend: offset as u64,
            is_address: 1,
            ..in_register(register)
        };
        let five = Locator::constant(5);
        let x86 = "-4@%edi 8@-16(%rbp) 4@$5 1@%sil 2@%r12w 8@(%rax) 8@name(%rip)";
        for (argument, (located, bits, is_signed)) in [
            (in_register(5), 32, 1),
            (at(6, -16), 64, 0),
            (five, 32, 0),
            (in_register(4), 8, 0),
            (in_register(12), 16, 0),
            (at(0, 0), 64, 0),
        ]
        .into_iter()
        .enumerate()
        {
            expect(Machine::X86_64, x86, argument, located, bits, is_signed);
        }
        assert!(
            of_usdt(Machine::X86_64, x86, 6).is_err() && of_usdt(Machine::X86_64, x86, 7).is_err()
        );
        let arm64 = "8@[x3, 12] -4@x1 4@5";
        for (argument, (located, bits, is_signed)) in
            [(at(3, 12), 64, 0), (in_register(1), 32, 1), (five, 32, 0)].into_iter().enumerate()
        {
            expect(Machine::Aarch64, arm64, argument, located, bits, is_signed);
        }
    }
}
