//! Tables of figures, and their Markdown in the manual.

/// Rows of cells, of which the first is the heading.
pub type Table = Vec<Vec<String>>;

/// One row of a table, from anything that can be shown.
#[macro_export]
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

pub fn markdown(table: &Table) -> String {
    let mut lines: Vec<String> = table.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    lines.insert(1, format!("|---|{}\n", "--:|".repeat(table[0].len() - 1)));
    lines.concat()
}

/// The page before a table, the table, and the page after it.
pub fn split_at_table<'a>(page: &'a str, name: &str) -> (&'a str, &'a str, &'a str) {
    let opening = format!("<!-- {name} -->\n");
    let start = page.find(&opening).unwrap_or_else(|| panic!("the page has no {opening}")) + opening.len();
    let end = start + page[start..].find("\n<!-- end -->").expect("a table's end is marked");
    (&page[..start], &page[start..end], &page[end..])
}

/// Each row's first cell, and its number under a heading. Rows with no number there are left out.
pub fn column<'a>(table: &'a str, heading: &str) -> Vec<(&'a str, f64)> {
    let mut rows = table.lines().map(|line| line.split('|').skip(1).map(str::trim).collect::<Vec<_>>());
    let Some(index) = rows.next().and_then(|cells| cells.iter().position(|&cell| cell == heading)) else {
        return vec![];
    };
    rows.filter_map(|cells| Some((cells[0], cells[index].replace(',', "").parse().ok()?))).collect()
}

pub fn ratio(own: u64, peer: u64) -> String {
    format!("{:.2}", own as f64 / peer as f64)
}
