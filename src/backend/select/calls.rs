//! Entries, calls and returns: the instructions whose operands the conventions pin to registers.

use super::Selector;
use crate::backend::mir::{MemoryRef, Node, Object, Pins};
use crate::ir::{self, Block, Convention, Definition, Exit, InstData, SectionKind, Terminator, Value, ValueDef};
use crate::options::tuning;
use crate::target::abi::{CPlace, CSignature, WORD_REGISTERS};
use crate::target::{Area, CallKind, Callee, Inst, Op, Pseudo, Reg, set_of};

/// Values, each with the register that it travels in.
type Pinned = Vec<(Value, Reg)>;

pub fn words(values: &[Value]) -> Pinned {
    values.iter().copied().zip(WORD_REGISTERS).collect()
}

pub fn words_and_sp(values: &[Value], sp: Value) -> Pinned {
    [words(values), vec![(sp, Reg::CMM_SP)]].concat()
}

fn in_core_registers(values: &[Value], places: &[CPlace]) -> Pinned {
    let register = |place: CPlace| if let CPlace::Core(number) = place { Some(Reg(number.into())) } else { None };
    values.iter().zip(places).filter_map(|(&value, &place)| Some((value, register(place)?))).collect()
}

impl Selector<'_> {
    /// Leaves out the results that nothing reads and the arguments that nothing has set.
    pub(super) fn pinned(&mut self, op: Op, mut results: Pinned, mut arguments: Pinned) {
        if matches!(op, Op::Call(..) | Op::Pseudo(Pseudo::Entry)) {
            results.retain(|&(value, _)| self.usage[value].count > 0);
        }
        if !matches!(op, Op::System(_)) {
            arguments.retain(|&(value, pin)| self.source.values[value] != ValueDef::Undefined || pin == Reg::IP);
        }
        let (uses, use_pins): (Vec<_>, _) = arguments.iter().map(|&(value, pin)| (self.register(value), pin)).unzip();
        let (defs, def_pins): (Vec<_>, _) = results.iter().map(|&(value, pin)| (self.define(value), pin)).unzip();
        let pins = Pins { defs: def_pins, uses: use_pins };
        if matches!(op, Op::Call(..) | Op::Pseudo(Pseudo::StackCheck)) {
            self.floats.forget();
        }
        self.push_node(Node { pins: Some(Box::new(pins)), ..Node::new(Inst::new(op, &defs, &uses)) });
    }

    pub(super) fn enter(&mut self, block: Block) {
        let data = &self.source.blocks[block];
        let entry = Op::Pseudo(Pseudo::Entry);
        match &self.source.convention {
            Convention::Cmm => {
                let link = self.source.body(block).find(|inst| inst.op == ir::Op::ReturnAddress);
                let link = link.map(|inst| (inst.results[0], Reg::LR));
                let params = words_and_sp(&data.params[1..], data.params[0]);
                self.pinned(entry, params.into_iter().chain(link).collect(), Vec::new());
            }
            Convention::Leaf => {
                self.out.callee_saved |= self.source.interface.leaf_saves;
                self.pinned(entry, words(&data.params), Vec::new());
            }
            Convention::C(signature) => {
                self.pinned(entry, in_core_registers(&data.params, &signature.arguments), Vec::new());
                self.receive_elsewhere(&data.params, &signature.arguments);
            }
        }
        if let Some(&point) = self.return_points.get(&block) {
            self.frame_map(point.map.as_ref());
        }
    }

    fn receive_elsewhere(&mut self, values: &[Value], places: &[CPlace]) {
        for (&value, &place) in values.iter().zip(places) {
            match place {
                CPlace::Core(_) => {}
                CPlace::Float(number) => {
                    self.copy_to_core(number, &[value]);
                    self.floats.hold(number, &[value]);
                }
                CPlace::Stack(offset) => {
                    let def = self.define(value);
                    self.stack_argument(Pseudo::FrameLoad, Area::Incoming, offset, &[def], &[]);
                }
            }
        }
    }

    /// Passes the words that travel outside the core registers, and gives the rest.
    fn pass_to_c(&mut self, values: &[Value], places: &[CPlace]) -> Pinned {
        let mut floats = Vec::new();
        for (&value, &place) in values.iter().zip(places) {
            let register = self.register(value);
            match place {
                CPlace::Core(_) => {}
                CPlace::Float(number) => floats.push((value, number)),
                CPlace::Stack(at) => self.stack_argument(Pseudo::FrameStore, Area::Outgoing, at, &[], &[register]),
            }
        }
        self.move_floats(&floats);
        in_core_registers(values, places)
    }

    /// Loads or stores a word of the machine frame that only the calling convention uses.
    fn stack_argument(&mut self, op: fn(Area, i32) -> Pseudo, area: Area, offset: u32, defs: &[Reg], uses: &[Reg]) {
        let memory_ref = MemoryRef::within(Object::Frame(area), offset as i32, 4);
        self.push_node(Node { memory_ref, ..Node::new(Inst::new(Op::Pseudo(op(area, offset as i32)), defs, uses)) });
    }

    /// A direct callee, or else the pointer as one more argument.
    fn callee(&self, callee: Value, arguments: &mut Pinned, may_link: bool) -> Option<Callee> {
        // Data may be out of a branch's reach, and can be the callee on a path that is never taken.
        let is_code = |&symbol: &ir::Symbol| match self.module.globals.symbols[symbol].definition {
            Definition::Data { block, .. } => self.module.globals.data[block].section == SectionKind::Text,
            _ => true,
        };
        let Some(symbol) = self.source.as_symbol(callee).filter(is_code) else {
            arguments.push((callee, Reg::IP));
            return None;
        };
        let links = may_link && self.module.linked.contains(&symbol);
        Some(if links { Callee::Linked(symbol) } else { Callee::Public(symbol) })
    }

    pub(super) fn xcall(&mut self, inst: &InstData, map: Option<&ir::FrameMap>) {
        let (call, results) = inst.cmm_call().zip(inst.cmm_results()).expect("it is an xcall");
        let mut arguments = words_and_sp(call.words, call.sp);
        let callee = self.callee(call.callee, &mut arguments, true);
        self.pinned(Op::Call(callee, CallKind::Cmm), words_and_sp(results.words, results.sp), arguments);
        self.frame_map(map);
    }

    /// A call of a leaf or of C, which passes no Sp.
    pub(super) fn machine_call(&mut self, inst: &InstData) {
        let (callee, kind, arguments) = self.prepare_machine_call(inst);
        let signature = c_signature(inst);
        let results = signature.map_or(words(&inst.results), |own| in_core_registers(&inst.results, &own.results));
        self.pinned(Op::Call(callee, kind), results, arguments);
        self.receive_elsewhere(&inst.results, signature.map_or(&[], |signature| &signature.results));
    }

    fn prepare_machine_call(&mut self, inst: &InstData) -> (Option<Callee>, CallKind, Pinned) {
        let call = inst.call().expect("it is a call");
        let (kind, mut arguments) = match c_signature(inst) {
            Some(signature) => {
                self.out.outgoing_bytes = self.out.outgoing_bytes.max(signature.stack_bytes);
                (CallKind::C, self.pass_to_c(call.words, &signature.arguments))
            }
            None => (CallKind::Leaf(self.module.leaf_clobbers(self.source.direct_callee(inst))), words(call.words)),
        };
        (self.callee(call.callee, &mut arguments, kind != CallKind::C), kind, arguments)
    }

    /// `finish` keeps it at the return address, whatever the allocator puts after the call.
    fn frame_map(&mut self, map: Option<&ir::FrameMap>) {
        if let Some(map) = map {
            self.emit(Op::FrameMap((map.words > 0).then(|| Box::new(map.clone()))), &[], &[]);
        }
    }

    /// The call that ends a leaf or a C entry and gives its very results, if it can be a jump.
    pub(super) fn tail_call(&self, block: Block) -> Option<ir::Inst> {
        let data = &self.source.blocks[block];
        let ir::Interface { entry_stack, callee_stack, context_bytes, leaf_saves, .. } = self.source.interface;
        let has_frame = entry_stack + callee_stack + context_bytes > 0;
        if data.terminator.exit != Exit::Return || self.source.attributes.wipes || has_frame {
            return None;
        }
        let last = *data.insts.last()?;
        let call = &self.source.insts[last];
        let fits = match (&self.source.convention, c_signature(call)) {
            _ if tuning::FOR_DEBUGGING[self.options.level] && !self.source.attributes.runtime => false,
            // The registers that it keeps are restored before the jump.
            (Convention::Leaf, _) if call.op == ir::Op::LeafCall => {
                let arguments = set_of(&WORD_REGISTERS[..call.args.len() - 1]);
                (arguments | self.module.leaf_clobbers(self.source.direct_callee(call))) & leaf_saves == 0
            }
            (Convention::C(own), Some(other)) => {
                other.stack_bytes == 0
                    && other.results.starts_with(&own.results)
                    && !tuning::FOR_DEBUGGING[self.options.level]
            }
            _ => false,
        };
        (fits && call.results.starts_with(&data.terminator.args)).then_some(last)
    }

    pub(super) fn leave(&mut self, terminator: &Terminator, tail_call: Option<ir::Inst>) {
        if let Some(call) = tail_call {
            let (callee, kind, arguments) = self.prepare_machine_call(&self.source.insts[call]);
            return self.pinned(Op::Jump(callee, kind), Vec::new(), arguments);
        }
        let Some(exit) = terminator.cmm_exit() else {
            let results = match &self.source.convention {
                Convention::C(signature) => self.pass_to_c(&terminator.args, &signature.results),
                Convention::Cmm | Convention::Leaf => words(&terminator.args),
            };
            return self.pinned(Op::Pseudo(Pseudo::Return), Vec::new(), results);
        };
        let mut arguments = words_and_sp(exit.words, exit.sp);
        let op = match (terminator.jump(), exit.link) {
            (Some(jump), _) => Op::Jump(self.callee(jump.callee, &mut arguments, true), CallKind::Cmm),
            (None, Some(_)) => Op::Jump(None, CallKind::Cmm),
            (None, None) => Op::Pseudo(Pseudo::Return),
        };
        arguments.extend(exit.link.map(|link| (link, Reg::LR)));
        self.pinned(op, Vec::new(), arguments);
    }
}

fn c_signature(inst: &InstData) -> Option<&CSignature> {
    if let ir::Op::CCall(call) = &inst.op { Some(&call.signature) } else { None }
}
