//! What cmmc shows of its work: `-S`, `--stats`, `--cycles` and `--emit html`.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind};

use crate::support::{files_under, project};
use crate::workspace::Workspace;

/// A section's bytes, and each relocation's offset, type and the section or undefined symbol that it refers to.
type Contents = (Vec<u8>, Vec<(u64, String, String)>);

/// The loaded sections. GNU as refers to local data through its section, so every word is put in that form.
fn loaded_sections(bytes: &[u8]) -> BTreeMap<String, Vec<Contents>> {
    let file = object::File::parse(bytes).unwrap();
    let mut sections = BTreeMap::<String, Vec<Contents>>::new();
    for section in file.sections().filter(|section| section.size() > 0) {
        let mut data = match section.kind() {
            SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData => section.data().unwrap().to_vec(),
            SectionKind::UninitializedData => section.size().to_le_bytes().to_vec(),
            _ => continue,
        };
        // GNU as pads the end of code to its alignment, with a `nop` or with zeros.
        if section.kind() == SectionKind::Text && section.align() == 4 && data.len() % 4 == 0 {
            let is_padded =
                matches!(data[..], [.., 0, 0 | 0xbf]) && section.relocations().all(|(at, _)| at + 4 < section.size());
            data.truncate(data.len() - 2 * usize::from(is_padded));
        }
        let mut relocations = Vec::new();
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else { panic!("{relocation:?}") };
            let symbol = file.symbol_by_index(index).unwrap();
            let mut target = symbol.name().unwrap().to_owned();
            if let Some(index) = symbol.section_index()
                && relocation.kind() == object::RelocationKind::Absolute
            {
                let word = data[offset as usize..].first_chunk_mut().unwrap();
                *word = u32::from_le_bytes(*word).wrapping_add(symbol.address() as u32).to_le_bytes();
                target = file.section_by_index(index).unwrap().name().unwrap().to_owned();
            }
            relocations.push((offset, format!("{:?}", relocation.flags()), target));
        }
        relocations.sort();
        sections.entry(section.name().unwrap().to_owned()).or_default().push((data, relocations));
    }
    sections
}

#[test]
fn text_assembles_to_the_object_and_debugging_changes_no_code() {
    let folder = Workspace::new();
    let targets = ["-mcpu=cortex-m3", "-mcpu=cortex-m4 -mfloat-abi=hard", "-mcpu=cortex-m7 -mfloat-abi=hard"];
    let mut compared = 0;
    for path in ["tests/programs", "samples"].iter().flat_map(|folder| files_under(&project(folder), "cmm")) {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        if !text.contains("// out:") || ["// flags:", "// board:", "// error:"].iter().any(|mark| text.contains(mark)) {
            continue;
        }
        // The programs take turns at the levels and the cores.
        let (level, target) = (["0", "1", "2", "s"][compared % 4], targets[compared % 3]);
        let cmmc = format!("cmmc -w -O{level} {target} '{}'", path.display());
        folder.succeed(&format!("{cmmc} -c -g -o ours.o && {cmmc} -S -o a.s && arm-none-eabi-as a.s -o theirs.o"));
        let (ours, theirs) = (loaded_sections(&folder.read("ours.o")), loaded_sections(&folder.read("theirs.o")));
        let differing = ours.keys().chain(theirs.keys()).find(|&name| ours.get(name) != theirs.get(name));
        assert!(!ours.is_empty() && differing.is_none(), "{cmmc}: {differing:?} differs");
        compared += 1;
    }
    assert!(compared > 20);
}

const SUM: &str = "\
section \"data\" { cell: W_ 3; }
noinline sum(W_ count) {
  W_ total = 0;
  while (count != 0) { W_ word = %volatile W_[cell]; total = total + word / count; count = count - 1; } // a<b
  return (total);
}
main() { W_ trips = TRIPS + W_[cell]; (W_ total) = call sum(trips); call print_u32(total); }
";

/// The figures in a table's row.
fn row(table: &str, name: &str) -> Vec<u64> {
    let line = table.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap_or_else(|| panic!("{table}"));
    line.split_whitespace().filter_map(|cell| cell.parse().ok()).collect()
}

#[test]
fn text_carries_source_lines_and_variable_names() {
    let text = Workspace::new().write("sum.cmm", SUM).succeed("cmmc -S -O1 -DTRIPS=1 sum.cmm -o -");
    assert!(text.contains("\t@ sum.cmm:4: while (count != 0) {") && text.contains(" @ word\n"), "{text}");
}

#[test]
fn text_keeps_the_float_abi() {
    let folder = Workspace::new();
    folder.write("a.cmm", "foreign \"C\" same(float32 x) { return (x); }");
    let assemble = "cmmc -S -mcpu=cortex-m4 -mfloat-abi=hard a.cmm && arm-none-eabi-as a.s -o a.o";
    assert!(folder.succeed(&format!("{assemble} && arm-none-eabi-readelf -A a.o")).contains("VFP_args: VFP registers"));
}

#[test]
fn stats_count_what_the_object_holds() {
    let folder = Workspace::new();
    let stats = folder.write("sum.cmm", SUM).succeed("cmmc -c -O1 -DTRIPS=1 sum.cmm --stats");
    let &[bytes, instructions, loads, stores, spills, reloads, cycles] = &row(&stats, "sum")[..] else {
        panic!("{stats}")
    };
    let listing = folder.succeed("arm-none-eabi-objdump -d -j .text.sum sum.o");
    let mnemonics = listing.lines().filter_map(|line| line.split('\t').nth(2)).filter(|word| !word.starts_with('.'));
    let object = folder.read("sum.o");
    assert_eq!(bytes, object::File::parse(&object[..]).unwrap().section_by_name(".text.sum").unwrap().size());
    assert_eq!(instructions, mnemonics.clone().count() as u64);
    assert_eq!(loads, mnemonics.filter(|word| word.starts_with("ldr")).count() as u64);
    assert_eq!((stores, spills, reloads), (0, 0, 0));
    assert!(cycles >= instructions + 6, "a division takes 7 cycles:\n{stats}");
}

/// An iteration is a load, a division and a taken branch, which take 1, 6 and at least 1 more than the rest.
#[test]
fn cycles_grow_with_the_trip_count() {
    let folder = Workspace::new();
    folder.write("sum.cmm", SUM);
    let profile = |trips: u32| {
        let finished = folder.run(&format!("cmmc run --cycles -Os -DTRIPS={trips} sum.cmm"));
        assert_eq!((finished.status, finished.stdout.as_str()), (Some(0), "5"), "{}", finished.stderr);
        row(&finished.stderr, "sum")
    };
    let (short, long) = (profile(100), profile(200));
    let (cycles, instructions) = (long[0] - short[0], long[1] - short[1]);
    assert!(
        instructions >= 500 && cycles % 100 == 0 && (800..=1000).contains(&(cycles - instructions)),
        "{short:?} {long:?}"
    );
}

#[test]
fn the_page_links_its_three_columns() {
    let folder = Workspace::new();
    folder.write("sum.cmm", SUM).succeed("cmmc --emit html -DTRIPS=1 sum.cmm");
    let page = folder.text("sum.html");
    let columns: Vec<&str> = page.split("<section").skip(1).collect();
    assert_eq!(columns.len(), 3);
    for (column, word) in columns.iter().zip(["// a&lt;b", "div", "udiv"]) {
        let linked = |line: &&str| line.starts_with("<p data-line=") && line.contains(":4'");
        assert!(column.lines().filter(linked).any(|line| line.contains(word)), "{column}");
    }
    assert!(columns[2].contains("<rect") && !page.contains("src=") && !page.contains("href="));
}
