//! Branches, tables, pools and addresses on both sides of each edge. GNU as must agree on every procedure's bytes.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::{M7, gnu_as, inst, single_spaced};
use crate::backend::code::build::branch;
use crate::backend::code::{Item, Procedure};
use crate::base::SourceMap;
use crate::ir::{Convention, FrameMap, Globals, Symbol, SystemOp};
use crate::object::asm::{Listing, Role, Section, assemble};
use crate::options::{Level, Options};
use crate::pipeline::testing::options;
use crate::target::{AluOp, CallKind, Callee, Cond, Constant, Flags, Inst, Intrinsic, Label, Op, Operand};

const HERE: Label = Label(0);

struct Assembled {
    section: Section,
    /// Without labels or the filler.
    lines: Vec<String>,
}

impl Assembled {
    fn mnemonics(&self) -> String {
        self.lines.iter().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

fn call_other() -> Inst {
    inst(Op::Call(Some(Callee::Public(Symbol::from_u32(1))), CallKind::Cmm), &[], &[])
}

fn assembled(parts: &[&[Item]]) -> Assembled {
    let mut globals = Globals::default();
    let symbol = globals.find_or_declare("f");
    globals.find_or_declare("other");
    let items = [&[Item::PublicEntry][..], &parts.concat()].concat();
    let procedures = [Procedure::new(symbol, "f", Convention::Cmm, items)];
    let options = Options { target: M7, ..options(Level::O2) };
    let section = assemble(&procedures[0], &globals, &options);
    let listing = Listing::new(&procedures, &globals, &options);
    let theirs = gnu_as(&listing.text(&procedures, &[], &SourceMap::default()), ".text.f");
    let difference = section.bytes.iter().zip(&theirs).position(|(ours, theirs)| ours != theirs);
    assert!(difference.is_none() && theirs.len() - section.bytes.len() < 4, "GNU as differs at {difference:?}");
    let lines = listing.lines(&procedures[0]);
    let lines = lines.iter().filter(|line| !line.text.ends_with(':') && !matches!(&line.text[..3], "wfi" | "dmb"));
    Assembled { section, lines: lines.map(|line| single_spaced(&line.text)).collect() }
}

fn filler(bytes: usize) -> Vec<Item> {
    let system = |op| Item::Inst(inst(Op::System(op), &[], &[]));
    [vec![system(SystemOp::Dmb); bytes / 4], vec![system(SystemOp::Wfi); bytes % 4 / 2]].concat()
}

fn code<const N: usize>(insts: [Inst; N]) -> [Item; N] {
    insts.map(Item::Inst)
}

/// With so many bytes between the instruction and the label after it.
fn forward(inst: &Inst, bytes: usize) -> Assembled {
    assembled(&[&code([inst.clone()]), &filler(bytes), &[Item::Label(HERE)], &filler(2)])
}

fn backward(inst: &Inst, bytes: usize) -> Assembled {
    assembled(&[&[Item::Label(HERE)], &filler(bytes), &code([inst.clone()])])
}

#[track_caller]
fn edge(build: fn(&Inst, usize) -> Assembled, inst: &Inst, last: usize, near: &str, far: &str) {
    assert_eq!((build(inst, last).mnemonics(), build(inst, last + 2).mnemonics()), (near.into(), far.into()));
}

fn copy(cond: Cond) -> Inst {
    inst(Op::Mov(Operand::Reg), &[0], &[1]).when(cond)
}

fn frame_map(words: u32, roots: &[u32]) -> Inst {
    inst(Op::FrameMap(Some(Box::new(FrameMap { words, roots: roots.into() }))), &[], &[])
}

fn literal(t: u32, word: u32) -> Inst {
    inst(Op::Literal(Constant::Word(word)), &[t], &[])
}

fn leave() -> Inst {
    inst(Op::Jump(None, CallKind::Cmm), &[], &[14])
}

#[test]
fn branches_grow_at_their_edges() {
    edge(forward, &branch(HERE), 2048, "b.n", "b.w");
    edge(backward, &branch(HERE), 2044, "b.n", "b.w");
    let conditional = branch(HERE).when(Cond::Lt);
    edge(forward, &conditional, 256, "blt.n", "blt.w");
    edge(backward, &conditional, 252, "blt.n", "blt.w");
    edge(forward, &conditional, (1 << 20) - 2, "blt.w", "bge.n b.w");
    edge(backward, &conditional, (1 << 20) - 4, "blt.w", "bge.n b.w");
}

#[test]
fn a_zero_test_is_cbz_only_in_range() {
    let test = |cond, n| inst(Op::BranchIfZero(cond, HERE), &[], &[n]);
    edge(forward, &test(Cond::Eq, 7), 0, "cmp beq.n", "cbz");
    edge(forward, &test(Cond::Ne, 7), 128, "cbnz", "cmp bne.n");
    edge(forward, &test(Cond::Eq, 8), 256, "cmp.w beq.n", "cmp.w beq.w");
    edge(backward, &test(Cond::Eq, 0), 250, "cmp beq.n", "cmp beq.w");
}

#[test]
fn tables_grow_at_their_edges() {
    let table = inst(Op::Table([HERE].into()), &[1], &[0]);
    let branches = "lsl.w add nop b.w";
    edge(forward, &table, 508, "tbb .byte .zero", "tbh .hword");
    edge(forward, &table, 131_068, "tbh .hword", branches);
    assert_eq!(backward(&table, 0).mnemonics(), branches);
}

#[test]
fn a_far_address_is_a_literal() {
    let address = inst(Op::AddressOf(HERE), &[0], &[]);
    edge(forward, &address, 4094, "adr.w", "ldr.w b.n .zero .word");
    edge(backward, &address, 4094, "adr.w", "ldr.n .zero .word");
}

#[test]
fn literals_are_narrow_then_wide_then_in_an_island() {
    let with = |bytes| assembled(&[&code([literal(0, 1)]), &filler(bytes), &code([leave()])]).mnemonics();
    assert_eq!(with(1020), "ldr.n bx .word");
    assert_eq!(with(1022), "ldr.w bx .word");
    assert_eq!(with(4076), "ldr.w bx .zero .word");
    assert_eq!(with(4078), "ldr.w b.n .word bx");
}

#[test]
fn pools_are_shared_and_follow_barriers() {
    let loads = code([literal(0, 1), literal(8, 1), leave()]);
    let with = |bytes| assembled(&[&loads, &filler(bytes), &loads]).mnemonics();
    assert_eq!(with(0), "ldr.n ldr.w bx ldr.n ldr.w bx .word");
    assert_eq!(with(2000), "ldr.n ldr.w bx .word ldr.w ldr.w bx");
    assert_eq!(with(4100), "ldr.n ldr.w bx .word ldr.n ldr.w bx .word");
}

#[test]
fn no_island_parts_an_it_block_or_a_call_from_its_map() {
    let call = code([copy(Cond::Eq), copy(Cond::Eq), call_other()]);
    let middle = [&call[..], &[Item::Label(HERE)], &code([frame_map(20, &[3])])].concat();
    for bytes in (4056..4084).step_by(2) {
        let mnemonics = assembled(&[&code([literal(0, 1)]), &filler(bytes), &middle, &filler(40)]).mnemonics();
        assert!(mnemonics.contains("itt moveq moveq") && mnemonics.contains("bl b.n .hword"), "{mnemonics}");
    }
}

#[test]
fn frame_maps_have_their_three_forms() {
    let halfwords = |map: Inst| {
        let bytes = assembled(&[&code([map]), &filler(2)]).section.bytes;
        bytes[..bytes.len() - 2].chunks(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])).collect::<Vec<_>>()
    };
    assert_eq!(halfwords(inst(Op::FrameMap(None), &[], &[])), [0x2e00]);
    assert_eq!(halfwords(frame_map(1, &[])), [0x2f01]);
    assert_eq!(halfwords(frame_map(8, &[1, 7])), [0x2ec1]);
    assert_eq!(halfwords(frame_map(9, &[1, 7])), [0xe003, 9, 2, 1, 7]);
    assert_eq!(halfwords(frame_map(0, &[])), [0xe001, 0, 0]);
    assert_eq!(halfwords(frame_map(65_535, &[])), [0xe001, 65_535, 0]);
    assert_eq!(halfwords(frame_map(65_536, &[])), [0x2e00]);
}

