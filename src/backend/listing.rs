//! What `--emit` prints after a machine pass. Results stand before `=`, and the rest reads much as assembly does:
//!
//! ```text
//! block1(%17, %18):  ; frequency 8.00
//!     %19 = ldr [%17, #4]
//!     %20 = adds %18, %19, lsl #2
//! ```

use super::code::{Item, Procedure};
use super::finish::Code;
use super::mir::Function;
use super::regalloc::{AllocatedOp, Allocation, ValueLoc};
use crate::ir::{Block, Globals, Size, SystemOp};
use crate::target::Pseudo::{FrameAddress, FrameLoad, FrameStore};
use crate::target::intrinsics::{Modifiers, Takes};
use crate::target::{Address, Callee, Cond, Constant, FlagUse, Flags, Inst, Op, Operand, Pseudo, Reg, Vfp};

/// On virtual registers, with each constant in the place of its register.
pub fn selected(function: &Function, globals: &Globals) -> String {
    let name = |register: Reg| function.constant(register).map_or(register.to_string(), |made| pseudo(made, globals));
    let list = |registers: &[Reg]| registers.iter().map(|&register| name(register)).collect::<Vec<_>>().join(", ");
    let mut out = String::new();
    for block in function.cfg().order {
        let data = &function.blocks[block];
        out += &heading(block, &format!("({})", list(&data.params)), function.frequency[block]);
        out.extend(data.nodes.iter().map(|node| line(&node.inst, &name, globals)));
        out.extend(data.edges.iter().map(|edge| format!("    -> {}({})\n", edge.target, list(&edge.args))));
    }
    out
}

pub fn allocated(function: &Function, allocation: &Allocation, globals: &Globals) -> String {
    let name = |location: ValueLoc| match location {
        ValueLoc::Register(register) => register.to_string(),
        ValueLoc::Slot(slot) => format!("slot{slot}"),
        ValueLoc::Rematerialised(value) => function.constant(value).map_or(String::new(), |made| pseudo(made, globals)),
    };
    let mut out = String::new();
    for block in function.cfg().order {
        let data = &function.blocks[block];
        out += &heading(block, "", function.frequency[block]);
        out.extend(allocation.ops[block].iter().map(|op| match op {
            AllocatedOp::Node { index, defs, uses } => {
                let inst = Inst { defs: defs.clone(), uses: uses.clone(), ..data.nodes[*index].inst.clone() };
                physical_line(&inst, globals)
            }
            AllocatedOp::Moves(moves) => {
                let (to, from): (Vec<_>, Vec<_>) = moves.iter().map(|each| (name(each.to), name(each.from))).unzip();
                format!("    {} = copy {}\n", to.join(", "), from.join(", "))
            }
        }));
        out.extend(data.edges.iter().map(|edge| format!("    -> {}\n", edge.target)));
    }
    out
}

pub fn physical(code: &Code, globals: &Globals) -> String {
    let mut out = String::new();
    for &block in &code.order {
        out += &heading(block, "", code.frequency[block]);
        out.extend(code.blocks[block].nodes.iter().map(|node| physical_line(&node.inst, globals)));
        out.extend(code.blocks[block].edges.iter().map(|(target, _)| format!("    -> {target}\n")));
    }
    out
}

pub fn finished(procedure: &Procedure, globals: &Globals) -> String {
    let text = |item: &Item| match item {
        Item::Inst(inst) => physical_line(inst, globals),
        Item::Label(label) => format!("block{}:\n", label.0),
        Item::Halfword(word) => format!("    .hword {word:#x}\n"),
        Item::Align => "    .align\n".into(),
        Item::PublicEntry => "; public entry\n".into(),
        Item::LinkedEntry => "; linked entry\n".into(),
        Item::ReturnPoint(_) => "; return point\n".into(),
        Item::AfterCall => "; the jump above returns here\n".into(),
    };
    procedure.items.iter().map(text).collect()
}

fn heading(block: Block, params: &str, frequency: f32) -> String {
    format!("{block}{params}:  ; frequency {frequency:.2}\n")
}

fn physical_line(inst: &Inst, globals: &Globals) -> String {
    line(inst, &|register| register.to_string(), globals)
}

fn line(inst: &Inst, name: &dyn Fn(Reg) -> String, globals: &Globals) -> String {
    let defs: Vec<String> = inst.defs.iter().map(|&def| name(def)).collect();
    let mut operands: Vec<String> = inst.uses.iter().map(|&used| name(used)).collect();
    if let Op::Load { address, .. } | Op::Store { address, .. } = inst.op {
        let base = operands.remove(0);
        let text = match address {
            Address::Offset(offset) => format!("[{base}, #{offset}]"),
            Address::PreIndex(step) => format!("[{base}, #{step}]!"),
            Address::PostIndex(step) => format!("[{base}], #{step}"),
            Address::Indexed(shift) => format!("[{base}, {}, lsl #{shift}]", operands.remove(0)),
        };
        operands.push(text);
    }
    operands.extend(other_operands(&inst.op, globals));
    let sets = if inst.flags == Flags::Set && inst.record().flags != FlagUse::Sets { "s" } else { "" };
    let cond = if inst.cond == Cond::Always { String::new() } else { format!(" if {}", lower(inst.cond)) };
    let results = if defs.is_empty() { String::new() } else { defs.join(", ") + " = " };
    format!("    {results}{}{sets} {}", mnemonic(inst), operands.join(", ")).trim_end().to_owned() + &cond + "\n"
}

