//! Every form's bits against its text, and its text against what was asked for.

use super::{M3, M7, gnu_as, inst, single_spaced};
use crate::ir::{FloatOp, Precision, Size, SystemOp};
use crate::object::asm::encoding::Encoding;
use crate::object::asm::forms;
use crate::target::AluOp::*;
use crate::target::Flags::{Dead, Keep, Set};
use crate::target::Operand::{Imm, Reg, Shifted};
use crate::target::{
    Address, AluOp, CallKind, CompareOp, Cond, Flags, Inst, Intrinsic, Narrow, Op, Operand, Operands, Shift, Vfp,
    is_modified_immediate,
};

fn text_of(encoding: &Encoding) -> String {
    encoding.text(|_| unreachable!(), |_| unreachable!())
}

const SHIFTS: [Shift; 4] = [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror];
const SIZES: [Size; 4] = [Size::Byte, Size::Half, Size::Word, Size::Double];
const BOTH: [bool; 2] = [false, true];

/// Every choice of `count` registers at the edges of the classes that forms tell apart.
fn register_choices(count: usize) -> Vec<Vec<u32>> {
    let edges: &[u32] = if count <= 3 { &[0, 7, 8, 13, 14, 15] } else { &[1, 7, 8, 14] };
    let longer = |choices: Vec<Vec<u32>>, _| {
        choices.iter().flat_map(|choice| edges.iter().map(move |&next| [&choice[..], &[next]].concat())).collect()
    };
    (0..count).fold(vec![vec![]], longer)
}

/// Each operation over its operands' boundaries, with the numbers of defs and uses that it may have.
fn operations() -> Vec<(Op, usize, usize)> {
    let mut all = Vec::new();
    let small = [0, 1, 4, 7, 8, 255, 256, 257, 508, 512, 1020, 1024, 4095, 4096, 0xffff];
    let patterns = [0x00ab_00ab, 0xab00_ab00, 0xabab_abab, 0x1fe, 0xff00_0000, 0x8000_0000];
    let mut operands: Vec<_> = small.into_iter().chain(patterns).map(|value| (Imm(value), 0)).collect();
    operands.push((Reg, 1));
    operands.extend(SHIFTS.iter().flat_map(|&shift| [1, 31].map(|count| (Shifted(shift, count), 1))));
    for (operand, more) in operands {
        use CompareOp::*;
        all.extend([And, Bic, Orr, Orn, Eor, Add, Adc, Sbc, Sub, Rsb].map(|op| (Op::Alu(op, operand), 1, 1 + more)));
        all.extend([Cmp, Cmn, Tst].map(|op| (Op::Compare(op, operand), 0, 1 + more)));
        all.extend([(Op::Mov(operand), 1, more), (Op::Mvn(operand), 1, more)]);
    }
    all.extend(SHIFTS.map(|shift| (Op::ShiftBy(shift), 1, 2)));
    all.extend([(Op::Mul, 1, 2), (Op::Mla, 1, 3), (Op::Mls, 1, 3), (Op::SelectLanes, 1, 3), (Op::Trap, 0, 0)]);
    let intrinsics = Intrinsic::all().flat_map(Intrinsic::variations);
    all.extend(intrinsics.map(|each| (Op::Intrinsic(each), each.row().defs.len(), each.row().uses.len())));
    all.extend([(Op::Call(None, CallKind::C), 0, 1), (Op::Jump(None, CallKind::C), 0, 1)]);
    for signed in BOTH {
        all.extend([(Op::MulLong { signed }, 2, 2), (Op::MlaLong { signed }, 2, 4), (Op::Div { signed }, 1, 2)]);
        for more in 0..2 {
            all.extend([Size::Byte, Size::Half].map(|size| (Op::Extend { size, signed }, 1, 1 + more)));
        }
        for (lsb, width) in [(0, 1), (0, 32), (31, 1), (3, 29), (4, 7)] {
            all.push((Op::Extract { signed, lsb, width }, 1, 1));
            all.push((Op::Insert { lsb, width }, 1, 1 + signed as usize));
        }
    }
    all.extend(memory_operations());
    all.extend(system_and_float_operations());
    all
}

