//! `-T`: linker scripts, and the sections that go to their regions.

use crate::rng::{Rng, setting};
use crate::workspace::{M4_BOARD, Workspace, printed};

/// The address, size, kind and name of each memory in the map that these arguments give.
fn memories(folder: &Workspace, arguments: &str) -> Vec<String> {
    folder.write("a.cmm", "main() {}");
    let map = folder.succeed(&format!("cmmc a.cmm --console none --map - {arguments}"));
    let rows =
        map.lines().skip(1).take_while(|line| !line.is_empty()).map(|line| Vec::from_iter(line.split_whitespace()));
    rows.map(|row| format!("{} {} {} {}", row[0], row[1], row[3], row[4])).collect()
}

fn memories_of(script: &str) -> Vec<String> {
    memories(Workspace::new().write("a.ld", script), "-T a.ld")
}

#[track_caller]
fn refused(script: &str, phrases: &[&str]) {
    let folder = Workspace::new();
    folder.write("a.cmm", "main() {}").write("a.ld", script).fail(
        "timeout 60 cmmc a.cmm -T a.ld --error-format=short",
        1,
        phrases,
    );
}

/// In the manner of a Kinetis's, on the MPS2's memory.
const SPLIT_FLASH: &str = r#"
ENTRY(Reset_Handler)
HEAP_SIZE = DEFINED(__heap_size__) ? __heap_size__ : 0x0400;
MEMORY {
  m_interrupts   (RX) : ORIGIN = 0x00000000, LENGTH = 0x00000400
  m_flash_config (RX) : ORIGIN = 0x00000400, LENGTH = 0x00000010
  m_text         (RX) : ORIGIN = 0x00000410, LENGTH = 0x0003FBF0
  settings       (RW) : ORIGIN = 0x00040000, LENGTH = 4K
  m_small        (RW) : ORIGIN = 0x21000000, LENGTH = 1K
  m_large        (RW) : ORIGIN = 0x20000000, LENGTH = 0x00030000 - HEAP_SIZE
}
SECTIONS {
  .interrupts : { . = ALIGN(4); KEEP(*(.isr_vector)) } > m_interrupts
  .flash_config : { KEEP(*(.FlashConfig)) } > m_flash_config
  .text : { *(.text .text*) KEEP (*(SORT(.init_array.*))) KEEP(*(.version)) } > m_text
  __etext = .;
  .data : AT(__etext) { *(.data*) *(CodeQuickAccess) *(.quick*) } > m_large
  .bss (NOLOAD) : ALIGN(4) { *(.bss*) } > m_large
  .dma (NOLOAD) : { __dma_load = LOADADDR(.other); *(.dma_buffer) } > m_small
  .other : { *(.other) } > m_small AT> m_text
  ASSERT(__etext < 0x40000, "too large")
}"#;

#[test]
fn regions_get_their_purposes_from_sections_names_or_being_alone() {
    let found = memories_of(SPLIT_FLASH);
    assert_eq!(found[..2], ["0x00000410 261104 flash flash", "0x20000000 195584 RAM RAM"]);
    assert_eq!(found[4..], ["0x00040000 4096 flash settings", "0x21000000 1024 RAM m_small"]);
    let plain = ["0x08000000 65536 flash flash", "0x20000000 8192 RAM RAM"];
    for script in [
        "MEMORY {\u{a0}rom (rx) : org = 0x8000000, len = 64k ram (rwx) : o = 20000000h l = 020000 }",
        "MEMORY { MFlash64 (rx) : ORIGIN = 0x8000000, LENGTH = 64K, Loc8 (w!x) : ORIGIN = 0x20000000, LENGTH = 8K }",
        "\u{feff}size = 4K; size *= 2; PROVIDE(size = 1);\r\n// A comment\r\nMEMORY { A : ORIGIN = 1 << 27, LENGTH = 8 * LENGTH(B)\r\n\
         B : ORIGIN = later, LENGTH = size }\r\nlater = ALIGN(0x1fffff01, 256);\r\nREGION_ALIAS(\"FLASH\", A); REGION_ALIAS(RAM, B)\r\n\u{1a}",
    ] {
        assert_eq!(memories_of(script), plain, "{script}");
    }
}