fn lower(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn mnemonic(inst: &Inst) -> String {
    let stem = inst.record().mnemonic;
    let sign = |signed: bool| if signed { "s" } else { "u" };
    let width = |size: Size| ["b", "h", "", "d"][size as usize];
    match inst.op {
        Op::Alu(op, _) => lower(op),
        Op::Compare(op, _) => lower(op),
        Op::ShiftBy(shift) => lower(shift),
        Op::MulLong { signed } | Op::MlaLong { signed } | Op::Div { signed } => format!("{}{stem}", sign(signed)),
        Op::Extract { signed, .. } => format!("{}{stem}", sign(signed)),
        Op::Extend { size, signed, .. } => format!("{}{stem}{}", sign(signed), width(size)),
        Op::Load { size, signed: true, .. } => format!("{stem}s{}", width(size)),
        Op::Load { size, .. } | Op::Store { size, .. } => format!("{stem}{}", width(size)),
        Op::LoadExclusive(size) | Op::StoreExclusive(size) => format!("{stem}{}", width(size)),
        Op::BranchIfZero(cond, _) => if cond == Cond::Eq { "cbz" } else { "cbnz" }.into(),
        Op::Secrecy { secret: false } => format!("de{stem}"),
        Op::Vfp(Vfp::Sign { negates, .. }) => if negates { "vneg" } else { "vabs" }.into(),
        Op::Vfp(Vfp::Compute { op, precision, .. }) => format!("{stem}{}.f{}", lower(op), 32 * precision.words()),
        Op::Pseudo(Pseudo::Atomic(op, size)) => format!("{stem}{}.{}", width(size), lower(op)),
        _ => stem.trim_end_matches(".w").into(),
    }
}

/// Those that are no core registers.
fn other_operands(op: &Op, globals: &Globals) -> Option<String> {
    Some(match *op {
        Op::Alu(_, operand) | Op::Mov(operand) | Op::Mvn(operand) | Op::Compare(_, operand) => match operand {
            Operand::Reg => return None,
            Operand::Imm(word) => constant(Constant::Word(word), globals),
            Operand::Shifted(shift, count) => format!("{} #{count}", lower(shift)),
        },
        Op::Extract { lsb, width, .. } | Op::Insert { lsb, width } => format!("#{lsb}, #{width}"),
        Op::Intrinsic(intrinsic) => {
            let Modifiers { bits, shift } = intrinsic.modifiers();
            let width = matches!(intrinsic.row().takes, Takes::Bits { .. }).then(|| format!("#{bits}"));
            let shift = shift.map(|(shift, count)| format!("{} #{count}", lower(shift)));
            width.into_iter().chain(shift).reduce(|width, shift| format!("{width}, {shift}"))?
        }
        Op::System(SystemOp::ReadSpecial(number) | SystemOp::WriteSpecial(number)) => format!("special{number}"),
        Op::Literal(made) => constant(made, globals),
        Op::AddressOf(label) | Op::Branch(label) | Op::BranchIfZero(_, label) => format!("block{}", label.0),
        Op::Table(ref labels) => labels.iter().map(|label| format!("block{}", label.0)).collect::<Vec<_>>().join(", "),
        Op::Call(callee, _) | Op::Jump(callee, _) => match callee? {
            Callee::Public(symbol) => format!("@{}", globals.symbols[symbol].name),
            Callee::Linked(symbol) => format!("@{}.linked", globals.symbols[symbol].name),
        },
        Op::FrameMap(Some(ref map)) => format!("{} words, roots {:?}", map.words, map.roots),
        Op::Bind { variable, word } => format!("word {word} of {variable}"),
        Op::Vfp(Vfp::FromCore(number)) => format!("to s{number}"),
        Op::Vfp(Vfp::FromCorePair(number)) => format!("to d{number}"),
        Op::Vfp(Vfp::ToCore(number)) => format!("s{number}"),
        Op::Vfp(Vfp::ToCorePair(number)) => format!("d{number}"),
        Op::Vfp(Vfp::Copy { d, m } | Vfp::Sign { d, m, .. }) => format!("s{d}, s{m}"),
        Op::Vfp(Vfp::Load { t, offset } | Vfp::Store { t, offset }) => format!("#{offset}, s{t}"),
        Op::Vfp(Vfp::Compute { d, n, m, .. }) => format!("f{d}, f{n}, f{m}"),
        Op::Pseudo(FrameLoad(area, offset) | FrameStore(area, offset)) => format!("[{}, #{offset}]", lower(area)),
        Op::Pseudo(made @ (Pseudo::Constant(_) | Pseudo::Undefined | FrameAddress(..))) => pseudo(made, globals),
        _ => return None,
    })
}

/// What a register with no definition holds.
fn pseudo(made: Pseudo, globals: &Globals) -> String {
    match made {
        Pseudo::Constant(made) => constant(made, globals),
        FrameAddress(area, offset) => format!("{}{offset:+}", lower(area)),
        other => lower(other),
    }
}

fn constant(constant: Constant, globals: &Globals) -> String {
    match constant {
        Constant::Word(word @ ..4096) => format!("#{word}"),
        Constant::Word(word) => format!("#{word:#x}"),
        Constant::Address(symbol, offset) => format!("@{}{offset:+}", globals.symbols[symbol].name),
        Constant::Label(label) => format!("block{}", label.0),
    }
}