#[test]
fn a_map_too_long_for_its_branch_is_passed_by_a_trampoline() {
    let with = |before: Inst, roots: u32| {
        let map = code([frame_map(2000, &Vec::from_iter(1..=roots))]);
        assembled(&[&code([before]), &[Item::Label(HERE)], &map, &filler(2)]).mnemonics().replace(" .hword", "")
    };
    assert_eq!(with(call_other(), 1022), "bl b.n");
    assert_eq!(with(call_other(), 1023), "b.n b.w bl b.n");
    assert_eq!(with(leave(), 1023), "bx b.n b.w b.n");
}

#[test]
fn it_blocks_end_where_they_must() {
    let (eq, ne) = (|| copy(Cond::Eq), || copy(Cond::Ne));
    let blocks = |items: &[Item]| assembled(&[items]).mnemonics().replace(" moveq", "").replace(" movne", "");
    assert_eq!(blocks(&code([eq(), ne(), eq(), ne(), ne(), copy(Cond::Lt)])), "itete it it movlt");
    assert_eq!(blocks(&code([eq(), eq().setting_flags(), eq()])), "itt movseq.w it");
    assert_eq!(blocks(&code([ne(), call_other().when(Cond::Eq), leave().when(Cond::Eq), eq()])), "ite bleq it bxeq it");
    assert_eq!(blocks(&[Item::Inst(eq()), Item::Label(HERE), Item::Inst(eq())]), "it it");
    for pattern in 0..16 {
        assembled(&[&code([0, 1, 2, 3].map(|bit| if pattern >> bit & 1 == 0 { eq() } else { ne() }))]);
    }
}