#[test]
fn sections_decide_where_the_image_begins_or_draw_a_warning() {
    let memory = "MEMORY { ITCM-0 (rx) : o = 0, l = 64K FLASH : o = 0x8000000, l = 64K CCM : o = 0x10000000, l = 8K
        D1 (rw) : o = ORIGIN(ITCM-0) + 0x24000000, l = 8K }";
    let script = |sections: &str| format!("{memory} SECTIONS {{ {sections} .bss : {{ *(.bss*) }} > D1 }}");
    let others = ".itcm : { *it.o(.text*) } > ITCM-0 AT> FLASH .ccm : { *heap.o(.bss*) } > CCM";
    let folder = Workspace::new();
    for (sections, table, code) in [
        (&*format!("{others} .text : {{ *(.isr_vector) . = 0x400; *(.text*) }} > FLASH"), 0, 0),
        (".code : { *(.text*) } > ITCM-0 AT> FLASH", 0, 0),
        (".isr_vector 0x8008000 : { } > FLASH .text : { } > FLASH", 0x8000, 0x8000),
        (".text ORIGIN(FLASH) + 8K (READONLY) : { KEEP(*(.vectors)) } > FLASH", 0x2000, 0x2000),
        (".isr_vector : { } > FLASH .text (0x8000000 + 32K) : { } > FLASH", 0, 0x8000),
    ] {
        let found = memories(folder.write("a.ld", script(sections)), "-T a.ld");
        let flash = format!("{:#010x} {} flash flash", 0x800_0000 + code, 0x10000 - code);
        assert_eq!(found[..3], [&flash, "0x24000000 8192 RAM RAM", "0x00000000 65536 RAM ITCM-0"], "{sections}");
        assert_eq!(folder.symbol("a.elf", "__cmm1_vectors"), Some(0x800_0000 + table));
    }
    for (sections, phrase) in [
        (".boot : { *(.boot) } > FLASH .text : { } > FLASH", "has `.boot` before the vector table"),
        (".text : { . = 0x2000; *(.isr_vector) } > FLASH", "does not follow this move"),
        (".text 0x9000000 : { } > FLASH", "outside this section's region"),
        (".text : { } > FLASH .dma : { . = ABSOLUTE(0x10001000); *(.a) } > CCM", "not to the script's address"),
    ] {
        folder.write("a.ld", script(sections)).write("a.cmm", "section \".a\" { W_; } main() { }");
        folder.fail("cmmc a.cmm -T a.ld -Werror", 1, &[phrase]);
    }
}

#[test]
fn a_region_in_flash_has_its_sections_from_its_first_byte_in_the_scripts_order() {
    let folder = Workspace::new();
    let memory = "FLASH : o = 0, l = 64K RAM : o = 0x20000000, l = 8K UICR (r) : o = 0x10001014, l = 8 BOOT (rx) : o = 64K, l = 16";
    folder.write("a.ld", format!("MEMORY {{ {memory} }} SECTIONS {{ .uicr : {{ *(.first) *(.second) }} > UICR }}"));
    folder.write("a.cmm", "section \".second\" { b: W_ 2; } section \".first\" { a: W_ 1; } section \".boot\" foreign \"C\" f() { } main() { }");
    folder.succeed("cmmc a.cmm -T a.ld --console none");
    assert_eq!(["a", "b", "f"].map(|name| folder.symbol("a.elf", name)), [0x1000_1014, 0x1000_1018, 0x10000].map(Some));
}

#[test]
fn scripts_add_up_and_options_come_first() {
    let folder = Workspace::new();
    folder.write("ld/all.ld", "base = 0x8000000; INCLUDE flash-1.ld\nINCLUDE \"gone.ld\"\n");
    folder.write("ld/flash-1.ld", "MEMORY { FLASH : ORIGIN = base, LENGTH = 64K }");
    folder.write("ram.ld", "MEMORY { RAM : ORIGIN = 0x20000000, LENGTH = 8K }");
    assert_eq!(
        memories(&folder, "-w -Tld/all.ld -T ram.ld -MD"),
        ["0x08000000 65536 flash flash", "0x20000000 8192 RAM RAM"]
    );
    assert!(["all.ld", "flash-1.ld", "ram.ld"].iter().all(|name| folder.text("a.d").contains(name)));
    assert_eq!(memories(&folder, "-T ram.ld --flash 0:32K")[0], "0x00000000 32768 flash flash");
    folder.fail("cmmc a.cmm -Werror -T ld/all.ld -T ram.ld", 1, &["cannot find `gone.ld`"]);
    folder.fail("cmmc a.cmm -T ram.ld --flash 0:32K -w -o ram.ld", 2, &["is also an input"]);
}

