//! The most machine stack that each procedure can come to use.
//!
//! Sections are the nodes of a graph whose edges weigh the stack that stays in use while their target runs. A call of
//! C or of a leaf weighs the caller's frame. A transfer between Cmm procedures weighs nothing, since each starts from
//! its entry's context block. The worst case is the heaviest path, and there is none if a cycle weighs anything.
//!
//! A Cmm procedure may also go wherever it has an address for, as it may store that as a return address. One that calls
//! or jumps through a pointer may go to any Cmm procedure whose address is taken anywhere: the node `anywhere`.

use rustc_hash::FxHashSet;

use super::program::{Homes, named_by};
use super::{Program, names};
use crate::asm::RelocationKind;
use crate::graph::components;
use crate::ir::abi::STACK_STUBS;
use crate::ir::{Convention, Exit, Function, Symbol};
use crate::thumb::{CallKind, Callee, Item, Op, Procedure, Reg};

#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    /// All that is known of it.
    pub bytes: u32,
    pub beyond: Option<Beyond>,
}

/// Why more may be needed than is known, from the mildest cause on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Beyond {
    /// This function is in another object.
    External(Symbol),
    /// This procedure calls C through a pointer.
    IndirectCall(Symbol),
    /// This procedure can come to call itself through C.
    Cycle(Symbol),
}

pub struct MachineStack {
    homes: Homes,
    needs: Vec<Need>,
}

#[derive(Default)]
struct Node {
    own: Need,
    /// Targets, and weights.
    edges: Vec<(usize, u32)>,
}

/// The procedures that jump or return through a pointer, which finished code does not tell from an ordinary return, and
/// the runtime's under which threads and continuations run.
pub fn indirect_jumpers(functions: &[Function]) -> FxHashSet<Symbol> {
    let jumps_indirectly = |function: &&Function| {
        let goes_elsewhere = match function.attributes.runtime {
            true => names::THREAD_HOSTS.contains(&function.name.as_str()) || function.name == names::RESUME,
            false => function.interface.returns_through_pointer,
        };
        let mut exits = function.blocks.values().map(|block| &block.terminator);
        goes_elsewhere
            || exits.any(|exit| matches!(exit.exit, Exit::XJump { .. }) && function.as_symbol(exit.args[0]).is_none())
    };
    functions.iter().filter(jumps_indirectly).map(|function| function.symbol).collect()
}

impl MachineStack {
    pub fn new(program: &Program) -> Self {
        let homes = program.homes();
        let nodes = Graph { program, homes: &homes }.nodes();
        let mut needs = vec![Need::default(); nodes.len()];
        let mut component_of = vec![usize::MAX; nodes.len()];
        let successors = |node: usize| nodes[node].edges.iter().map(|&(target, _)| target);
        for (number, members) in components(nodes.len(), successors).iter().enumerate() {
            members.iter().for_each(|&member| component_of[member] = number);
            let mut need = Need::default();
            // One lap of a cycle passes no member twice.
            let mut lap = 0u32;
            for &member in members {
                need.raise(0, nodes[member].own);
                let mut heaviest_inside = 0;
                for &(target, weight) in &nodes[member].edges {
                    if component_of[target] == number {
                        heaviest_inside = heaviest_inside.max(weight);
                    } else {
                        need.raise(weight, needs[target]);
                    }
                }
                if heaviest_inside > 0 {
                    lap = lap.saturating_add(heaviest_inside);
                    need.beyond = need.beyond.max(Some(Beyond::Cycle(program.procedures[member].symbol)));
                }
            }
            need.bytes = need.bytes.saturating_add(lap);
            members.iter().for_each(|&member| needs[member] = need);
        }
        Self { homes, needs }
    }

    /// From the sp at which a procedure is entered.
    pub fn need(&self, procedure: Symbol) -> Need {
        self.homes[procedure].map_or_else(Need::default, |section| self.needs[section])
    }
}

impl Need {
    fn raise(&mut self, under: u32, callee: Need) {
        self.bytes = self.bytes.max(under.saturating_add(callee.bytes));
        self.beyond = self.beyond.max(callee.beyond);
    }
}

struct Graph<'a> {
    program: &'a Program,
    homes: &'a Homes,
}

