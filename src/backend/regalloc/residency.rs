//! Plans, for the whole procedure, where each value is in a register.
//!
//! At first every piece of every live range is. Then each point with too few registers, the hottest first, gives up the
//! pieces that are cheapest to lose. The price of losing one is how much that adds to its family's minimum cut: the
//! cheapest places for reloads that separate the lost pieces from the uses. So a value that only passes through a loop
//! comes back after it, and one that a cold call displaces comes back before the cold path rejoins the hot one. Later
//! choices can make earlier ones needless, so at last each family is planned again in the room that the others leave.
//!
//! A constant is a value that has no register at the entry, and needs no store. Its cut hoists it out of loops.
//!
//! The plan is advice: `assign` is right whatever it says. That also lets planning stop when its budget is spent.

use cranelift_entity::SecondaryMap;

use super::families::Families;
use super::flow::Capacity;
use super::high::choose_high;
use super::pieces::{End, Part, Piece, Pieces};
use crate::backend::mir::Function;
use crate::ir::Block;
use crate::options::{Level, tuning};
use crate::target::abi::ALLOCATABLE;
use crate::target::{Constant, LOW_REGISTERS, Op, Operand, Pseudo, Reg, move_immediate};

/// Each list is sorted.
#[derive(Clone, Default)]
pub struct BlockPlan {
    /// What is in registers where edges join at the block's start, or part at its end.
    pub at_start: Vec<Reg>,
    pub at_end: Vec<Reg>,
    /// What stays in a register from its last mention to the end.
    pub kept: Vec<Reg>,
    /// What gives up its register before the use at this position.
    pub dropped: Vec<(Reg, u32)>,
}

pub struct Residency {
    /// Without a plan, joins keep the values whose uses are nearest.
    pub is_planned: bool,
    pub blocks: SecondaryMap<Block, BlockPlan>,
    /// By family, the registers destroyed by the calls across which it has one.
    pub avoided: Vec<u16>,
    /// By family, whether it should leave the low registers to others.
    pub is_high: Vec<bool>,
}

impl Residency {
    pub fn unplanned(function: &Function) -> Self {
        let count = function.registers.len();
        Self { is_planned: false, blocks: SecondaryMap::new(), avoided: vec![0; count], is_high: vec![false; count] }
    }
}

struct Planner<'a> {
    function: &'a Function,
    families: &'a Families,
    is_for_size: bool,
    pieces: Pieces,
    /// By family, its pieces and the price of its cut.
    members: Vec<Vec<usize>>,
    reloads: Vec<Capacity>,
    /// By piece, whether it is counted in `pressure`.
    is_held: Vec<bool>,
    /// By point.
    pressure: Vec<i32>,
}

pub fn plan(function: &Function, families: &Families, pieces: Pieces, level: Level) -> Residency {
    let mut members = vec![Vec::new(); function.registers.len()];
    pieces.all.iter().enumerate().for_each(|(index, piece)| members[families.of(piece.value)].push(index));
    let (reloads, is_for_size) = (vec![0; members.len()], tuning::FOR_SIZE[level]);
    let mut planner =
        Planner { function, families, is_for_size, pieces, members, reloads, is_held: vec![], pressure: vec![] };
    for piece in 0..planner.pieces.all.len() {
        if planner.pieces.all[piece].is_barred {
            planner.reloads[families.of(planner.pieces.all[piece].value)] += planner.pieces.network.add_source(piece).0;
        }
    }
    planner.recount();
    // A constant in a high register would widen its users by as much as it saves.
    let mut is_changed = is_for_size && planner.relieve(LOW_REGISTERS, |value| function.constant(value).is_some());
    is_changed |= planner.relieve(ALLOCATABLE, |_| true);
    if is_changed {
        planner.recount();
        planner.reconsider();
    }
    planner.finish(level)
}