#[test]
fn a_wrong_script_is_refused_at_its_place() {
    let flash = |origin: &str| {
        format!("MEMORY {{\nFLASH : ORIGIN = {origin}, LENGTH = 64K\nRAM : ORIGIN = 0x20000000, LENGTH = 8K }}")
    };
    refused(&flash("boot_size"), &["a.ld:2:18: error", "gives `boot_size` no value"]);
    refused(&flash("1 / 0"), &["a.ld:2:20: error", "divides by zero"]);
    refused(&flash("ORIGIN(FLASH)"), &["depends on itself"]);
    refused(&flash("ORIGIN(ROM)"), &["no region `ROM`"]);
    refused(&flash("SIZEOF_HEADERS + 12Q"), &["`12Q` is not a number"]);
    refused(&flash("0xffff8000"), &["past the end of the address space"]);
    refused(&flash(&"-".repeat(100_000)), &["nested more than"]);
    refused(&flash(&"1+".repeat(100_000)), &["nested more than"]);
    refused(&(flash("end") + " end = ADDR(.text);"), &["a.ld:3:", "no value"]);
    refused(&(flash("0") + &flash("0")), &["defined twice"]);
    refused(&(flash("0") + "/*"), &["never ends"]);
    refused(&format!("#if BIG\n{}", flash("0")), &["C's preprocessor"]);
    refused("MEMORY { FLASH : ORIGIN = 0 }", &["expected `LENGTH`"]);
    refused("MEMORY { FLASH : ORIGIN = 0, LENGTH = 1K", &["no closing `}`"]);
    refused("INCLUDE a.ld", &["or itself"]);
    refused("SECTIONS { }", &["a.ld:1:1: error", "no `MEMORY`"]);
    refused(
        "MEMORY { A (rx) : ORIGIN = 0, LENGTH = 9K B (rx) : ORIGIN = 9K, LENGTH = 9K }",
        &["which region is for code"],
    );
}

fn random_expression(rng: &mut Rng, depth: u32) -> String {
    let (kind, operand) =
        (rng.below(if depth == 0 { 1 } else { 8 }), |rng: &mut Rng| random_expression(rng, depth - 1));
    match kind {
        0 => rng
            .pick(&["3", "0x1F0", "2K", "1M", "010", "0", "known", "LENGTH(RAM)", "DEFINED(known)", "DEFINED(absent)"])
            .to_string(),
        1 => format!("{}({})", rng.pick(&["", "-", "~", "!"]), operand(rng)),
        2 => format!("{}({}, {})", rng.pick(&["MIN", "MAX"]), operand(rng), operand(rng)),
        3 => format!("({} ? {} : {})", operand(rng), operand(rng), operand(rng)),
        4 => format!("({} {} {})", operand(rng), rng.pick(&["/", "%", "<<", ">>"]), 1 + rng.below(9)),
        _ => format!(
            "{} {} {}",
            operand(rng),
            rng.pick(&["+", "-", "*", "&", "|", "<", ">=", "==", "!=", "&&", "||"]),
            operand(rng)
        ),
    }
}

#[test]
fn random_expressions_agree_with_gnu_ld() {
    let (folder, mut rng) = (Workspace::new(), Rng::new(setting("CMMC_SEED", 0)));
    let count = setting("CMMC_PROGRAMS", 200);
    let regions: String = (0..count)
        .map(|at| format!("r{at} : ORIGIN = ({}) & 0x7fffffff, LENGTH = 0\n", random_expression(&mut rng, 3)))
        .collect();
    let main = "FLASH : ORIGIN = 0, LENGTH = 64K\nRAM : ORIGIN = 0x20000000, LENGTH = 8K";
    folder.write("a.ld", format!("known = 77;\nMEMORY {{\n{main}\n{regions}}}\n"));
    let ours = Vec::from_iter(
        memories(&folder, "-T a.ld").iter().skip(2).map(|row| u64::from_str_radix(&row[2..10], 16).unwrap()),
    );
    let map = folder.succeed("arm-none-eabi-as /dev/null -o empty.o && arm-none-eabi-ld -T a.ld empty.o -M");
    let rows = map
        .lines()
        .filter(|line| line.starts_with('r'))
        .filter_map(|line| line.split_whitespace().nth(1)?.strip_prefix("0x"));
    assert_eq!(ours, Vec::from_iter(rows.map(|origin| u64::from_str_radix(origin, 16).unwrap())), "{regions}");
}