fn memory_operations() -> Vec<(Op, usize, usize)> {
    let mut all = Vec::new();
    for size in SIZES {
        let (words, limit) = if size == Size::Double { (2, 1020) } else { (1, 255) };
        let offsets = [-limit, -4, -1, 0, 1, 2, 31, 32, 62, 64, 124, 128, 1020, 1024, 4095];
        let mut addresses: Vec<_> = offsets.map(|offset| (Address::Offset(offset), 0, 1)).into();
        addresses.extend((0..4).map(|shift| (Address::Indexed(shift), 0, 2)));
        addresses.extend([-limit, 4, limit].map(|step| (Address::PreIndex(step), 1, 1)));
        addresses.extend([-limit, 4, limit].map(|step| (Address::PostIndex(step), 1, 1)));
        for (address, written, read) in addresses {
            all.extend(BOTH.map(|signed| (Op::Load { size, signed, address }, words + written, read)));
            all.push((Op::Store { size, address }, written, read + words));
        }
        all.extend([(Op::LoadExclusive(size), 1, 1), (Op::StoreExclusive(size), 1, 2)]);
    }
    all
}

fn system_and_float_operations() -> Vec<(Op, usize, usize)> {
    use FloatOp::{Add, Div, Eq, FromInt, FromUnsigned, Le, Lt, Mul, MulAdd, Resize, Sqrt, Sub, ToInt, ToUnsigned};
    use SystemOp::*;
    let plain = [Wfi, Wfe, Sev, Dmb, Dsb, Isb, Nop, Breakpoint, MaskInterrupts, UnmaskInterrupts, Semihost];
    let mut all: Vec<_> = plain.map(|op| (Op::System(op), 0, 0)).into();
    all.extend([(Op::WriteFlags, 0, 1), (Op::Vfp(Vfp::ReadStatus), 1, 0), (Op::Vfp(Vfp::WriteStatus), 0, 1)]);
    for number in (0..10).chain(16..21) {
        all.extend([(Op::System(ReadSpecial(number)), 1, 0), (Op::System(WriteSpecial(number)), 0, 1)]);
    }
    for n in [0, 1, 15, 30, 31] {
        all.extend([(Op::Vfp(Vfp::FromCore(n)), 0, 1), (Op::Vfp(Vfp::ToCore(n)), 1, 0)]);
        for (d, m, negates) in [(n, 3, true), (3, n, false)] {
            all.extend([Vfp::Copy { d, m }, Vfp::Sign { negates, d, m }, Vfp::ReadFlags].map(|op| (Op::Vfp(op), 0, 0)));
        }
        for offset in [-1024, -1020, -4, 0, 2, 4, 1020, 1024] {
            all.extend([Vfp::Load { t: n, offset }, Vfp::Store { t: n, offset }].map(|op| (Op::Vfp(op), 0, 1)));
        }
        all.extend([(Op::Vfp(Vfp::FromCorePair(n)), 0, 2), (Op::Vfp(Vfp::ToCorePair(n)), 2, 0)]);
        for op in [Add, Sub, Mul, Div, Sqrt, MulAdd, Eq, Lt, Le, FromInt, ToInt, FromUnsigned, ToUnsigned, Resize] {
            for precision in [Precision::Single, Precision::Double] {
                let orders = [(n, 2, 3), (2, n, 3), (2, 3, n)];
                all.extend(orders.map(|(d, n, m)| (Op::Vfp(Vfp::Compute { op, precision, d, n, m }), 0, 0)));
            }
        }
    }
    all
}

fn register_lists() -> Vec<Inst> {
    let lists: [&[u32]; 9] =
        [&[0], &[7], &[8], &[0, 7], &[1, 14], &[1, 15], &[14, 15], &[7, 8], &[0, 2, 4, 6, 10, 12, 14]];
    let mut all = Vec::new();
    for (list, base) in lists.into_iter().flat_map(|list| [0, 7, 8, 13].map(|base| (list, base))) {
        let stored = [&[base], list].concat();
        all.push(inst(Op::LoadMultiple { write_back: false }, list, &[base]));
        all.push(inst(Op::LoadMultiple { write_back: true }, &[list, &[base]].concat(), &[base]));
        all.push(inst(Op::StoreMultiple { write_back: false }, &[], &stored));
        all.push(inst(Op::StoreMultiple { write_back: true }, &[base], &stored));
        all.push(inst(Op::Push, &[base], &stored));
    }
    all
}

