//! Text from untrusted sources.

/// Replaces what would break a line, steer a terminal, reorder text or be illegal in XML.
pub fn printable(text: &str) -> String {
    let is_unprintable = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(character, '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unprintable, "\u{fffd}")
}