const EVERYWHERE: &str = r#"
section ".FlashConfig" { W_[] { -1, -1, -1, 0xfffffb7e }; }
section ".settings" { volume: W_ 11; }
section ".m_small" { first: bits8[] { 1, 2, 3 }; }
section ".m_small.zeros" { zeros: W_[9]; }
section ".m_small.noinit" { left: W_; }
section ".dma_buffer" { buffer: W_; }
section ".ram.noinit" { also_left: W_; }
section ".mailbox" at 0x20001000 { mailbox: W_ 5; }
section ".m_small" twice(W_ x) { return (x + near(x)); }
section ".quick" noinline near(W_ x) { yield(); return (x); }
section ".ramfunc" foreign "C" SVC_Handler() { }
show(W_ address) { print("{:x}:{:x} ", address, %volatile W_[address] & 0xffffff); }
main() {
  show(volume); show(first); show(zeros + 32); show(left); show(mailbox);
  print("{:x}:{:x} ", buffer >> 24, %volatile W_[buffer]);
  print("{:x} ", %volatile W_[also_left]);
  print("{:x} {:x} {}", twice >> 24, near >> 24, twice(%volatile W_[volume]));
}"#;

#[test]
fn sections_go_to_their_regions_and_get_their_first_values() {
    let folder = Workspace::new();
    folder.write("a.ld", SPLIT_FLASH).write("a.cmm", EVERYWHERE).write("paint", [0x77; 1 << 16]);
    let wanted = "40000:b 21000000:30201 21000028:0 21000030:777777 20001000:5 21:77777777 77777777 21 20 22";
    for level in ["0", "2", "s -g"] {
        folder.succeed(&format!("cmmc a.cmm -T a.ld -mcpu=cortex-m4 --console semihosting -O{level} -o a.bin"));
        assert_eq!(folder.read("a.bin")[0x40c..0x410], [0x7e, 0xfb, 0xff, 0xff]);
        let mut qemu = crate::support::qemu(M4_BOARD);
        qemu.current_dir(folder.path("")).args(["-kernel", "a.bin"]);
        qemu.args(
            ["0x20000000", "0x21000000"]
                .map(|at| ["-device".to_owned(), format!("loader,file=paint,addr={at}")])
                .as_flattened(),
        );
        assert_eq!(crate::support::finish(&mut qemu, "").stdout, wanted, "-O{level}");
    }
    // The heap has the larger part of RAM that the mailbox leaves.
    let profile = folder.run("cmmc run a.cmm -T a.ld -g --cycles -o a.elf");
    assert!(profile.status == Some(0) && profile.stderr.contains("twice"), "{profile:?}");
    assert_eq!(folder.symbol("a.elf", "__cmm1_heap_start"), Some(0x2000_1008));
}

#[test]
fn an_object_keeps_the_sections_of_its_procedures() {
    let folder = Workspace::new();
    let source = "section \".ramfunc\" foreign \"C\" f(W_ x) { return (x + 1); }\nsection \".ramfunc\" foreign \"C\" g() { return (f(2)); }";
    folder.write("a.cmm", source).succeed("cmmc -c a.cmm && cmmc -S a.cmm && arm-none-eabi-as a.s -o b.o");
    for object in ["a.o", "b.o"] {
        let sections = folder.succeed(&format!("arm-none-eabi-readelf -SW {object}"));
        assert_eq!(
            sections.lines().filter(|line| line.contains(" .ramfunc") && line.contains(" AX ")).count(),
            2,
            "{sections}"
        );
    }
}