#[test]
fn gnu_as_agrees_with_every_form() {
    let mut candidates = register_lists();
    for (op, defs, uses) in operations() {
        let choices = register_choices(defs + uses);
        candidates.extend(choices.iter().map(|choice| inst(op.clone(), &choice[..defs], &choice[defs..])));
    }
    let mut lines = std::collections::BTreeMap::new();
    for mut inst in candidates {
        for (flags, cond) in [Keep, Set, Dead].map(|flags| [(flags, Cond::Always), (flags, Cond::Hi)]).concat() {
            (inst.flags, inst.cond) = (flags, cond);
            for encoding in [forms::narrow(&inst), forms::wide(&inst, M7)].into_iter().flatten() {
                let (it, mut bytes) = if cond == Cond::Hi { ("it hi; ", vec![0x88, 0xbf]) } else { ("", vec![]) };
                encoding.write_bytes(&mut bytes);
                let earlier = lines.insert(format!("{it}{}\n", text_of(&encoding)), bytes.clone());
                assert!(earlier.is_none_or(|earlier| earlier == bytes), "{inst:?} is spelled as another encoding is");
            }
        }
    }
    assert!(lines.len() > 40_000, "only {} instructions were encoded", lines.len());
    let text: String = lines.keys().map(String::as_str).collect();
    let theirs = gnu_as(&format!(".syntax unified; .cpu cortex-m7; .fpu fpv5-d16; .thumb\n{text}"), ".text");
    let mut rest = &theirs[..];
    for (line, ours) in &lines {
        assert_eq!(&rest[..ours.len()], ours, "{line}");
        rest = &rest[ours.len()..];
    }
}

/// The allocator aims for the registers that a record promises a 16-bit form for. Only unaligned offsets deceive it.
#[test]
fn the_records_agree_with_the_encoder() {
    for (op, defs, uses) in operations() {
        let is_aligned = match op {
            Op::Load { size, address: Address::Offset(offset), .. }
            | Op::Store { size, address: Address::Offset(offset) } => offset % size.bytes() as i32 == 0,
            _ => true,
        };
        let apart = inst(op.clone(), &[0, 1, 2][..defs], &[3, 4, 5, 6][..uses]);
        let in_place = inst(op, &[0, 1, 2][..defs], &[0, 1, 2, 3][..uses]);
        let is_narrow = |inst: &Inst| forms::narrow(&Inst { flags: Flags::Dead, ..inst.clone() }).is_some();
        match apart.record().narrow {
            Narrow::Low | Narrow::LowOrInPlace => assert_eq!(is_narrow(&apart), is_aligned, "{apart:?}"),
            Narrow::InPlace | Narrow::Commuting => assert!(is_narrow(&in_place) && !is_narrow(&apart), "{apart:?}"),
            Narrow::Either | Narrow::Same => {}
        }
        let is_tied = forms::wide(&in_place, M7).is_some() && forms::wide(&apart, M7).is_none();
        assert!(is_tied || apart.record().operands != Operands::Tied, "{apart:?}");
        assert!(M3.has(apart.record().needs) || forms::shortest(&in_place, M3).is_none(), "{apart:?}");
    }
}

/// The passes for size go by these estimates. They take a halfword's offset to be even, and know no `System` operation.
#[test]
fn estimated_sizes_agree_with_the_encoder() {
    for (op, defs, uses) in operations() {
        if matches!(op, Op::System(_) | Op::Load { size: Size::Half, .. } | Op::Store { size: Size::Half, .. }) {
            continue;
        }
        let is_odd = match op {
            Op::Load { address: Address::Offset(at), .. } | Op::Store { address: Address::Offset(at), .. } => {
                at % 4 != 0
            }
            _ => false,
        };
        for choice in register_choices(defs + uses).iter().filter(|choice| !is_odd && choice.iter().all(|&at| at < 13))
        {
            for flags in [Keep, Dead] {
                let plain = inst(op.clone(), &choice[..defs], &choice[defs..]);
                let inst = if plain.flags == Set { plain } else { Inst { flags, ..plain } };
                let encoded = forms::shortest(&inst, M7).map(|encoding| encoding.size());
                assert!(encoded.is_none_or(|bytes| bytes == inst.finished_bytes()), "{inst:?}");
            }
        }
    }
}

