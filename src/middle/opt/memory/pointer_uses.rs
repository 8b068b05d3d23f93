//! Escape analysis over the module: what may be done with each parameter, and with the address of each block of data.
//!
//! A value inherits the uses of all that is computed from it, so uses flow backwards: from an access to the operands of
//! its address, from a block parameter to its arguments, and from a callee's parameter to the caller's argument.
//! Callees come first, and a call that closes a cycle counts as unknown. A stored value escapes, so the only pointers
//! that memory hides are those that data starts with. Each gets the uses of what is loaded from its block.
//!
//! ```text
//! section "data" { static names: W_[] { one }; }      `names` is read; `one` is passed, and read
//! static is_empty(W_ p) { return (bits8[p] == 0); }   p is read
//! f(W_ i) { jump is_empty(W_[names + 4 * i]); }
//! ```
//!
//! A plain access at a constant address is left out of its block's use, and noted byte by byte.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use crate::ir::{
    CallGraph, Convention, DataId, Definition, Effects, Function, Globals, InstData, Linkage, Module, Op, PointerUse,
    Reach, SectionKind, Value, ValueDef, data_label, incoming_edges,
};
use crate::middle::opt::analysis::{FrameUse, argument_use, data_bytes, effects_of, operand_uses, returned_operands};
use crate::target::abi::RUNTIME_PREFIX;

/// The bytes of a block that a plain access at a constant address touches, if they all lie in it.
pub fn direct_access(function: &Function, globals: &Globals, inst: &InstData) -> Option<(DataId, Range<u32>)> {
    let access =
        inst.plain_access().filter(|access| !access.secret && matches!(inst.op, Op::Load(_) | Op::Store(_)))?;
    data_bytes(function, globals, inst.args[0], access)
}

/// Whether code that the compiler does not see may find a block by its name or its section, or the runtime shares it.
fn exposed_blocks(globals: &Globals) -> SecondaryMap<DataId, bool> {
    let is_placed = |section: &SectionKind| matches!(section, SectionKind::Named(_) | SectionKind::Text);
    let mut exposed: SecondaryMap<_, _> =
        globals.data.iter().map(|(id, data)| (id, is_placed(&data.section))).collect();
    for (symbol, info) in &globals.symbols {
        if let Definition::Data { block, .. } = info.definition {
            // The back end's stubs refer to the runtime's data.
            exposed[block] |= info.exported || info.linkage == Linkage::Weak || info.name.starts_with(RUNTIME_PREFIX);
            exposed[block] |= globals.handles.contains_key(&symbol);
        }
    }
    exposed
}

/// Gives each block's use. Also starts the procedures' `Effects`, with all but their parameters left unknown.
pub fn find_pointer_uses(module: &mut Module, graph: &CallGraph, order: &[usize]) -> SecondaryMap<DataId, PointerUse> {
    let mut blocks = SecondaryMap::<DataId, PointerUse>::new();
    for function in order.iter().map(|&node| &module.functions[node]) {
        let uses = Flow::solve(function, &module.globals);
        for (value, &used) in uses.iter() {
            if let ValueDef::Address(symbol, _) = function.values[value]
                && let Some((block, _)) = data_label(&module.globals, symbol)
            {
                blocks[block] |= if used.intersects(PointerUse::RETURNED) { PointerUse::ESCAPES } else { used };
            }
        }
        let is_final = graph.position(function.symbol).is_some();
        if is_final && function.convention == Convention::Cmm && !function.attributes.runtime {
            let parameters = function.blocks[function.entry()].params[1..].iter().map(|&param| uses[param]).collect();
            let effects = Effects { parameters, reads: Reach::ANYTHING, writes: Reach::ANYTHING, is_leaf: false };
            module.globals.memory.effects[function.symbol] = Some(effects);
        }
    }
    follow_addresses_in_data(&module.globals, &mut blocks);
    blocks
}

