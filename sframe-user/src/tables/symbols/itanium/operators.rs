//! The operators that a function can be named after, and a few more that only expressions have.

/// Its sign, and how many operands it takes. Those with 0 have a grammar of their own.
pub fn find(code: &str) -> Option<(&'static str, u8)> {
    const UNARY: &str = "ps + ng - ad & de * co ~ nt ! pp ++ mm --";
    const BINARY: &str = "pl + mi - ml * dv / rm % an & or | eo ^ aS = pL += mI -= mL *= dV /= \
        rM %= aN &= oR |= eO ^= ls << rs >> lS <<= rS >>= eq == ne != lt < gt > le <= ge >= \
        ss <=> aa && oo || cm , pm ->* pt -> dt . ds .*";
    let in_list = |list: &'static str| {
        let mut words = list.split(' ');
        std::iter::from_fn(|| words.next().zip(words.next()))
            .find(|(it, _)| *it == code)
            .map(|(_, sign)| sign)
    };
    Some(match code {
        "cl" => ("()", 0),
        "ix" => ("[]", 0),
        "qu" => ("?", 0),
        "nw" => ("new", 0),
        "na" => ("new[]", 0),
        "dl" => ("delete ", 1),
        "da" => ("delete[] ", 1),
        "aw" => ("co_await ", 1),
        "tw" => ("throw ", 1),
        "sz" => ("sizeof ", 1),
        "az" => ("alignof ", 1),
        "te" => ("typeid ", 1),
        _ => return in_list(UNARY).map(|sign| (sign, 1)).or_else(|| Some((in_list(BINARY)?, 2))),
    })
}
