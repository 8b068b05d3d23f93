//! `#include "chip.svd"`: the names and numbers that a vendor's file gives.

use std::fmt::Write;

use crate::rng::{Rng, setting};
use crate::workspace::Workspace;

fn device(head: &str, peripherals: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<device><name>D</name>{head}\n<peripherals>\n{peripherals}</peripherals></device>\n"
    )
}

fn cpu(name: &str) -> String {
    format!(
        "<cpu><name>{name}</name><revision>r0p0</revision><endian>little</endian><mpuPresent>0</mpuPresent>\
         <fpuPresent>0</fpuPresent><nvicPrioBits>3</nvicPrioBits><vendorSystickConfig>0</vendorSystickConfig></cpu>"
    )
}

/// `head` is the name, and then ` < ` and the base if it has one.
fn element(tag: &str, head: &str, inside: &str) -> String {
    let (name, base) =
        head.split_once(" < ").map_or((head, String::new()), |it| (it.0, format!(" derivedFrom=\"{}\"", it.1)));
    format!("<{tag}{base}><name>{name}</name>{inside}</{tag}>\n")
}

fn peripheral(head: &str, address: u32, others: &str, registers: &str) -> String {
    let registers = if registers.is_empty() { String::new() } else { format!("<registers>{registers}</registers>") };
    element("peripheral", head, &format!("<baseAddress>{address:#x}</baseAddress>{others}{registers}"))
}

fn register(head: &str, offset: u32, inside: &str) -> String {
    element("register", head, &format!("<addressOffset>{offset}</addressOffset>{inside}"))
}

fn cluster(head: &str, offset: u32, inside: &str) -> String {
    element("cluster", head, &format!("<addressOffset>{offset}</addressOffset>{inside}"))
}

fn fields(list: &[(&str, u32, u32)]) -> String {
    let field = |&(name, at, width): &(&str, u32, u32)| {
        element("field", name, &format!("<bitOffset>{at}</bitOffset><bitWidth>{width}</bitWidth>"))
    };
    format!("<fields>{}</fields>", list.iter().map(field).collect::<String>())
}

fn dim(count: u32, stride: u32) -> String {
    format!("<dim>{count}</dim><dimIncrement>{stride}</dimIncrement>")
}

fn size(bits: u32) -> String {
    format!("<size>{bits}</size>")
}

fn interrupt(name: &str, number: u32) -> String {
    element("interrupt", name, &format!("<value>{number}</value>"))
}

/// Each fact is a condition, and holds too in what `-E` prints.
#[track_caller]
fn holds(file: impl AsRef<[u8]>, facts: &str) {
    let folder = Workspace::new();
    let assertions: String = facts.lines().map(|fact| format!("static_assert({fact}, \"\");\n")).collect();
    folder.write("chip.svd", file).write("a.cmm", format!("#include \"chip.svd\"\n{assertions}"));
    folder.succeed("cmmc -c -g a.cmm && cmmc -E a.cmm -o b.cmm && cmmc -c b.cmm");
}

#[track_caller]
fn refused(file: &str, phrases: &[&str]) {
    let folder = Workspace::new();
    folder.write("chip.svd", file).write("a.cmm", "#include \"chip.svd\"\n");
    folder.fail("timeout 60 cmmc -c a.cmm --error-format=short", 1, phrases);
}

fn untidy() -> String {
    let registers = [
        register("LATE", 0x20, &fields(&[("32KHZPD", 3, 2), ("TOO_WIDE", 30, 4), ("ALL", 0, 32)])),
        register("DATA", 4, ""),
        register("DATA_LOW", 4, &size(8)),
        register("ODD", 9, &size(16)),
        register("R1", 12, ""),
        register("UART0", 16, &size(1)),
        register("default", 24, ""),
        register("2ND", 28, "<dataType>int32_t</dataType>"),
        register("WIDE", 0x28, &(size(64) + &fields(&[("TOP", 60, 4)]))),
        register("MODE", 0x30, "<alternateGroup>SPI</alternateGroup>"),
        register("MODE", 0x34, "<alternateGroup>I2C</alternateGroup>"),
        register("COPY < DATA_LOW", 0x38, ""),
        register("AGAIN < COPY", 0x39, ""),
        register("BUF%s", 0x40, &(dim(3, 8) + "<dimIndex>A,B,C</dimIndex>" + &fields(&[("FULL", 1, 1)]))),
        register("CC[%s]", 0x60, &(dim(4, 2) + &size(16) + &fields(&[("ON", 15, 1)]))),
        register("SPARSE[%s]", 0x70, &dim(2, 16)),
    ];
    let all = [
        peripheral("UART2 < UART1", 0x4000_2000, &interrupt("SHARED", 7), &register("EXTRA", 0x100, "")),
        peripheral("UART1 < UART0", 0x4000_1000, &interrupt("SHARED", 7), ""),
        peripheral("UART0", 0x4000_0000, &interrupt("UART0_IRQ", 5), &registers.concat()),
        peripheral("R2", 0x4000_3001, &size(8), &register("FAR < UART0.LATE", 0, &size(32))),
        peripheral("P1 < UART0", 0x4000_5000, "", ""),
        peripheral("LOW", 0x4000_6000, "", &(register("BELOW", -8i32 as u32, "") + &register("ABOVE", 4, ""))),
        peripheral("EMPTY%s", 0x4000_4000, &dim(2, 0x100), ""),
    ];
    device("", &all.concat())
}