#[test]
fn no_section_is_misplaced_in_silence() {
    let folder = Workspace::new();
    folder.write("a.ld", format!("{SPLIT_FLASH} MEMORY {{ EXTERNAL : ORIGIN = 0x60000000, LENGTH = 1M }}"));
    for (source, phrase) in [
        ("section \".m_smal\" { a: W_; }", "did you mean the region `m_small`"),
        ("section \".odd\" f() { }", "no rule places the section `.odd`, so it goes to flash"),
        ("section \".version\" { W_ 1; }", "not to the script's address"),
        ("section \".dma_buffer\" { W_ 1; }", "is a noinit section, but this has a value"),
        ("section \".external\" { W_ 1; }", "whether `EXTERNAL` is flash or RAM"),
        (
            "section \".m_small\" { a: W_[300]; } f() { return (a); } section \".settings\" { W_ f; }",
            "m_small overflows by 176 bytes",
        ),
        ("section \".a\" at 0x70000000 { W_ 1; }", "no memory at this section's address"),
        ("section \".a\" at 0x40ffc { W_[2]; }", "runs 4 bytes past the end"),
        ("section \".a\" at 0x1002 { W_ 1; }", "not a multiple of 4"),
        ("section \".a\" at 0x1004 { align 16; W_ 1; }", "not a multiple of 16"),
        ("section \"data\" at 0x1000 { W_ 1; }", "is for variables, but would be in flash"),
        ("section \".a\" at 0x1000 { W_[2]; } section \".b\" at 0x1004 { W_; }", "`.b` overlaps `.a`"),
        ("section \".m_flash_config.noinit\" { W_; }", "where a Kinetis has its security settings"),
        ("section \".m_text.noinit\" { W_; }", "among the code, which a flasher erases"),
        ("section \".settings\" { c: channel(1); }", "this channel cannot be in flash"),
        ("section \".dma_buffer\" { s: semaphore(0); }", "this semaphore cannot be in a noinit section"),
        (
            "section \".quick\" f() { prim %nop(); } foreign \"C\" cmm_early_init() { f(); }",
            "before it has been copied",
        ),
        ("section \".a\" at 4 { W_ 1; }", "would overwrite the vector at 0x4"),
        ("section \".a\" at 0x100 { W_ 1; }", "from the vector of interrupt 48 on"),
        ("section \".a\" at 0x3fc { W_[2]; }", "where a Kinetis has its security settings"),
    ] {
        folder.write("a.cmm", format!("{source} main() {{ }}")).fail(
            "cmmc a.cmm -T a.ld --console none -Werror",
            1,
            &[phrase],
        );
    }
    folder.write("a.cmm", "section \".a\" at 0x1000 { W_ 1; }").fail(
        "cmmc -c a.cmm -Werror",
        1,
        &["an object cannot fix an address"],
    );
}

#[test]
fn code_flows_around_fixed_sections_wherever_they_are() {
    let (folder, mut rng) = (Workspace::with_samples(), Rng::new(setting("CMMC_SEED", 0)));
    folder.succeed("cmmc samples/philosophers.cmm -o plain.elf");
    let (status, wanted) = folder.boot("plain.elf", M4_BOARD);
    assert_eq!(status, 0);
    for _ in 0..setting("CMMC_PROGRAMS", 4) {
        let (mut address, mut blocks) = (0xc0, Vec::new());
        for _ in 0..8 {
            let bytes = Vec::from_iter((0..1 + rng.below(90)).map(|_| rng.bits() as u8));
            address = (address + rng.below(600)).next_multiple_of(4);
            blocks.push((address, bytes));
            address += blocks[blocks.len() - 1].1.len();
        }
        let section = |(at, bytes): &(usize, Vec<u8>)| {
            let values = Vec::from_iter(bytes.iter().map(u8::to_string)).join(", ");
            format!(
                "section \".a\" at {at} {{ bits8[] {{ {values} }}; }} section \"data\" at {} {{ W_ 1; }}\n\
                 section \"text\" at {at} + 200 {{ empty{at}: }}\n",
                0x2000_0000 + at
            )
        };
        folder.write("a.cmm", String::from_iter(blocks.iter().map(section)));
        folder.succeed("for out in a.bin a.elf; do cmmc samples/philosophers.cmm a.cmm -w -o $out; done");
        let image = folder.read("a.bin");
        assert!(blocks.iter().all(|(at, bytes)| image[*at..].starts_with(bytes)));
        assert_eq!(
            [folder.boot("a.bin", M4_BOARD), folder.boot("a.elf", M4_BOARD)],
            [printed(&wanted), printed(&wanted)]
        );
    }
}