#[test]
fn gnu_as_agrees_on_modified_immediates() {
    let rotated = (0..512u32).flat_map(|byte| (0..32).map(move |count| byte.rotate_left(count)));
    let repeated = (0..512u32).flat_map(|byte| [0x1_0001, 0x100_0100, 0x101_0101].map(|by| byte.wrapping_mul(by)));
    let (mut text, mut bytes) = (String::from(".syntax unified; .cpu cortex-m3; .thumb\n"), Vec::new());
    for value in rotated.chain(repeated) {
        let encoding = forms::shortest(&inst(Op::Mvn(Imm(value)), &[0], &[]), M3);
        assert_eq!(encoding.is_some(), is_modified_immediate(value), "{value:#x}");
        if let Some(encoding) = encoding {
            text += &(text_of(&encoding) + "\n");
            encoding.write_bytes(&mut bytes);
        }
    }
    assert!(gnu_as(&text, ".text") == bytes);
}

#[track_caller]
fn spelled(inst: Inst, expected: &str) {
    let text = forms::shortest(&inst, M3).map_or("refused".into(), |encoding| single_spaced(&text_of(&encoding)));
    assert_eq!(text, expected);
}

fn alu(op: AluOp, operand: Operand, d: u32, uses: &[u32], flags: Flags) -> Inst {
    Inst { flags, ..inst(Op::Alu(op, operand), &[d], uses) }
}

#[test]
fn the_shortest_form_respects_the_flags() {
    spelled(alu(Add, Reg, 0, &[1, 2], Dead), "adds r0, r1, r2");
    spelled(alu(Add, Reg, 0, &[1, 2], Keep), "add.w r0, r1, r2");
    spelled(alu(Add, Reg, 0, &[1, 2], Keep).when(Cond::Eq), "addeq r0, r1, r2");
    spelled(alu(Add, Reg, 0, &[1, 2], Set).when(Cond::Eq), "addseq.w r0, r1, r2");
    spelled(alu(Add, Reg, 8, &[1, 8], Keep), "add r8, r1");
    spelled(alu(Add, Reg, 8, &[1, 8], Set), "adds.w r8, r1, r8");
    spelled(alu(Eor, Reg, 0, &[1, 0], Dead), "eors r0, r1");
    spelled(alu(Bic, Reg, 0, &[1, 0], Dead), "bic.w r0, r1, r0");
    spelled(alu(Sbc, Reg, 0, &[1, 0], Set), "sbcs.w r0, r1, r0");
    spelled(alu(Rsb, Reg, 0, &[1, 2], Dead), "subs r0, r2, r1");
    spelled(alu(Rsb, Imm(0), 0, &[1], Dead), "negs r0, r1");
    spelled(inst(Op::Mov(Imm(0)), &[0], &[]), "mov.w r0, #0");
    spelled(inst(Op::Mov(Reg), &[0], &[1]).setting_flags().when(Cond::Ne), "movsne.w r0, r1");
    spelled(Inst { flags: Dead, ..inst(Op::Mul, &[0], &[0, 1]) }, "muls r0, r1, r0");
    spelled(inst(Op::Mul, &[0], &[1, 2]).setting_flags(), "refused");
    spelled(inst(Op::Intrinsic(Intrinsic::Clz), &[0], &[1]).setting_flags(), "refused");
}