#[test]
fn alignment_widens_or_pads() {
    let add = Inst { flags: Flags::Dead, ..inst(Op::Alu(AluOp::Add, Operand::Imm(1)), &[0], &[0]) };
    let (aligned, wide) = ([Item::Label(HERE), Item::Align], code([inst(Op::Intrinsic(Intrinsic::Clz), &[0], &[0])]));
    assert_eq!(assembled(&[&code([add.clone()]), &aligned, &wide]).mnemonics(), "add.w clz");
    assert_eq!(assembled(&[&code([add.clone()]), &aligned, &code([add])]).mnemonics(), "adds adds");
    assert_eq!(assembled(&[&code([leave()]), &aligned, &wide]).mnemonics(), "bx nop clz");
    let entry = [Item::Halfword(3), Item::LinkedEntry, Item::Align];
    assert_eq!(assembled(&[&code([leave(), leave()]), &entry, &wide]).mnemonics(), "bx bx nop .hword clz");
}

#[test]
fn a_procedure_reaches_itself_without_relocations() {
    let own = Symbol::from_u32(0);
    let call = inst(Op::Call(Some(Callee::Linked(own)), CallKind::Cmm), &[], &[]);
    let jump = inst(Op::Jump(Some(Callee::Public(own)), CallKind::Cmm), &[], &[]).when(Cond::Gt);
    let Assembled { section, lines } = assembled(&[&filler(4), &[Item::LinkedEntry], &code([call, jump])]);
    assert_eq!(lines, ["bl .L0_1", "bgt.n .L0_0"]);
    assert!(section.relocations.is_empty());
    let symbols: Vec<_> = section.symbols.iter().map(|symbol| (symbol.role, symbol.offset, symbol.size)).collect();
    assert_eq!(symbols, [(Role::Function(own), 0, 10), (Role::CodeStart, 0, 0), (Role::Linked(own), 4, 6)]);
}

/// Each branch just reaches its target until the next one grows.
#[test]
fn a_chain_of_growths_ends() {
    let count = 3000;
    let link = |index: u32| {
        let branch = code([branch(Label(index + 1)).when(Cond::Eq)]);
        [&branch[..], &[Item::Label(Label(index))], &filler(254)].concat()
    };
    let chain: Vec<Item> = (0..count).flat_map(link).collect();
    let mnemonics = assembled(&[&chain, &filler(4), &[Item::Label(Label(count))]]).mnemonics();
    assert!(!mnemonics.contains("beq.n"));
}

#[test]
fn gnu_as_agrees_on_random_procedures() {
    for seed in 0..40 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut below = |bound: u32| random.next_u32() % bound;
        let (labels, kinds) = (1 + below(60), 9 + below(3));
        let mut items = Vec::new();
        for label in 0..labels {
            items.push(Item::Label(Label(label)));
            let next = Label(label + 1);
            for _ in 0..below(30) {
                let (to, cond) = (Label(below(labels)), [Cond::Always, Cond::Ge, Cond::Lt][below(3) as usize]);
                match below(kinds) {
                    0 => items.extend(filler(2 * below(200) as usize)),
                    1 | 2 => items.extend(code([literal(below(12), below(300)).when(cond)])),
                    3 => items.extend(code([branch(to).when(Cond::Ne)])),
                    4 => items.extend(code([inst(Op::BranchIfZero(Cond::Eq, next), &[], &[below(9)])])),
                    5 => items.extend(code([inst(Op::AddressOf(to), &[below(12)], &[]).when(cond)])),
                    6 => items.extend(code([copy(cond)])),
                    7 => items.extend([Item::Align, Item::Inst(inst(Op::Intrinsic(Intrinsic::Clz), &[0], &[0]))]),
                    8 => items.extend(code([call_other(), inst(Op::FrameMap(None), &[], &[])])),
                    9 => items.extend(code([branch(to)])),
                    _ => {
                        let targets = (0..=below(5)).map(|_| Label(labels.min(label + below(8))));
                        items.extend(code([inst(Op::Table(targets.collect()), &[0], &[0])]));
                    }
                }
            }
        }
        let placed = assembled(&[&items, &[Item::Label(Label(labels))]]).section.instructions;
        // The entry is item 0, and each `Align` is followed by its instruction.
        let mut aligned = items.iter().enumerate().filter(|(_, item)| matches!(item, Item::Align));
        let wide_of = |item| placed.iter().find(|placed| placed.item as usize == item && placed.size == 4);
        assert!(aligned.all(|(index, _)| wide_of(index + 2).unwrap().offset % 4 == 0), "seed {seed}");
    }
}
