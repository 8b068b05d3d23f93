//! The mechanics of inlining: finds the direct calls and jumps, and puts a copy of a procedure in the place of one.

use cranelift_entity::SecondaryMap;

use super::heat::block_heats;
use super::uses::all_cmm_calls;
use crate::base::Span;
use crate::ir::{
    Block, CallInfo, CmmCall, Edge, Function, Op, SpMove, Symbol, Terminator, Value, ValueDef, Values, reachable,
};
use crate::middle::opt::duplicate::copy_blocks;
use crate::middle::opt::edit::padded;

/// A `call` at a position in a block, or the jump that ends it.
pub struct InlineSite {
    block: Block,
    position: Option<usize>,
    span: Span,
    sp: Value,
    pub callee: Symbol,
    pub words: Values,
    pub has_roots: bool,
    pub has_entry_sp: bool,
    /// See `heat::block_heats`.
    pub heat: f32,
}

/// Last first within a block, so that splicing one leaves the positions of the rest as they are.
pub fn inline_sites(function: &Function) -> Vec<InlineSite> {
    if all_cmm_calls(function).next().is_none() {
        return Vec::new();
    }
    let (heats, stack) = (block_heats(function), function.stack_values());
    let mut sites = Vec::new();
    for &block in &function.cfg().order {
        let terminator = &function.blocks[block].terminator;
        let calls = function.body(block).enumerate().rev().filter(|(_, inst)| matches!(inst.op, Op::Call(_)));
        let calls = calls.filter_map(|(position, inst)| Some((Some(position), inst.span, inst.cmm_call()?)));
        for (position, span, call) in
            terminator.jump().map(|jump| (None, terminator.span, jump)).into_iter().chain(calls)
        {
            let (Some(callee), None) = (function.as_symbol(call.callee), call.info.onward) else { continue };
            let (sp, words, heat) = (call.sp, call.words.into(), heats[block]);
            let (has_roots, has_entry_sp) = (!call.roots.is_empty(), stack.entry_offset(sp) == Some(0));
            sites.push(InlineSite { block, position, span, sp, callee, words, has_roots, has_entry_sp, heat });
        }
    }
    sites
}

impl InlineSite {
    pub fn is_call(&self) -> bool {
        self.position.is_some()
    }

    /// Makes the caller's stack check come before the site, rather than somewhere in the code that replaces it.
    pub fn claim_stack(&mut self, function: &mut Function) {
        let claim = function.add_inst(Op::Claim(SpMove::Down), &[self.sp], 0, self.span);
        // Unlike the claim of a frame, it must stay when the frame goes.
        function.insts[claim].exact = true;
        let insts = &mut function.blocks[self.block].insts;
        insts.insert(self.position.unwrap_or(insts.len()), claim);
        self.position = self.position.map(|at| at + 1);
    }

    /// The callee has no return points. If the site is a call, the callee's frame is self-contained.
    pub fn splice(&self, function: &mut Function, callee: &Function) {
        match self.position {
            Some(position) => self.splice_call(function, position, callee),
            None => _ = self.enter_copy(function, callee),
        }
    }

    /// Ends the block with a `goto` into a copy of the callee, and gives the copy's blocks.
    fn enter_copy(&self, function: &mut Function, callee: &Function) -> Vec<Block> {
        // The calls in the copy may give secrets. Its arguments are the caller's own values.
        let has_calls = callee.cfg().insts(callee).any(|inst| inst.op.is_call());
        function.attributes.receives_secrets |= has_calls && callee.attributes.receives_secrets;
        function.attributes.has_root_slots |= callee.attributes.has_root_slots;
        let blocks = reachable(callee);
        let copies = copy_blocks(function, Some(callee), &blocks);
        // In a recursion, the copy has the very spans of the code around it.
        function.blur_blocks(copies.blocks.values().copied());
        let mut variables = SecondaryMap::<_, Option<_>>::new();
        for value in blocks.iter().flat_map(|&block| callee.definitions(block)) {
            if let Some(name) = callee.value_names[value] {
                let copy =
                    variables[name].get_or_insert_with(|| function.variables.push(callee.variables[name].clone()));
                function.value_names[copies.values[&value]] = Some(*copy);
            }
        }
        let args = padded(function, &[&[self.sp], &self.words[..]].concat(), callee.blocks[callee.root].params.len());
        let terminator = &mut function.blocks[self.block].terminator;
        *terminator = Terminator::goto(Edge { target: copies.blocks[&callee.root], args }, terminator.span);
        blocks.iter().map(|block| copies.blocks[block]).collect()
    }

    /// What follows the call moves to a new block, which takes the call's results as parameters.
    fn splice_call(&self, function: &mut Function, position: usize, callee: &Function) {
        let (call, after) = (function.blocks[self.block].insts[position], function.add_block());
        function.split_block(self.block, call, after);
        function.blocks[self.block].insts.pop();
        let call = function.insts[call].clone();
        call.results.iter().for_each(|&result| function.values[result] = ValueDef::Param(after));
        function.blocks[after].params = call.results.to_vec();

        let CmmCall { roots, info: CallInfo { frame, .. }, .. } = call.cmm_call().expect("the site is a call");
        let count = call.results.len() - roots.len();
        for copy in self.enter_copy(function, callee) {
            // The callee stores no roots, so during its calls the frame has the roots of the inlined call.
            for &inst in &function.blocks[copy].insts {
                if let Op::Call(info) = &mut function.insts[inst].op {
                    info.frame = info.frame.and(frame);
                }
            }
            let exit = function.blocks[copy].terminator.clone();
            let returned = if let Some(CmmCall { info, sp, .. }) = exit.jump() {
                let call = function.append(copy, Op::Call(CallInfo { frame, ..info }), &exit.args, count, exit.span);
                let mut returned = Values::from(&function.insts[call].results[..]);
                if info.bounded {
                    returned[0] = sp;
                }
                returned
            } else if exit.xret().is_some() {
                exit.args
            } else {
                continue;
            };
            let mut args = padded(function, &returned, count);
            args.extend_from_slice(roots);
            function.blocks[copy].terminator = Terminator::goto(Edge { target: after, args }, exit.span);
        }
    }
}