impl Graph<'_> {
    fn anywhere(&self) -> usize {
        self.program.sections.len()
    }

    fn nodes(&self) -> Vec<Node> {
        let passing = |targets: &mut dyn Iterator<Item = usize>| Node {
            own: Need::default(),
            edges: targets.map(|target| (target, 0)).collect(),
        };
        let procedures = self.program.procedures.len();
        let mut nodes: Vec<Node> = (0..procedures).map(|index| self.procedure(index)).collect();
        nodes.extend((procedures..self.anywhere()).map(|data| passing(&mut self.addresses_in(data))));
        nodes.push(passing(&mut (0..self.anywhere()).flat_map(|section| self.addresses_in(section))));
        nodes
    }

    /// The Cmm procedures and the data whose addresses a section holds.
    fn addresses_in(&self, section: usize) -> impl Iterator<Item = usize> {
        let words = self.program.sections[section].relocations.iter().filter(|word| word.kind == RelocationKind::Word);
        let targets = words.filter_map(|word| self.homes[named_by(word.target)?]);
        let is_c = |procedure: &Procedure| matches!(procedure.convention, Convention::C(_));
        targets.filter(move |&target| !self.program.procedures.get(target).is_some_and(is_c))
    }

    /// A growth stub gives up its own frame before it jumps to Cmm, so that jump counts as its caller's.
    fn transfers(&self, procedure: &Procedure) -> Vec<Transfer> {
        let is_stub = STACK_STUBS.contains(&procedure.name.as_str());
        let own = || transfers(procedure).filter(|transfer| !is_stub || transfer.kind != CallKind::Cmm);
        let stubs = own().filter(|call| call.kind == CallKind::Grow).filter_map(|call| self.homes[call.callee?]);
        let of_stubs = stubs.flat_map(|stub| transfers(&self.program.procedures[stub]));
        own().chain(of_stubs.filter(|transfer| transfer.kind == CallKind::Cmm)).collect()
    }

    fn procedure(&self, index: usize) -> Node {
        let procedure = &self.program.procedures[index];
        let frame = procedure.machine_frame;
        let under_cmm = if is_cmm(procedure) { 0 } else { frame };
        let mut node = Node { own: Need { bytes: frame, beyond: None }, edges: Vec::new() };
        let mut runs_cmm = is_cmm(procedure);
        for transfer in self.transfers(procedure) {
            let weight = match transfer.kind {
                CallKind::Cmm => under_cmm,
                _ if transfer.is_call => frame,
                _ => 0,
            };
            runs_cmm |= transfer.kind == CallKind::Cmm;
            match transfer.callee {
                Some(callee) => match self.homes[callee] {
                    Some(target) => node.edges.push((target, weight)),
                    None => node.own.raise(weight, Need { bytes: 0, beyond: Some(Beyond::External(callee)) }),
                },
                None if transfer.kind != CallKind::Cmm => {
                    node.own.beyond = Some(Beyond::IndirectCall(procedure.symbol))
                }
                None if transfer.is_call => node.edges.push((self.anywhere(), weight)),
                None => {}
            }
        }
        if self.program.indirect_jumpers.contains(&procedure.symbol) {
            node.edges.push((self.anywhere(), under_cmm));
        }
        if runs_cmm {
            node.edges.extend(self.addresses_in(index).map(|target| (target, under_cmm)));
        }
        node
    }
}

fn is_cmm(procedure: &Procedure) -> bool {
    procedure.convention == Convention::Cmm
}

struct Transfer {
    callee: Option<Symbol>,
    kind: CallKind,
    is_call: bool,
}

/// Every call and jump but `bx lr`.
fn transfers(procedure: &Procedure) -> impl Iterator<Item = Transfer> {
    procedure.items.iter().filter_map(|item| {
        let Item::Inst(inst) = item else { return None };
        let (callee, kind, is_call) = match inst.op {
            Op::Call(callee, kind) => (callee, kind, true),
            Op::Jump(None, _) if inst.uses.last() == Some(&Reg::LR) => return None,
            Op::Jump(callee, kind) => (callee, kind, false),
            _ => return None,
        };
        let callee = callee.map(|(Callee::Public(symbol) | Callee::Linked(symbol))| symbol);
        Some(Transfer { callee, kind, is_call })
    })
}
