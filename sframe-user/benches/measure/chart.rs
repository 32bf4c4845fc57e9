//! The cost of a sample, as a bar chart.

use std::fmt::{self, Write as _};

use crate::report::Series;

const WALKERS: [(&str, &str); 3] =
    [("sframe", "#0072b2"), ("bpf_get_stack", "#e69f00"), ("lightswitch", "#999999")];
const LEFT: f64 = 200.0;
const LONGEST_BAR: f64 = 440.0;
const BAR_PITCH: usize = 15;

pub struct Group<'a> {
    pub name: String,
    /// For each of `WALKERS`, its nanoseconds.
    pub bars: [&'a Series; 3],
}

pub fn svg(groups: &[Group]) -> Result<String, fmt::Error> {
    let ranges = groups.iter().flat_map(|group| &group.bars).filter_map(|bar| bar.range());
    let scale = LONGEST_BAR / ranges.map(|(_, high)| high).fold(1.0, f64::max);
    let (mut body, mut y) = (String::new(), 52);
    for group in groups {
        let (x, line) = (LEFT - 8.0, y + 11);
        writeln!(body, r#"<text x="{x}" y="{line}" text-anchor="end">{}</text>"#, group.name)?;
        for (series, (walker, colour)) in group.bars.iter().zip(WALKERS) {
            let Some((median, (low, high))) = series.median().zip(series.range()) else { continue };
            let (width, from, to) = (median * scale, LEFT + low * scale, LEFT + high * scale);
            let (middle, line, after, figure) = (y + 7, y + 11, to + 6.0, median / 1000.0);
            writeln!(
                body,
                r#"<rect x="{LEFT}" y="{y}" width="{width:.1}" height="14" fill="{colour}"/>
<path d="M{from:.1} {middle}H{to:.1}" stroke="black"/>
<text x="{after:.1}" y="{line}">{figure:.1} {walker}</text>"#
            )?;
            y += BAR_PITCH;
        }
        y += 10;
    }
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="840" height="{y}" viewBox="0 0 840 {y}" font-family="sans-serif" font-size="12">
<rect width="840" height="{y}" fill="white"/>
<text x="{LEFT}" y="20" font-size="15" font-weight="bold">Microseconds a sample in the kernel</text>
<text x="{LEFT}" y="38">Shorter is better. Bars are medians, and lines are ranges.</text>
{body}</svg>
"#
    ))
}