fn follow_addresses_in_data(globals: &Globals, blocks: &mut SecondaryMap<DataId, PointerUse>) {
    for (block, _) in exposed_blocks(globals).iter().filter(|&(_, &is_exposed)| is_exposed) {
        blocks[block] |= PointerUse::ESCAPES;
    }
    let mut pending: Vec<DataId> = globals.data.keys().collect();
    while let Some(holder) = pending.pop() {
        let used = blocks[holder].of_contents();
        for (block, _) in globals.data[holder].addresses.iter().filter_map(|held| data_label(globals, held.symbol)) {
            if blocks[block] | used != blocks[block] {
                blocks[block] |= used;
                pending.push(block);
            }
        }
    }
}

/// The uses of one procedure's values.
struct Flow {
    uses: SecondaryMap<Value, PointerUse>,
    /// The values whose uses have grown.
    pending: Vec<Value>,
}

impl Flow {
    fn solve(function: &Function, globals: &Globals) -> SecondaryMap<Value, PointerUse> {
        let cfg = function.cfg();
        let mut flow = Self { uses: SecondaryMap::new(), pending: Vec::new() };
        let mut positions = function.value_table::<usize>();
        for &block in &cfg.order {
            function.blocks[block].params.iter().enumerate().for_each(|(position, &param)| positions[param] = position);
            function.body(block).filter(|inst| !inst.op.is_pure()).for_each(|it| flow.note_inst(function, globals, it));
        }
        flow.note_exits(function, globals);
        let incoming = incoming_edges(function, &cfg.order);
        while let Some(value) = flow.pending.pop() {
            let used = flow.uses[value];
            match function.values[value] {
                ValueDef::Result(inst) => flow.pass_back(function, globals, &function.insts[inst], value),
                ValueDef::Param(block) => {
                    let edges = incoming[block].iter().map(|&(from, index)| function.edge(from, index));
                    edges.filter_map(|edge| edge.args.get(positions[value])).for_each(|&arg| flow.add(arg, used));
                }
                _ => {}
            }
        }
        flow.uses
    }

    fn add(&mut self, value: Value, used: PointerUse) {
        if self.uses[value] | used != self.uses[value] {
            self.uses[value] |= used;
            self.pending.push(value);
        }
    }

    fn note_inst(&mut self, function: &Function, globals: &Globals, inst: &InstData) {
        let is_direct = direct_access(function, globals, inst).is_some();
        for (value, used) in operand_uses(function, globals, inst).skip(usize::from(is_direct)) {
            self.add(value, used.without(PointerUse::RETURNED));
        }
        // A debugger or a device may share what is volatile, and secrets stay where the program has put them.
        if inst.op.access().is_some_and(|access| access.volatile || access.secret) {
            self.add(inst.args[0], PointerUse::ESCAPES);
        }
    }

    fn note_exits(&mut self, function: &Function, globals: &Globals) {
        // A procedure that looks above its frame may return to some other place than its caller.
        let is_regular = function.convention == Convention::Cmm && !FrameUse::of(function).looks_above;
        let returned = if is_regular { PointerUse::RETURNED } else { PointerUse::ESCAPES };
        for terminator in function.cfg().order.iter().map(|&block| &function.blocks[block].terminator) {
            if let Some(jump) = terminator.jump() {
                self.add(jump.callee, PointerUse::ESCAPES);
                let effects = if is_regular { effects_of(function, globals, jump.callee) } else { None };
                jump.words.iter().enumerate().for_each(|(index, &word)| self.add(word, argument_use(effects, index)));
            } else if terminator.edges.is_empty() {
                let words = terminator.xret().map_or(&terminator.args[..], |exit| exit.words);
                words.iter().for_each(|&word| self.add(word, returned));
            }
        }
    }

    /// Gives the uses of a result to the operands that it depends on.
    fn pass_back(&mut self, function: &Function, globals: &Globals, inst: &InstData, result: Value) {
        let used = self.uses[result];
        match inst.op {
            Op::Compare(_) => {}
            Op::Select => inst.args[1..].iter().for_each(|&arg| self.add(arg, used)),
            Op::Load(_) | Op::XLoad(_) => self.add(inst.args[0], used.as_contents()),
            _ if inst.op.is_pure() => inst.args.iter().for_each(|&arg| self.add(arg, used)),
            _ => returned_operands(function, globals, inst).for_each(|arg| self.add(arg, used)),
        }
    }
}