impl Planner<'_> {
    /// Puts each reload as late as it can be at no cost, and counts the pieces that are then in registers.
    fn recount(&mut self) {
        let Pieces { network, all, points, .. } = &mut self.pieces;
        network.widen_all();
        self.is_held = (0..all.len()).map(|piece| !network.is_cut_off(piece)).collect();
        self.pressure = vec![0; points.len() + 1];
        for (piece, _) in all.iter().zip(&self.is_held).filter(|(_, is_held)| **is_held) {
            self.pressure[piece.points.start] += 1;
            self.pressure[piece.points.end] -= 1;
        }
        (1..points.len()).for_each(|point| self.pressure[point] += self.pressure[point - 1]);
    }

    fn set_held(&mut self, piece: usize, is_held: bool) {
        if std::mem::replace(&mut self.is_held[piece], is_held) != is_held {
            let counts = &mut self.pressure[self.pieces.all[piece].points.clone()];
            counts.iter_mut().for_each(|count| *count += if is_held { 1 } else { -1 });
            self.pieces.network.spend(counts.len() / 16);
        }
    }

    /// How many more pieces a point holds than it has room for among these registers.
    fn excess(&self, point: usize, registers: u16) -> i32 {
        let data = self.pieces.points[point];
        self.pressure[point] + i32::from(data.taken) - (data.registers & registers).count_ones() as i32
    }

    /// The price of a family whose cut costs so much. Its stores go after its definitions, or else where it loses its
    /// register, which happens about as often as it gets one back.
    fn price(&self, family: usize, reloads: Capacity) -> f64 {
        let (reload, store) = match (self.function.constant(Reg(family as u32)), self.is_for_size) {
            (None, true) => (2.0, 2.0),
            (None, false) => (1.8, 1.0),
            (Some(Pseudo::Undefined), _) => (0.0, 0.0),
            (Some(Pseudo::Constant(Constant::Word(word))), is_for_size) => match move_immediate(word) {
                Some(Op::Mov(Operand::Imm(..256))) if is_for_size => (2.0, 0.0),
                Some(_) => (if is_for_size { 4.0 } else { 1.0 }, 0.0),
                None => (2.0, 0.0),
            },
            (Some(Pseudo::FrameAddress(..)), false) => (1.0, 0.0),
            (Some(_), _) => (2.0, 0.0),
        };
        reload * reloads as f64 + store * reloads.min(self.pieces.definitions[family]) as f64
    }

    /// Takes registers from the values that may lose them until each point fits. Gives whether any did.
    fn relieve(&mut self, registers: u16, may_lose: impl Fn(Reg) -> bool) -> bool {
        let is_crowded =
            |&site: &usize| self.pieces.sites[site].points.clone().any(|point| self.excess(point, registers) > 0);
        let mut sites: Vec<usize> = (0..self.pieces.sites.len()).filter(is_crowded).collect();
        let rank =
            |site: usize| (self.function.frequency[self.pieces.sites[site].block], !self.pieces.sites[site].is_body());
        sites.sort_by(|&a, &b| rank(b).0.total_cmp(&rank(a).0).then(rank(a).1.cmp(&rank(b).1)));
        for &site in &sites {
            let mut waiting: Vec<usize> = self.pieces.sites[site].pieces.clone().collect();
            waiting.retain(|&piece| self.is_held[piece] && may_lose(self.pieces.all[piece].value));
            waiting.sort_by_key(|&piece| std::cmp::Reverse(self.pieces.all[piece].points.start));
            // Each with the flow that losing it would add, once that is known.
            let mut live: Vec<(usize, Option<Capacity>)> = Vec::new();
            for point in self.pieces.sites[site].points.clone() {
                if self.excess(point, registers) > 0 && !self.pieces.network.is_exhausted() {
                    while let Some(piece) = waiting.pop_if(|piece| self.pieces.all[*piece].points.start <= point) {
                        live.push((piece, None));
                    }
                    live.retain(|&(piece, _)| self.is_held[piece] && point < self.pieces.all[piece].points.end);
                    self.drop_cheapest(&mut live, self.excess(point, registers) as usize);
                }
            }
        }
        !sites.is_empty()
    }

    fn drop_cheapest(&mut self, live: &mut [(usize, Option<Capacity>)], count: usize) {
        let mut bids: Vec<(f64, usize)> = Vec::with_capacity(live.len());
        for (piece, flow) in live.iter_mut() {
            let flow = *flow.get_or_insert_with(|| self.pieces.network.try_source(*piece));
            let Piece { value, span, .. } = self.pieces.all[*piece];
            let (family, before) = (self.families.of(value), self.reloads[self.families.of(value)]);
            // A long piece is likely to make room at other points too, as Belady's rule has it.
            let relief = 1.0 + 2.0 * f64::from(span) / f64::from(span + 40);
            bids.push(((self.price(family, before + flow) - self.price(family, before)) / relief, *piece));
        }
        self.pieces.network.spend(live.len());
        bids.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, piece) in bids.into_iter().take(count) {
            let (flow, lost) = self.pieces.network.add_source(piece);
            self.reloads[self.families.of(self.pieces.all[piece].value)] += flow;
            Vec::from(lost).into_iter().for_each(|piece| self.set_held(piece, false));
        }
    }

    /// Plans each family that has reloads again, the dearest first, barring it only from the points that are full.
    fn reconsider(&mut self) {
        let mut spilled: Vec<usize> = (0..self.members.len()).filter(|&family| self.reloads[family] > 0).collect();
        spilled.sort_by(|&a, &b| self.price(b, self.reloads[b]).total_cmp(&self.price(a, self.reloads[a])));
        for family in spilled {
            if self.pieces.network.is_exhausted() {
                break;
            }
            let members = self.members[family].clone();
            let is_constant = self.function.constant(Reg(family as u32)).is_some();
            let registers = if is_constant && self.is_for_size { LOW_REGISTERS } else { ALLOCATABLE };
            self.pieces.network.reset(&members);
            for &piece in &members {
                let Piece { points, is_barred, .. } = &self.pieces.all[piece];
                let (is_lost, length) = (!self.is_held[piece], points.len());
                if *is_barred || is_lost && points.clone().any(|point| self.excess(point, registers) >= 0) {
                    self.pieces.network.add_source(piece);
                }
                self.pieces.network.spend(length / 16);
            }
            self.pieces.network.widen(&members);
            members.iter().for_each(|&piece| self.set_held(piece, !self.pieces.network.is_cut_off(piece)));
        }
    }

    fn finish(mut self, level: Level) -> Residency {
        self.members.iter_mut().for_each(|members| members.retain(|&piece| self.is_held[piece]));
        let is_high = choose_high(self.function, self.families, &self.pieces, &self.members, &self.pressure, level);
        let Pieces { all, points, sites, .. } = &self.pieces;
        let mut residency = Residency { is_planned: true, is_high, ..Residency::unplanned(self.function) };
        let calls: Vec<usize> = (0..points.len()).filter(|&point| points[point].registers != ALLOCATABLE).collect();
        for site in sites {
            let plan = &mut residency.blocks[site.block];
            for (piece, &is_held) in all[site.pieces.clone()].iter().zip(&self.is_held[site.pieces.clone()]) {
                match (site.part, piece.end, is_held) {
                    (Part::Start, _, true) => plan.at_start.push(piece.value),
                    (Part::End, _, true) => plan.at_end.push(piece.value),
                    (_, End::Block, true) => plan.kept.push(piece.value),
                    (_, End::Use(position), false) => plan.dropped.push((piece.value, position)),
                    _ => {}
                }
                let later = calls[calls.partition_point(|&call| call < piece.points.start)..].iter();
                for &call in later.take_while(|&&call| is_held && call < piece.points.end) {
                    residency.avoided[self.families.of(piece.value)] |= !points[call].registers;
                }
            }
            plan.dropped.sort_unstable();
        }
        residency
    }
}
