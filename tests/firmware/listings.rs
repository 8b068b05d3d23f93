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

fn assembly(source: &str, level: &str) -> String {
    Workspace::new().write("a.cmm", source).succeed(&format!("cmmc -S a.cmm {level} -mcpu=cortex-m4 -Werror -o -"))
}

#[test]
fn a_secret_is_tested_only_where_the_source_releases_it() {
    let source = r#"foreign "C" f(W_ p, W_ n, secret W_ key) {
      for (W_ i = 0; i < n; i += 1) {
        if (W_[p + 4 * i] != 0) { continue; }
        if (%declassify(key & 1)) { %volatile W_[0x40000000] = i; } else { %volatile W_[0x40000004] = n; }
      }
    }"#;
    let folder = Workspace::new();
    let listing = folder.write("a.cmm", source).succeed("cmmc -c a.cmm -O2 --emit return-points -o -");
    assert!(listing.find(" load ").unwrap() < listing.find("declassify").unwrap(), "{listing}");
}

#[test]
fn a_buffer_that_a_device_is_given_keeps_its_section() {
    let source = r#"section "bss" { static count: W_; } section "bss" { static buffer: W_[8]; }
    foreign "C" send(W_ x) { W_[buffer] = x; W_[count] += 1; %volatile W_[0x40026010] = buffer; return (W_[count]); }"#;
    assert!(assembly(source, "-O2").contains(".bss.buffer"));
}

#[test]
fn a_delay_loop_stays() {
    for level in ["-O1", "-O2", "-O3", "-Os"] {
        for bound in ["1000", "n"] {
            let text =
                assembly(&format!("foreign \"C\" f(W_ n) {{ for (W_ i = 0; i < {bound}; i += 1) {{}} }}"), level);
            assert!(["\tbne", "\tblo", "\tbcc"].iter().any(|branch| text.contains(branch)), "{text}");
        }
    }
}

/// A debugger could not find the caller's sp in a call that both shared.
#[test]
fn calls_that_never_return_are_not_shared_between_depths_of_the_machine_stack() {
    let fail = "ccall fail(1, 77, 99) never returns;";
    let each = |line: fn(usize) -> String| (0..16).map(line).collect::<String>();
    let (loads, stores) =
        (each(|at| format!("W_ v{at} = W_[p + {at} * 4];")), each(|at| format!("W_[q + {at} * 4] = v{at};")));
    // The secret keeps the passes on the SSA form from merging the calls.
    let source = format!(
        "f(W_ p, W_ q, secret W_ k) {{ if (q == 3) {{ {fail} }} {loads} ccall g(); if (p == 4) {{ {fail} }} {stores} \
         call h(); return (k); }}"
    );
    assert_eq!(assembly(&source, "-Os").matches("bl      fail").count(), 2);
}

#[test]
fn what_polls_a_device_shares_no_code() {
    let body = "W_[p] = W_[p + 4] * 3 + 70000; W_[p + 8] = W_[p + 12] ^ W_[p + 16]; W_[p + 20] += 9; ccall g(p);";
    let procedures = |start: &str| {
        (0..4).map(|at| format!("foreign \"C\" f{at}(W_ p) {{ {start} {body} return ({at}); }}")).collect::<String>()
    };
    assert!(assembly(&procedures(""), "-Os").contains("outlined.."));
    assert!(!assembly(&procedures("W_ busy = %volatile W_[0x40022010];"), "-Os").contains("outlined.."));
}
