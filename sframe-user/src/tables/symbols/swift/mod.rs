//! Swift's symbols, as the paths of their functions: `Shop.Cart.total(with:)`.
//!
//! A symbol is a program for a stack machine, whose operators follow their operands. Types are parsed,
//! but only their names are kept. The libraries for this are C++ that aborts on damaged input.

mod entities;
mod identifiers;
mod machine;
mod types;

use self::machine::{Item, Machine};

pub fn demangle(symbol: &str, max_bytes: usize) -> Option<String> {
    let code = ["$s", "$S", "$e"].iter().find_map(|prefix| symbol.strip_prefix(prefix))?;
    // A suffix marks a clone, or a part of a coroutine.
    let code = code.split('.').next()?;
    let mut machine = Machine::new(Some(code).filter(|it| it.is_ascii())?, max_bytes)?;
    while !machine.rest.is_empty() {
        let item = machine.operator()?;
        machine.push(item)?;
    }
    match &*machine.stack {
        [Item::Entity(name)] => Some(name.to_string()),
        _ => None,
    }
}

impl Machine<'_> {
    fn operator(&mut self) -> Option<Item> {
        if self.peek().is_ascii_digit() {
            return self.identifier();
        }
        match self.next()? {
            b'A' => self.substitutions(),
            b'S' => self.standard_name(),
            b'L' => self.local_name(),
            b'o' => self.operator_name(),
            b's' => Some(Item::Module("Swift".into())),
            b'y' => Some(Item::EmptyList),
            b'_' => Some(Item::FirstInList),
            b'd' => Some(Item::Variadic),
            letter @ (b'E' | b'F' | b'M' | b'T' | b'W' | b'Z' | b'f' | b'i' | b'v' | b'w') => {
                self.entity(letter).map(|name| Item::Entity(name.into()))
            }
            letter => self.type_operator(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLES: &[(&str, &str)] = &[
        ("$s4Shop8checkoutyyF", "Shop.checkout()"),
        ("$s4Shop4CartV5total4with_SdSi_SStKF", "Shop.Cart.total(with:_:)"),
        ("$s4Shop4CartV5countSivg", "Shop.Cart.count.getter"),
        ("$s4Shop4CartC5itemsACSaySSG_tcfC", "Shop.Cart.init(items:)"),
        ("$s4Shop4CartCfD", "Shop.Cart.deinit"),
        ("$s4Shop4CartV2eeoiySbAC_ACtFZ", "Shop.Cart.==(_:_:)"),
        ("$s4Shop8checkoutyyFSbSiXEfU0_", "closure #2 in Shop.checkout()"),
        ("$s4Shop8checkoutyyF4stepL_yyF", "Shop.checkout().step #1()"),
        ("$sSa4ShopSzRzlE3sumxyFSi_Tg5", "Swift.Array.sum()"),
        ("$s4Shop5fetchyyYaKFTY0_", "Shop.fetch()"),
        ("$s4Shop9OrderLineV05printC0yyF", "Shop.OrderLine.printLine()"),
        (
            "$s4Shop4CartVSHAASH9hashValueSivgTW",
            "witness for Swift.Hashable.hashValue.getter in Shop.Cart",
        ),
        ("$s4Shop4CartVWOh", "outlined destroy of Shop.Cart"),
    ];

    #[test]
    fn functions_have_their_paths() {
        for (symbol, expected) in EXAMPLES {
            assert_eq!(demangle(symbol, 1000).as_deref(), Some(*expected), "{symbol}");
        }
    }

    #[test]
    fn damage_gives_no_panic_and_no_long_name() {
        for (symbol, _) in EXAMPLES {
            for (at, letter) in (2..symbol.len()).flat_map(|at| ('!'..='z').map(move |it| (at, it)))
            {
                let damaged = format!("{}{letter}{}", &symbol[..at], &symbol[at + 1..]);
                assert!(demangle(&damaged, 100).is_none_or(|it| it.len() <= 200));
            }
        }
        for damaged in ["$s", "$s4Sho", "$s4ShopF", "$s1aA99999999999999999999A", "$s1aS9999999i"] {
            assert_eq!(demangle(damaged, 1000), None);
        }
    }
}