const UNTIDY_FACTS: &str = "\
    &UART0->LATE == 0x40000020 && &UART0->DATA == 0x40000004 && &UART0->DATA_LOW == 0x40000004
    sizeof(UART0->DATA) == 4 && sizeof(UART0->DATA_LOW) == 1 && &UART0->ODD == 0x40000009
    &UART0->R1 == 0x4000000c && &UART0->UART0 == 0x40000010 && sizeof(UART0->UART0) == 1
    &UART0->default_ == 0x40000018 && &UART0->_2ND == 0x4000001c && sizeof(UART0->WIDE) == 8
    UART0_LATE_32KHZPD == 0x18 && UART0_LATE_32KHZPD_Pos == 3 && UART0_LATE_ALL == 0xffffffff
    UART0_WIDE_TOP >> 32 == 0xf0000000 && &UART0->MODE_SPI == 0x40000030 && &UART0->MODE_I2C == 0x40000034
    sizeof(UART0->AGAIN) == 1 && &UART0->BUFC == 0x40000050 && UART0_BUFB_FULL == 2
    &UART0->CC[3] == 0x40000066 && UART0_CC_ON == 0x8000 && &UART0->SPARSE1 == 0x40000080
    &UART2->LATE == 0x40002020 && &UART2->EXTRA == 0x40002100 && UART2_BUFA_FULL_Pos == 1
    sizeof(UART1_Type) == sizeof(UART0_Type) && &R2_->FAR == 0x40003001 && R2_FAR_32KHZPD == 0x18
    &P1->DATA == 0x40005004 && P1_LATE_ALL_Pos == 0 && &LOW->BELOW == 0x40005ff8 && &LOW->ABOVE == 0x40006004
    W_(EMPTY1) == 0x40004100 && SHARED_IRQn == 7 && UART0_IRQ_IRQn == 5 && UART0_IRQn == 5 && CMM_INTERRUPTS == 8";

#[test]
fn an_untidy_file_gives_every_register_its_place() {
    holds(untidy(), UNTIDY_FACTS);
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let text = untidy().replace("<name>D</name>", "<name>D</name><!-- <a> --><description>\u{b5}s</description>");
    holds(format!("\u{feff}\r\n{}\u{1a}", text.replace('\n', "\r\n")), UNTIDY_FACTS);
    holds(Vec::from_iter(text.chars().map(|letter| letter as u8)), UNTIDY_FACTS);
}

#[test]
fn mistakes_in_what_cmmc_does_not_use_spoil_nothing() {
    let odd = "<fields><field><name>BACK</name><bitRange>[7:8]</bitRange></field>
        <field><name>FINE</name><bitRange>[8:7]</bitRange><modifiedWriteValues>oneToClean</modifiedWriteValues></field></fields>";
    let registers =
        register("A", 0, &format!("<access>read-writeonce</access><resetValue/><dataType>int</dataType>{odd}"))
            + &register("NO_INDEX", 4, &dim(2, 4));
    let others = "<addressBlock><size>4</size></addressBlock><interrupt><name>NMI</name><value>-14</value></interrupt>";
    let far = element("peripheral", "FAR", "<baseAddress>0x400000000</baseAddress>");
    holds(
        device("<cpu><name>CM4</name></cpu>", &(far + &peripheral("P", 0x4000_0000, others, &registers))),
        "P_A_FINE == 0x180 && &P->NO_INDEX == 0x40000004 && CMM_CORTEX_M == 4",
    );
}