#[test]
fn immediates_change_form_at_their_edges() {
    spelled(alu(Add, Imm(7), 0, &[1], Dead), "adds r0, r1, #7");
    spelled(alu(Add, Imm(8), 0, &[1], Dead), "add.w r0, r1, #8");
    spelled(alu(Sub, Imm(255), 0, &[0], Dead), "subs r0, #255");
    spelled(alu(Sub, Imm(256), 0, &[0], Dead), "sub.w r0, r0, #256");
    spelled(alu(Sub, Imm(4095), 0, &[0], Dead), "subw r0, r0, #4095");
    spelled(alu(Sub, Imm(4095), 0, &[0], Set), "refused");
    spelled(alu(Sub, Imm(4097), 0, &[0], Dead), "refused");
    spelled(alu(Sub, Imm(508), 13, &[13], Keep), "sub sp, #508");
    spelled(alu(Sub, Imm(512), 13, &[13], Keep), "sub.w sp, sp, #512");
    spelled(alu(Add, Imm(1020), 0, &[13], Keep), "add r0, sp, #1020");
    spelled(alu(Add, Imm(1024), 0, &[13], Keep), "add.w r0, sp, #1024");
    spelled(alu(Add, Imm(4), 13, &[7], Keep), "refused");
    spelled(inst(Op::Mov(Imm(0xffff)), &[0], &[]), "movw r0, #0xffff");
    spelled(inst(Op::Mov(Imm(0x1_0002)), &[0], &[]), "refused");
    spelled(inst(Op::Mov(Shifted(Shift::Lsr, 0)), &[0], &[1]), "refused");
    spelled(inst(Op::Mov(Shifted(Shift::Lsl, 32)), &[0], &[1]), "refused");
    spelled(inst(Op::Extract { signed: false, lsb: 1, width: 32 }, &[0], &[1]), "refused");
}

#[test]
fn offsets_change_form_at_their_edges() {
    let load = |size, address, defs: &[u32], base| inst(Op::Load { size, signed: false, address }, defs, &[base]);
    let word = |offset, base| load(Size::Word, Address::Offset(offset), &[0], base);
    spelled(word(124, 7), "ldr r0, [r7, #124]");
    spelled(word(128, 7), "ldr.w r0, [r7, #128]");
    spelled(word(2, 7), "ldr.w r0, [r7, #2]");
    spelled(word(1020, 13), "ldr r0, [sp, #1020]");
    spelled(word(1024, 13), "ldr.w r0, [sp, #1024]");
    spelled(word(4095, 7), "ldr.w r0, [r7, #4095]");
    spelled(word(4096, 7), "refused");
    spelled(word(-255, 7), "ldr.w r0, [r7, #-255]");
    spelled(word(-256, 7), "refused");
    spelled(load(Size::Byte, Address::PostIndex(255), &[0, 1], 1), "ldrb.w r0, [r1], #255");
    spelled(load(Size::Byte, Address::PostIndex(256), &[0, 1], 1), "refused");
    spelled(load(Size::Double, Address::Offset(-1020), &[0, 1], 2), "ldrd r0, r1, [r2, #-1020]");
    spelled(load(Size::Double, Address::Offset(1024), &[0, 1], 2), "refused");
    spelled(load(Size::Double, Address::Offset(2), &[0, 1], 2), "refused");
}

#[test]
fn what_a_core_lacks_or_cannot_predict_is_refused() {
    let pair = Op::Load { size: Size::Double, signed: false, address: Address::Offset(0) };
    let stepping = Op::Load { size: Size::Word, signed: false, address: Address::PostIndex(4) };
    spelled(inst(pair.clone(), &[0, 0], &[2]), "refused");
    spelled(inst(pair, &[0, 1], &[0]), "refused");
    spelled(inst(stepping.clone(), &[1, 1], &[1]), "refused");
    spelled(inst(stepping, &[0, 2], &[1]), "refused");
    spelled(inst(Op::MulLong { signed: false }, &[0, 0], &[1, 2]), "refused");
    spelled(inst(Op::MlaLong { signed: false }, &[0, 1], &[1, 0, 2, 3]), "refused");
    spelled(inst(Op::Intrinsic(Intrinsic::Umaal), &[0, 1], &[0, 1, 2, 3]), "refused");
    spelled(inst(Op::Vfp(Vfp::FromCore(0)), &[], &[0]), "refused");
    spelled(inst(Op::StoreExclusive(Size::Word), &[0], &[1, 0]), "refused");
    spelled(inst(Op::LoadMultiple { write_back: false }, &[2, 1], &[0]), "refused");
    spelled(inst(Op::Mov(Operand::Reg), &[16], &[0]), "refused");
    spelled(inst(Op::System(SystemOp::MaskInterrupts), &[], &[]).when(Cond::Eq), "refused");
}
