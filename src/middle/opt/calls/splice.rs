//! Puts a copy of a procedure in the place of a call or jump to it.

use cranelift_entity::SecondaryMap;

use crate::ir::blocks::reachable;
use crate::ir::{Block, CallInfo, Edge, Exit, Function, InstData, Op, Terminator, Value, ValueDef, Values};
use crate::middle::opt::analysis::definitions;
use crate::middle::opt::duplicate::{Copies, copy_blocks};
use crate::middle::opt::edit::padded;

/// Ends `block` with a `goto` into a copy of the callee. `args` are Sp and the words.
fn enter(function: &mut Function, block: Block, callee: &Function, args: &[Value]) -> Vec<Block> {
    let blocks = reachable(callee);
    let Copies { blocks: copies, values } = copy_blocks(function, Some(callee), &blocks);
    let mut variables = SecondaryMap::<_, Option<_>>::new();
    for value in blocks.iter().flat_map(|&block| definitions(callee, block)) {
        if let Some(name) = callee.value_names[value] {
            let copy = variables[name].get_or_insert_with(|| function.variables.push(callee.variables[name].clone()));
            function.value_names[values[&value]] = Some(*copy);
        }
    }
    let args = padded(function, args, callee.blocks[callee.root].params.len());
    let terminator = &mut function.blocks[block].terminator;
    *terminator = Terminator::goto(Edge { target: copies[&callee.root], args }, terminator.span);
    blocks.iter().map(|block| copies[block]).collect()
}

/// The block ends in a jump to the callee, which has no return points.
pub fn splice_jump(function: &mut Function, block: Block, callee: &Function) {
    let args = function.blocks[block].terminator.args.clone();
    enter(function, block, callee, &args[1..]);
}

/// The block's instruction at `position` calls the callee, whose frame is self-contained. What follows moves to a new
/// block, which takes the call's results as parameters.
pub fn splice_call(function: &mut Function, block: Block, position: usize, callee: &Function) {
    let after = function.add_block();
    function.blocks[after].insts = function.blocks[block].insts.split_off(position + 1);
    function.blocks[after].terminator = function.blocks[block].terminator.clone();
    let call = function.blocks[block].insts.remove(position);
    let InstData { op, args, results, .. } = function.insts[call].clone();
    results.iter().for_each(|&result| function.values[result] = ValueDef::Param(after));
    function.blocks[after].params = results.to_vec();

    let root_count = op.call_info().map_or(0, |info| usize::from(info.roots));
    let (args, roots) = args.split_at(args.len() - root_count);
    let count = results.len() - root_count;
    // The callee stores no roots, so during its calls the frame has those of this one.
    let frame = op.call_info().and_then(|info| info.frame);
    for copy in enter(function, block, callee, &args[1..]) {
        for &inst in &function.blocks[copy].insts {
            if let Op::Call(info) = &mut function.insts[inst].op {
                info.frame = info.frame.and(frame);
            }
        }
        let Terminator { exit, args, span, .. } = function.blocks[copy].terminator.clone();
        let returned = match exit {
            Exit::XRet { .. } => args,
            Exit::XJump { info, .. } => {
                let call = function.append(copy, Op::Call(CallInfo { frame, ..info }), &args, count, span);
                let mut returned = Values::from(&function.insts[call].results[..]);
                if info.bounded {
                    returned[0] = args[1];
                }
                returned
            }
            _ => continue,
        };
        let mut args = padded(function, &returned, count);
        args.extend_from_slice(roots);
        function.blocks[copy].terminator = Terminator::goto(Edge { target: after, args }, span);
    }
}