#[test]
fn clusters_nest_repeat_and_derive() {
    let pair = register("LOW", 0, &fields(&[("X", 4, 4)])) + &register("HIGH", 2, "");
    let channel = register("CONTROL", 0, "") + &cluster("LIMIT", 4, &(size(16) + &pair));
    let members = [
        cluster("CH[%s]", 0x100, &(dim(4, 0x20) + &channel)),
        cluster("SPARE < CH[%s]", 0x200, &register("MORE", 8, "")),
        cluster("BANK%s", 0x300, &(dim(2, 0x10) + &register("WORD[%s]", 4, &dim(2, 4)))),
        cluster("WOVEN[%s]", 0x400, &(dim(2, 4) + &register("A", 0, "") + &register("B", 8, ""))),
        register("ALIAS < SPARE.LIMIT.LOW", 0x500, ""),
    ];
    holds(
        device("", &peripheral("DMA", 0x5000_0000, "", &members.concat())),
        "&DMA->CH[3].LIMIT.HIGH == 0x50000166 && sizeof(DMA->CH[0]) == 0x20 && sizeof(DMA->CH[0].LIMIT.LOW) == 2
         &DMA->SPARE.LIMIT.LOW == 0x50000204 && &DMA->SPARE.MORE == 0x50000208 && &DMA->BANK1.WORD[1] == 0x50000318
         &DMA->WOVEN1.A == 0x50000404 && &DMA->WOVEN1.B == 0x5000040c && sizeof(DMA_CH_Type) == 0x20
         DMA_CH_LIMIT_LOW_X == 0xf0 && DMA_SPARE_LIMIT_LOW_X_Pos == 4 && DMA_ALIAS_X == 0xf0",
    );
}

/// The XML of some members; the path, offset and width of each of their registers; and where they end.
fn random_members(rng: &mut Rng, depth: u32, bits: u32) -> (String, Vec<(String, u32, u32)>, u32) {
    let (mut xml, mut registers, mut end) = (Vec::new(), Vec::new(), 0);
    for index in 0..1 + rng.below(4) {
        let own_bits = *rng.pick(&[None, None, Some(8), Some(16), Some(32)]);
        let (bits, is_cluster) = (own_bits.unwrap_or(bits), depth > 0 && rng.below(3) == 0);
        let (inside, inner, extent) = if is_cluster {
            random_members(rng, depth - 1, bits)
        } else {
            (String::new(), vec![(String::new(), 0, bits)], bits / 8)
        };
        // It may overlap the one before, or leave a gap.
        let offset = (rng.below(end as usize + 12) as u32).next_multiple_of(4);
        let stride = if is_cluster { (extent + rng.below(9) as u32).next_multiple_of(4) } else { extent };
        let (suffix, count) = *rng.pick(&[("", 1), ("", 1), ("_%s", 2), ("[%s]", 3)]);
        let head = [own_bits.map(size), (count > 1).then(|| dim(count, stride)), Some(inside)];
        let write = if is_cluster { cluster } else { register };
        xml.insert(
            rng.below(index + 1),
            write(&format!("M{index}{suffix}"), offset, &String::from_iter(head.into_iter().flatten())),
        );
        for (at, (path, inner_offset, bits)) in (0..count).flat_map(|at| inner.iter().map(move |it| (at, it))) {
            let name = format!(".M{index}{}{path}", suffix.replace("%s", &at.to_string()));
            registers.push((name, offset + at * stride + inner_offset, *bits));
        }
        end = end.max(offset + count * stride);
    }
    (xml.concat(), registers, end)
}

#[test]
fn random_peripherals_agree_with_their_model() {
    let (mut rng, mut xml, mut facts) = (Rng::new(setting("CMMC_SEED", 0)), String::new(), String::new());
    for index in 0..setting("CMMC_PROGRAMS", 40) as u32 {
        let (members, registers, _) = random_members(&mut rng, 3, 16);
        let [own, derived] = [0x4000_0000, 0x5000_0000].map(|base| base + (index << 16));
        xml += &(peripheral(&format!("Q{index} < P{index}"), derived, "", "")
            + &peripheral(&format!("P{index}"), own, "", &members));
        for (path, offset, bits) in registers {
            let (name, base) = *rng.pick(&[('P', own), ('Q', derived)]);
            let register = format!("{name}{index}->{}", &path[1..]);
            _ = writeln!(facts, "&{register} == {:#x} && sizeof({register}) == {}", base + offset, bits / 8);
        }
    }
    holds(device(&size(16), &xml), &facts);
}

#[test]
fn a_name_for_two_things_stands_for_neither() {
    let folder = Workspace::new();
    let registers = register("A", 0, &fields(&[("B_C", 0, 1)])) + &register("A_B", 4, &fields(&[("C", 1, 1)]));
    let twice = register("TWICE", 8, "") + &register("TWICE", 12, "") + &register("DEBUG", 16, "");
    folder.write("chip.svd", device("", &peripheral("P", 0x4000_0000, "", &(registers + &twice))));
    folder.write("a.cmm", "#include \"chip.svd\"\n#include \"chip.svd\"\nmain() { return (USED); }");
    folder.succeed("cmmc a.cmm -DUSED='P->TWICE_2' -DDEBUG --console none -mcpu=cortex-m4");
    folder.fail("cmmc a.cmm -DUSED='P->TWICE'", 1, &["no field `TWICE`"]);
    folder.fail("cmmc a.cmm -DUSED=P_A_B_C", 1, &["nothing defines `P_A_B_C`"]);
}

