//! A bar for each program: cmmc's cycles over the best C build's.

const WIDTH: f64 = 640.0;
const LABELS: f64 = 150.0;
const TOP: f64 = 56.0;
const ROW: f64 = 22.0;

/// The first lines of a picture.
pub fn opening(width: f64, height: f64, title: &str) -> Vec<String> {
    vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        format!(r#"<text x="12" y="22" font-weight="bold">{title}</text>"#),
    ]
}

pub fn svg(bars: &[(&str, f64)]) -> String {
    let longest = bars.iter().map(|&(_, ratio)| ratio).fold(1.0, f64::max);
    let scale = (WIDTH - LABELS - 50.0) / longest;
    let (bottom, parity) = (TOP + ROW * bars.len() as f64, LABELS + scale);
    let mut lines = opening(WIDTH, bottom + 12.0, "Modelled Cortex-M4 cycles of cmmc -O3 (shorter is faster)");
    lines.push(format!(
        r#"<text x="{parity:.0}" y="{}" text-anchor="end">best of GCC and Clang = 1</text>"#,
        TOP - 12.0
    ));
    for (index, (name, ratio)) in bars.iter().enumerate() {
        let (top, length) = (TOP + ROW * index as f64, ratio * scale);
        let (baseline, colour) = (top + 13.0, if *ratio <= 1.0 { "#2b6cb0" } else { "#b7591b" });
        lines.push(format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{name}</text>"#, LABELS - 8.0));
        lines.push(format!(r#"<rect x="{LABELS}" y="{top}" width="{length:.0}" height="17" fill="{colour}"/>"#));
        lines.push(format!(r#"<text x="{}" y="{baseline}" fill="white">{ratio:.2}</text>"#, LABELS + 6.0));
    }
    lines.push(format!(r#"<path d="M{parity:.0} {} V{bottom}" stroke="black" stroke-dasharray="4 3"/>"#, TOP - 8.0));
    lines.join("\n") + "\n</svg>\n"
}
