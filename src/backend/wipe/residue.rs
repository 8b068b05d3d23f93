//! What a procedure and all that it calls can leave behind, beside the core's scratch registers and NZCV.

use crate::backend::code::call_graph::{CallEdge, CallGraph, EdgeEnd};
use crate::backend::code::{Action, Procedure, singles};
use crate::base::graph::components;
use crate::ir::{Convention, FloatOp};
use crate::options::{Options, Product};
use crate::target::abi::CPlace;
use crate::target::{FlagUse, Fpu, Op, Vfp};

#[derive(Clone, Copy, Default)]
pub struct Residue {
    /// The bytes of machine stack below the sp at the entry.
    pub depth: u32,
    /// A bit for each of s0 to s15. The others are preserved across calls.
    pub singles: u16,
    /// The flags of FPSCR.
    pub float_flags: bool,
    /// The Q and GE flags of APSR, which a comparison leaves as they are.
    pub sticky_flags: bool,
}

impl Residue {
    /// Of code that is not in the compilation.
    fn of_unseen(options: &Options) -> Self {
        let has_fpu = options.target.fpu != Fpu::None;
        let singles = if has_fpu { u16::MAX } else { 0 };
        Self { depth: options.wipe_allowance, singles, float_flags: has_fpu, sticky_flags: true }
    }

    /// Without its callees.
    fn of_procedure(procedure: &Procedure) -> Self {
        let mut residue = Self { depth: procedure.machine_frame, ..Self::default() };
        if let Convention::C(signature) = &procedure.convention {
            residue.singles = singles_among(&signature.arguments);
        }
        for (_, inst, action) in procedure.actions(0..procedure.items.len()) {
            residue.sticky_flags |= matches!(inst.record().flags, FlagUse::Sticky | FlagUse::WritesAll);
            match action {
                // A comparison writes no register, but its operand may be a result that a recursive callee left there.
                Action::Float(Vfp::Compute { op: FloatOp::Eq | FloatOp::Lt | FloatOp::Le, precision, d, .. }) => {
                    residue.singles |= singles(d, precision) as u16
                }
                Action::Float(op) => residue.singles |= op.reads_and_writes().1 as u16,
                // These two kinds count as a precaution, which costs a cycle or two at most.
                Action::Memory(access) => residue.sticky_flags |= access.is_exclusive,
                Action::Compute => residue.sticky_flags |= matches!(inst.op, Op::System(_)),
                Action::Branch | Action::CallOrJump(_) => {}
            }
            residue.float_flags |= matches!(inst.op, Op::Vfp(Vfp::Compute { .. }));
        }
        residue
    }

    /// Adds what is left by a callee that runs with `held` bytes of stack in use.
    fn add(&mut self, held: u32, callee: Self) {
        self.depth = self.depth.max(held.saturating_add(callee.depth));
        self.singles |= callee.singles;
        self.float_flags |= callee.float_flags;
        self.sticky_flags |= callee.sticky_flags;
    }
}

/// For each node. A call of a recursive procedure adds nothing, so no cycle that is followed weighs anything.
pub fn find(graph: &CallGraph, procedures: &[Procedure], is_recursive: &[bool], options: &Options) -> Vec<Residue> {
    let (unseen, count) = (Residue::of_unseen(options), graph.edges.len());
    let mut residues = vec![Residue::default(); count];
    let followed = |node: usize| graph.successors(node).filter(|&to| !is_recursive[to]);
    for members in components(count, followed) {
        let mut residue = Residue::default();
        for &member in &members {
            if let Some(procedure) = procedures.get(member) {
                residue.add(0, Residue::of_procedure(procedure));
            } else if [graph.any_cmm, graph.any_callback].contains(&member) && options.product != Product::Image {
                residue.add(0, unseen);
            }
            for &CallEdge { to, weight } in &graph.edges[member] {
                match to {
                    EdgeEnd::Node(node) if is_recursive[node] => {}
                    EdgeEnd::Node(node) => residue.add(weight, residues[node]),
                    EdgeEnd::External(_) | EdgeEnd::Pointer => residue.add(weight, unseen),
                }
            }
        }
        members.iter().for_each(|&member| residues[member] = residue);
    }
    residues
}

pub fn singles_among(places: &[CPlace]) -> u16 {
    places.iter().fold(0, |set, place| if let CPlace::Float(number) = place { set | 1 << number } else { set })
}
