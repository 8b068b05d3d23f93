//! Loads and stores: addressing modes, and what each access may touch.

use super::Selector;
use super::usage::UseKind;
use crate::backend::mir::{MemoryRef, Node, Object};
use crate::ir::{self, Access, BinaryOp, Definition, InstData, Linkage, SectionKind, Size, Value, ValueDef};
use crate::options::tuning;
use crate::target::{Address, AluOp, Area, Constant, Inst, Memory, Op, Operand, Pseudo, Reg, Shift, Vfp, is_in_reach};

/// Beyond these, one wide addition and narrow accesses take fewer bytes.
const MOST_WIDE_ACCESSES: u32 = 2;

enum Addressing {
    Frame(Area, i32),
    Registers(Address, Vec<Reg>),
}

impl Selector<'_> {
    pub(super) fn load(&mut self, access: Access, inst: &InstData) {
        let signed = self.signed_load(inst).is_some();
        let (mode, memory_ref) = self.addressing(access, inst.args[0]);
        if let Some((base, offset)) = self.float_address(access, &mode)
            && let Some(t) = self.float_destination(inst.results[0])
        {
            self.access(Inst::new(Op::Vfp(Vfp::Load { t, offset }), &[], &[base]), access, memory_ref);
            return self.copy_to_core(t, &inst.results);
        }
        let defs: Vec<Reg> = inst.results.iter().map(|&result| self.define(result)).collect();
        let (op, uses) = match mode {
            Addressing::Frame(area, offset) => (Op::Pseudo(Pseudo::FrameLoad(area, offset)), Vec::new()),
            Addressing::Registers(address, uses) => (Op::Load { size: access.size, signed, address }, uses),
        };
        self.access(Inst::new(op, &defs, &uses), access, memory_ref);
        self.move_to_assigned(&inst.results);
    }

    /// The base and offset of an access that the FPU can make. The constant-time check cannot follow a secret
    /// through a slot that the FPU stores or loads.
    fn float_address(&self, access: Access, mode: &Addressing) -> Option<(Reg, i32)> {
        let Addressing::Registers(Address::Offset(offset), base) = mode else { return None };
        let is_special = access.volatile || access.unaligned || self.source.attributes.handles_secrets;
        let fits = access.size == Size::Word && is_in_reach(Size::Double, *offset);
        (fits && !is_special && !tuning::AS_WRITTEN[self.options.level]).then(|| (base[0], *offset))
    }

    /// The size of a load whose every user sign-extends it.
    pub(super) fn signed_load(&self, inst: &InstData) -> Option<Size> {
        let (ir::Op::Load(Access { size, .. }) | ir::Op::XLoad(Access { size, .. })) = inst.op else { return None };
        let extension = match size {
            Size::Byte => UseKind::SignExtend8,
            Size::Half => UseKind::SignExtend16,
            _ => return None,
        };
        self.usage[inst.results[0]].are_all(extension).then_some(size)
    }

    pub(super) fn store(&mut self, access: Access, inst: &InstData) {
        let (mode, memory_ref) = self.addressing(access, inst.args[0]);
        if let Some(((base, offset), t)) = self.float_address(access, &mode).zip(self.single(inst.args[1])) {
            return self.access(Inst::new(Op::Vfp(Vfp::Store { t, offset }), &[], &[base]), access, memory_ref);
        }
        let values = self.registers_of(&inst.args[1..]);
        let (op, uses) = match mode {
            Addressing::Frame(area, offset) => (Op::Pseudo(Pseudo::FrameStore(area, offset)), values),
            Addressing::Registers(address, uses) => (Op::Store { size: access.size, address }, [uses, values].concat()),
        };
        self.access(Inst::new(op, &[], &uses), access, memory_ref);
    }

    fn access(&mut self, mut inst: Inst, access: Access, memory_ref: MemoryRef) {
        let is_read_only = |id| self.module.globals.data[id].section == SectionKind::ReadOnly;
        let constant = matches!(memory_ref.object, Some(Object::Data(id)) if is_read_only(id));
        let Access { volatile, unaligned, secret, saved, .. } = access;
        inst.memory = Memory { volatile, unaligned, secret, constant, spill: saved };
        let object = if access.read_only { Some(Object::ReadOnly) } else { memory_ref.object };
        self.push_node(Node { memory_ref: MemoryRef { object, ..memory_ref }, ..Node::new(inst) });
    }

    fn addressing(&mut self, access: Access, address: Value) -> (Addressing, MemoryRef) {
        let Access { size, offset, .. } = access;
        let bytes = size.bytes() as u8;
        let within = |object: Object, offset: i32| MemoryRef::within(object, offset, bytes);
        if let Some((area, start)) = self.frame_address(address) {
            let offset = start.wrapping_add(offset);
            let mode = match size {
                Size::Word => Addressing::Frame(area, offset),
                _ => self.near_constant(size, offset, |at| Pseudo::FrameAddress(area, at)),
            };
            return (mode, within(Object::Frame(area), offset));
        }
        if let Some(word) = self.source.as_constant(address) {
            let base = |at: i32| Pseudo::Constant(Constant::Word(at as u32));
            return (self.near_constant(size, offset.wrapping_add(word as i32), base), MemoryRef::ANYWHERE);
        }
        if let ValueDef::Address(symbol, start) = self.source.values[address] {
            // Neighbours in a block of data share one base register.
            let (anchor, distance) = self.module.anchor(symbol);
            let offset = start.wrapping_add(offset).wrapping_add(distance);
            let mode = self.near_constant(size, offset, |at| Pseudo::Constant(Constant::Address(anchor, at)));
            return (mode, self.object(symbol).map_or(MemoryRef::ANYWHERE, |object| within(object, offset)));
        }
        let sum = self.operands(address, BinaryOp::Add);
        let object = sum.and_then(|(a, b)| self.indexed_object(a, b, access).or(self.indexed_object(b, a, access)));
        let uses = self.usage[address];
        // A label can take the offset with it.
        let moved = match sum.map(|(a, _)| self.source.values[a]) {
            Some(ValueDef::Address(label, start))
                if offset != 0 && self.has_one_local_use(address) && self.keeps_constants() =>
            {
                Some(Pseudo::Constant(Constant::Address(label, start.wrapping_add(offset))))
            }
            _ => None,
        };
        let may_index = (moved.is_some() || uses.are_all(UseKind::Address)) && size != Size::Double;
        if let Some((a, b)) = sum.filter(|&(_, b)| may_index && self.source.as_constant(b).is_none()) {
            let indexed = match (self.shifted[a], self.shifted[b]) {
                (None, None) => Some((a, self.register(b), 0)),
                (None, Some((index, Shift::Lsl, amount @ 1..=3))) => Some((a, index, amount)),
                (Some((index, Shift::Lsl, amount @ 1..=3)), None) => Some((b, index, amount)),
                _ => None,
            };
            // A scaled index makes an access wide.
            let is_shorter =
                |amount| amount == 0 || uses.count <= MOST_WIDE_ACCESSES || !tuning::FOR_SIZE[self.options.level];
            if let Some((base, index, amount)) = indexed
                && is_shorter(amount)
            {
                let base = match moved {
                    Some(label) => self.constant_register(label),
                    None => self.register(base),
                };
                let mode = Addressing::Registers(Address::Indexed(amount), vec![base, index]);
                return (mode, MemoryRef { object, base: self.registers[address], offset: Some(offset), bytes });
            }
        }
        let base = self.register(address);
        let memory_ref = MemoryRef { object, base: Some(base), offset: Some(offset), bytes };
        if is_in_reach(size, offset) {
            return (Addressing::Registers(Address::Offset(offset), vec![base]), memory_ref);
        }
        let distance = self.word(offset as u32);
        if size != Size::Double {
            return (Addressing::Registers(Address::Indexed(0), vec![base, distance]), memory_ref);
        }
        let sum = self.intermediate(Op::Alu(AluOp::Add, Operand::Reg), &[base, distance]);
        (Addressing::Registers(Address::Offset(0), vec![sum]), memory_ref)
    }

    /// Splits an offset between a constant that nearby accesses share and the instruction.
    fn near_constant(&mut self, size: Size, offset: i32, constant: impl Fn(i32) -> Pseudo) -> Addressing {
        let mask = if tuning::FOR_SIZE[self.options.level] { 0x7f } else { 0xfff };
        let rest = if size == Size::Double { 0 } else { offset & mask };
        Addressing::Registers(Address::Offset(rest), vec![self.constant_register(constant(offset - rest))])
    }

    /// The block of data that an access at `label + index` is sure to be in. A larger index may lead into any other.
    fn indexed_object(&self, label: Value, index: Value, access: Access) -> Option<Object> {
        let ValueDef::Address(symbol, distance) = self.source.values[label] else { return None };
        let Definition::Data { block, offset } = self.module.globals.symbols[symbol].definition else { return None };
        let first = i64::from(offset) + i64::from(distance) + i64::from(access.offset);
        let end = first + i64::from(self.upper_bound(index, 3)) + i64::from(access.size.bytes());
        let is_inside = first >= 0 && end <= i64::from(self.module.globals.data[block].size);
        if is_inside { self.object(symbol) } else { None }
    }

    /// A bound on a value, by the last few steps that made it.
    fn upper_bound(&self, value: Value, steps: u32) -> u32 {
        let (Some(inst), 1..) = (self.source.definition(value), steps) else { return u32::MAX };
        let operand = || self.upper_bound(inst.args[0], steps - 1);
        match (&inst.op, inst.args.get(1).and_then(|&arg| self.source.as_constant(arg))) {
            (ir::Op::Load(Access { size: Size::Byte, .. }), _) => 0xff,
            (ir::Op::Binary(BinaryOp::And), Some(mask)) => mask,
            (ir::Op::Binary(BinaryOp::Shr), Some(count @ 0..32)) => operand() >> count,
            (ir::Op::Binary(BinaryOp::Shl), Some(count @ 0..32)) => operand().saturating_mul(1 << count),
            _ => u32::MAX,
        }
    }

    /// The block of data that a label is in, unless the linker may replace it.
    fn object(&self, label: ir::Symbol) -> Option<Object> {
        let info = &self.module.globals.symbols[label];
        let Definition::Data { block, .. } = info.definition else { return None };
        (info.linkage != Linkage::Weak).then_some(Object::Data(block))
    }
}