#[test]
fn each_register_is_one_access_of_its_width_and_a_misaligned_one_draws_a_warning() {
    let folder = Workspace::new();
    let source = "#include \"chip.svd\"\nforeign \"C\" f(UART1_Type *u) { u->CC[1] = u->DATA_LOW; W_ unused = u->DATA; return (u->_2ND >> 1); }";
    folder.write("chip.svd", untidy()).write("a.cmm", source);
    let listing = folder.succeed("cmmc -S a.cmm -o - --header a.h -MF a.d");
    let mnemonics = listing.lines().filter_map(|line| line.split_whitespace().next());
    let wanted = |word: &&str| ["ldr", "str", "asr"].iter().any(|start| word.starts_with(start));
    assert_eq!(
        Vec::from_iter(mnemonics.filter(wanted).map(|it| it.trim_end_matches(".w"))),
        ["ldrb", "strh", "ldr", "ldr", "asrs"]
    );
    assert!(folder.text("a.d").contains("chip.svd"));
    // C has the vendor's own definitions.
    assert_eq!(folder.text("a.h").matches("_Type").count(), 2);
    folder.succeed("arm-none-eabi-gcc -Wall -Werror -fsyntax-only a.h");
    folder.write("a.cmm", "#include \"chip.svd\"\nf() { return (UART0->ODD); }");
    folder.fail("cmmc -c -Werror a.cmm", 1, &["at 0x40000009, is misaligned"]);
}

#[test]
fn a_broken_file_is_refused_at_its_place() {
    let with = |registers: &str| device("", &peripheral("P", 0x4000_0000, "", &format!("\n{registers}")));
    refused(&with("<register></cluster>"), &["chip.svd:5:11: error", "expected 'register'"]);
    refused(&with(&element("register", "R", "")), &["chip.svd:5:1: error", "addressOffset"]);
    refused(&with(&register("R < GONE", 0, "")), &["chip.svd:5:", "`GONE`"]);
    refused(&with(&(register("A < B", 0, "") + &register("B < A", 4, ""))), &["derives from itself"]);
    refused(&with(&cluster("C", 0, &cluster("D < P.C", 0, ""))), &["within itself"]);
    refused(&with(&register("R[%s]", 0, &(dim(4_000_000_000, 3) + &size(24)))), &["more than 400000"]);
    refused(&with(&register("R%s", 0, &dim(4_000_000_000, 4))), &["more than 400000"]);
    refused(&with(&register("R%s", 0, &(dim(1, 4) + "<dimIndex>0-4000000000</dimIndex>"))), &["more than 400000"]);
    refused(
        &with(&(0..5).fold(register("R", 0, ""), |inner, _| cluster("C%s", 0, &(dim(100, 4) + &inner)))),
        &["more than 400000"],
    );
    refused(&"<device>".repeat(100_000), &["nested more than"]);
    refused("", &["chip.svd:1:1: error"]);
    refused("<html></html>", &["device"]);
}

#[test]
fn the_file_chooses_the_core_unless_the_command_line_does() {
    let folder = Workspace::new();
    let source = "#include \"chip.svd\"\n#ifdef __ARM_FEATURE_DSP\n#warning dsp\n#endif\n#ifdef __ARM_ARCH_8M_MAIN__\n#warning v8\n#endif\nmain() {}";
    let said = |head: &str, options: &str| {
        folder
            .write("a.cmm", source)
            .write("chip.svd", device(head, &peripheral("P", 0x4000_0000, &interrupt("P", 40), "")));
        let stderr = folder.run(&format!("cmmc a.cmm --console none --error-format=short {options}")).stderr;
        Vec::from_iter(
            stderr.lines().filter_map(|line| Some(line.split_once("warning: ").or(line.split_once("error: "))?.1)),
        )
        .join("; ")
    };
    assert_eq!([said(&cpu("CM3"), ""), said("", ""), said(&cpu("CM4"), "-mcpu=cortex-m3")], ["", "", ""]);
    assert_eq!(
        [said(&cpu("CM7"), ""), said("", "-mfloat-abi=hard"), said(&cpu("CM33"), "")],
        ["#warning dsp", "#warning dsp", "#warning v8"]
    );
    assert!(
        said(&cpu("CM3"), "-mcpu=cortex-m4")
            .contains("the chip is a cortex-m3, which may not run code for a cortex-m4")
    );
    assert!(said(&cpu("CM0+"), "").contains("the chip is a cortex-m0, which cmmc does not compile for"));
    folder.write("chip.svd", device("", &peripheral("P", 0x4000_0000, "", "")));
    folder.fail("cmmc a.cmm -Werror", 1, &["may be a Cortex-M0"]);
}
