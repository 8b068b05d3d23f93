//! What a procedure and all that it calls can leave behind, beside the core's scratch registers and NZCV.

use crate::backend::code::Procedure;
use crate::backend::code::call_graph::{CallGraph, Edge, Target};
use crate::base::graph::components;
use crate::ir::{Convention, FloatOp, Precision};
use crate::options::{Options, Product};
use crate::target::{Fpu, Op, Vfp, abi::CPlace};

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
        for inst in procedure.insts() {
            match inst.op {
                Op::Vfp(op) => {
                    residue.singles |= singles_written(op);
                    residue.float_flags |= matches!(op, Vfp::Compute { .. });
                }
                ref op => residue.sticky_flags |= !leaves_sticky_flags(op),
            }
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
    let followed = |node: usize| graph.successors(node).map(|(target, _)| target).filter(|&to| !is_recursive[to]);
    for members in components(count, followed) {
        let mut residue = Residue::default();
        for &member in &members {
            if let Some(procedure) = procedures.get(member) {
                residue.add(0, Residue::of_procedure(procedure));
            } else if member == graph.any_cmm && options.product != Product::Image {
                residue.add(0, unseen);
            }
            for &Edge { target, weight } in &graph.edges[member] {
                match target {
                    Target::Node(node) if is_recursive[node] => {}
                    Target::Node(node) => residue.add(weight, residues[node]),
                    Target::External(_) | Target::Pointer => residue.add(weight, unseen),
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

fn singles_written(op: Vfp) -> u16 {
    let (number, precision) = match op {
        Vfp::FromCore(d) | Vfp::Copy { d, .. } | Vfp::Sign { d, .. } | Vfp::Load { t: d, .. } => (d, Precision::Single),
        Vfp::FromCorePair(d) => (d, Precision::Double),
        Vfp::Compute { op: FloatOp::ToInt, d, .. } => (d, Precision::Single),
        Vfp::Compute { precision, d, .. } => (d, precision),
        Vfp::ToCore(_) | Vfp::ToCorePair(_) | Vfp::Store { .. } => return 0,
        Vfp::ReadFlags | Vfp::ReadStatus | Vfp::WriteStatus => return 0,
    };
    let set: u32 = if precision == Precision::Single { 1 << number } else { 3 << (2 * number) };
    set as u16
}

/// Whether an operation is known to change neither Q nor GE. One that is missing here only costs a cycle or two.
#[rustfmt::skip]
fn leaves_sticky_flags(op: &Op) -> bool {
    matches!(
        op,
        Op::Alu(..) | Op::Mov(_) | Op::Mvn(_) | Op::Compare(..) | Op::ShiftBy(_) | Op::Literal(_) | Op::AddressOf(_)
            | Op::Mul | Op::Mla | Op::Mls | Op::MulLong { .. } | Op::MlaLong { .. } | Op::Umaal | Op::Div { .. }
            | Op::Clz | Op::Rbit | Op::Rev | Op::Extend { .. } | Op::Extract { .. } | Op::Insert { .. }
            | Op::Load { .. } | Op::Store { .. } | Op::LoadMultiple { .. } | Op::StoreMultiple { .. } | Op::Push
            | Op::Branch(_) | Op::BranchIfZero(..) | Op::Table(_) | Op::Call(..) | Op::Jump(..) | Op::Trap
            | Op::FrameMap(_) | Op::Bind { .. } | Op::Secrecy { .. }
    )
}
