//! Notes for `-g` which value each operand holds, at the last moment at which that is known.

use crate::backend::code::{Allocated, DebugNotes};
use crate::backend::mir;
use crate::ir::{self, Block, Convention, Value};
use crate::target::abi::{CPlace, WORD_REGISTERS};
use crate::target::{Inst, Provenance, Reg};

/// Gives `None` unless the procedure has a trace.
pub fn begin_notes(source: &ir::Function) -> Option<Box<DebugNotes>> {
    let trace = source.trace.as_deref()?;
    let has_claim = |value: &Value| trace.claims.contains_key(value);
    let immediates = trace.claims.keys().filter(|&&value| source.is_immediate(value));
    let params = |&block: &Block| (block, source.blocks[block].params.iter().copied().filter(has_claim).collect());
    Some(Box::new(DebugNotes {
        declared: source.declared.clone(),
        trace: trace.clone(),
        immediates: immediates.map(|&value| (value, source.values[value])).collect(),
        arguments: arguments(source).into_iter().filter(|(_, value)| has_claim(value)).collect(),
        block_params: source.cfg().order.iter().map(params).collect(),
        allocated: Vec::new(),
        entry_stack: 0,
    }))
}

/// With those that nothing reads, which no instruction mentions.
fn arguments(source: &ir::Function) -> Vec<(Reg, Value)> {
    let params = source.blocks[source.entry()].params.iter().copied();
    match &source.convention {
        Convention::Cmm => WORD_REGISTERS.into_iter().zip(params.skip(1)).collect(),
        Convention::Leaf => WORD_REGISTERS.into_iter().zip(params).collect(),
        Convention::C(signature) => {
            let in_core = |(place, value): (&CPlace, Value)| match *place {
                CPlace::Core(number) => Some((Reg(number.into()), value)),
                CPlace::Float(_) | CPlace::Stack(_) => None,
            };
            signature.arguments.iter().zip(params).filter_map(in_core).collect()
        }
    }
}

/// `selected` is the same instruction on virtual registers. The allocator's own moves have none.
pub fn note(notes: &mut DebugNotes, function: &mir::Function, block: Block, inst: &mut Inst, selected: Option<&Inst>) {
    let value = |own: &Reg| function.registers[own.index()].value.filter(|it| notes.trace.claims.contains_key(it));
    let (defs, uses) = selected.map_or((&[][..], &[][..]), |own| (&own.defs, &own.uses[..inst.uses.len()]));
    let (defs, uses) = (defs.iter().map(value).collect(), uses.iter().map(value).collect());
    inst.provenance = Provenance::Allocated { index: notes.allocated.len() as u32, is_swapped: false };
    notes.allocated.push(Allocated { block, op: inst.op.clone(), defs, uses });
}
