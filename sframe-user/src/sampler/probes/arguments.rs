//! Where a probe's arguments are.

use anyhow::{Context as _, Result};
use sframe_common::{
    arch::{HOST, Machine},
    config::Probe,
    rule::Register,
};

fn in_register(register: Register) -> Probe {
    Probe {
        context_offset: HOST.entry.word_of(register) as u32 * 8,
        reads_context: 1,
        ..Probe::default()
    }
}

/// A function's integer argument, by the C calling convention.
pub fn of_function(argument: Option<usize>) -> Result<Probe> {
    let Some(argument) = argument else { return Ok(Probe::default()) };
    let registers: &[Register] = match HOST.machine {
        Machine::X86_64 => &[5, 4, 1, 2, 8, 9],
        Machine::Aarch64 => &[0, 1, 2, 3, 4, 5, 6, 7],
    };
    let register = registers.get(argument).with_context(|| {
        format!("only arg0 to arg{} are passed in registers", registers.len() - 1)
    })?;
    Ok(in_register(*register))
}

/// A tracepoint's field, counted after those that all have. `format` is its file in tracefs.
pub fn of_tracepoint(format: &str, argument: usize) -> Result<Probe> {
    let fields = format.lines().filter(|line| {
        line.contains("field:") && !line.contains(" common_") && !line.contains(" __syscall_nr;")
    });
    let field = fields
        .clone()
        .nth(argument)
        .with_context(|| format!("it has only {} arguments", fields.count()))?;
    let number = |key: &str| {
        field.split(';').find_map(|part| part.trim().strip_prefix(key)?.parse::<u32>().ok())
    };
    let read = || {
        let bytes =
            number("size:").filter(|bytes| (1..=8).contains(bytes) && !field.contains('['))?;
        let is_signed = number("signed:")? as u8;
        Some(Probe {
            context_offset: number("offset:")?,
            reads_context: 1,
            unused_bits: 64 - bytes as u8 * 8,
            is_signed,
            ..Probe::default()
        })
    };
    read().with_context(|| format!("arg{argument} is not a number"))
}

/// A USDT argument, such as `-4@%edi`, `8@-16(%rbp)`, `4@$5`, `8@x1` or `8@[sp, 12]`.
pub fn of_usdt(machine: Machine, arguments: &str, argument: usize) -> Result<Probe> {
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
            (Some((base, offset)), _) => Probe {
                addend: number(offset)?,
                is_address: 1,
                ..in_register(register(machine, base)?)
            },
            (None, Some(register)) => in_register(register),
            (None, None) => Probe { addend: number(place)?, ..Probe::default() },
        };
        Some(Probe {
            unused_bits: 64 - size.unsigned_abs() * 8,
            is_signed: (size < 0).into(),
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
        let expect = |machine, text, argument, located: Probe, bits: u8, is_signed| {
            let expected = Probe { unused_bits: 64 - bits, is_signed, ..located };
            assert_eq!(of_usdt(machine, text, argument).unwrap(), expected, "{text} {argument}");
        };
        let at = |register, offset: i64| Probe {
            addend: offset as u64,
            is_address: 1,
            ..in_register(register)
        };
        let five = Probe { addend: 5, ..Probe::default() };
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
