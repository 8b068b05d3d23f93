//! Statements that compute, store and make frames.

use super::build::{block_prim, store};
use super::data::Use;
use super::{Exits, Frame, Generator, WINDOW};
use crate::program::*;

impl Generator<'_> {
    /// Appends a statement, and any that prepare for it.
    pub(super) fn statement(&mut self, list: &mut Vec<Statement>) {
        self.scope.budget = self.scope.budget.saturating_sub(1);
        let (features, can_nest) = (self.features, self.scope.depth < 3 && self.scope.budget > 0);
        if let Some(families) = features.families
            && can_nest
            && self.chance(12)
        {
            let family = self.pick(&families);
            return self.pattern(family, list);
        }
        if self.chance(20) && can_nest && (features.guards || features.facts) {
            let is_guard = features.guards && (!features.facts || self.chance(50));
            return if is_guard { self.guarded_hazard(list) } else { list.push(self.correlated_tests()) };
        }
        match self.below(100) {
            0..=11 if features.branches && can_nest => list.push(self.conditional()),
            12..=15 if features.branches && can_nest => list.push(self.switch()),
            16..=29 if features.loops && can_nest => self.repetition(list),
            30..=37 if features.gotos && can_nest => self.tangle(list),
            38..=43 if features.branches => self.early_exit(list),
            44..=53 if !self.callable.is_empty() => self.any_call(list),
            54..=60 if features.explicit_stack && can_nest && self.scope.frames.is_empty() => self.frame(list),
            61..=63 if features.explicit_stack && !self.must_stay_bounded() => {
                self.scope.is_unbounded = true;
                list.push(Statement::Descend(self.pick(&[10, 40, 100, 300])));
            }
            64..=71 if features.prims => self.prim(list),
            72..=85 if self.has_memory() => list.push(self.access()),
            86..=88 if features.branches => list.push(self.twin_arms()),
            89..=91 if features.memory => self.overlapping_accesses(list),
            92..=96 if self.has_memory() && self.scope.depth > 0 => list.push(self.update_in_place()),
            _ if features.floats && self.scope.depth > 0 && self.rng.below(2) == 0 => self.recurrence(list),
            _ => list.push(self.assignment()),
        }
    }

    /// One or more statements, nested in the current one.
    pub(super) fn body(&mut self, most: u64) -> Vec<Statement> {
        let mut list = vec![];
        self.scope.depth += 1;
        for _ in 0..=self.below(most) {
            if self.scope.budget > 0 || list.is_empty() {
                self.statement(&mut list);
            }
        }
        self.scope.depth -= 1;
        list
    }

    pub(super) fn assignment(&mut self) -> Statement {
        let ty = if self.features.memory && self.chance(5) { Type::Pointer } else { self.any_type() };
        let (target, depth) = (self.target(ty, &[]), self.pick(&[1, 1, 2, 2, 3]));
        let value = self.expression(ty, depth);
        // Keeping the old value keeps the statements that made it alive.
        Statement::Assign(
            target,
            match ty {
                Type::Integer(_) if self.chance(50) => self.read(target).with(self.pick(&["add", "xor", "sub"]), value),
                _ => value,
            },
        )
    }

    /// A store, or a load that must stand alone.
    pub(super) fn access(&mut self) -> Statement {
        let ty = self.any_type();
        let access = match self.below(12) {
            0 => Access::Unaligned,
            1 if ty.bits() <= 32 => Access::Volatile,
            2 if matches!(ty, Type::Integer(..=32)) && self.features.prims => Access::Atomic,
            _ => Access::Plain,
        };
        let is_load = matches!(access, Access::Volatile | Access::Atomic) && self.chance(50);
        let address = self.address(ty, access, if is_load { Use::Read } else { Use::Write });
        if is_load {
            return Statement::Assign(
                self.receivers(&[ty])[0],
                Expr { ty, kind: Kind::Load(access), operands: vec![address] },
            );
        }
        let from = if matches!(ty, Type::Integer(_)) && self.chance(25) { self.integer_type() } else { ty };
        Statement::Store { ty, access, address, value: self.expression(from, 1) }
    }

    fn frame(&mut self, list: &mut Vec<Statement>) {
        if self.scope.procedure.slot_count > 0 {
            return;
        }
        let style = match self.below(3) {
            0 => FrameStyle::LowerSp,
            1 if !self.scope.procedure.is_c => FrameStyle::Dynamic(self.target(WORD, &[])),
            _ => FrameStyle::Reserve,
        };
        let is_lent = self.chance(35);
        let bytes = if is_lent { WINDOW } else { self.pick(&[8, 8, 12, 16]) };
        let mut body = if is_lent {
            vec![block_prim("memcpy", [frame(0), self.leaf(Type::Pointer), word(bytes), word(4)], vec![])]
        } else {
            (0..bytes).step_by(4).map(|offset| store(frame(0).by("add", offset), self.leaf(WORD))).collect()
        };
        let (exits, read_only) = (self.scope.exits.clone(), self.scope.read_only.len());
        if style != FrameStyle::Reserve {
            self.scope.exits = Exits { is_held: true, ..Exits::default() };
        }
        if let FrameStyle::Dynamic(size) = style {
            self.scope.read_only.push(size);
            self.scope.is_unbounded = true;
        }
        self.scope.frames.push(Frame { style, bytes, is_lent });
        body.extend(self.body(4));
        if let Some(&latest) = self.callable.last() {
            self.call(latest, &mut body);
        }
        let address = self.address(WORD, Access::Plain, Use::Read);
        body.push(self.accumulation(load(WORD, address)));
        self.scope.frames.pop();
        self.scope.exits = exits;
        self.scope.read_only.truncate(read_only);
        list.push(Statement::Frame { style, bytes, body });
    }

    fn prim(&mut self, list: &mut Vec<Statement>) {
        let ty = Type::Integer(self.integer_type().bits().min(32));
        let (name, bits, parameters, results): (_, _, &[Type], &[Type]) = match self.below(12) {
            0 | 1 => return self.carry_chain(list),
            2..=4 => return list.push(self.block_prim()),
            5 => ("umaal", 0, &[WORD; 4], &[WORD; 2]),
            6 => ("mul2u_", ty.bits(), &[ty; 2], &[ty; 2]),
            7 => ("mul2_", ty.bits(), &[ty; 2], &[ty; 3]),
            8 if self.features.floats => {
                let ty = self.float_type();
                (self.pick(&["fabs", "sqrt"]), ty.bits(), &[ty], &[ty])
            }
            8 if ty.bits() > 8 && self.chance(50) => ("bswap", ty.bits(), &[ty], &[ty]),
            8 => ("popcnt", ty.bits(), &[ty], &[WORD]),
            9 if self.chance(50) => (self.pick(&["fence_seq_cst", "dmb", "nop"]), 0, &[], &[]),
            9 => ("cmpxchg", ty.bits(), &[Type::Pointer, ty, ty], &[ty]),
            _ => {
                let names = ["xchg", "fetch_add", "fetch_sub", "fetch_and", "fetch_nand", "fetch_or", "fetch_xor"];
                (self.pick(&names), ty.bits(), &[Type::Pointer, ty], &[ty])
            }
        };
        let mut arguments: Vec<_> = parameters.iter().map(|&parameter| self.expression(parameter, 1)).collect();
        if name == "cmpxchg" && self.chance(50) {
            arguments[1] = load(ty, arguments[0].clone());
        }
        list.push(Statement::Prim { name, bits, arguments, results: self.receivers(results) });
    }

    fn carry_chain(&mut self, list: &mut Vec<Statement>) {
        let mut name = self.pick(&["addc", "subb"]);
        let mut carry = if self.chance(60) { constant(WORD, self.below(2)) } else { self.comparison(0) };
        for _ in 0..=self.below(4) {
            let results = self.receivers(&[WORD; 2]);
            let arguments = vec![
                self.expression(WORD, 1),
                self.other(WORD, 0),
                std::mem::replace(&mut carry, self.read(results[1])),
            ];
            list.push(Statement::Prim { name, bits: 0, arguments, results });
            if self.chance(10) {
                name = self.pick(&["addc", "subb"]);
            }
        }
    }

    fn block_prim(&mut self) -> Statement {
        let name = self.pick(&["memcpy", "memmove", "memmove", "memset", "memcmp"]);
        let alignment = self.pick(&[1, 2, 4, 4]);
        let [to, from] = [(); 2].map(|()| self.leaf(Type::Pointer).by("add", alignment * self.below(8 / alignment)));
        let from = match name {
            "memset" => self.other(WORD, 0),
            "memcpy" => constant(Type::Pointer, ARENA_BYTES as u64 - WINDOW),
            _ => from,
        };
        let length = if self.chance(70) { constant(WORD, self.below(25)) } else { self.leaf(WORD).by("and", 23) };
        let results = if name == "memcmp" { self.receivers(&[WORD]) } else { vec![] };
        block_prim(name, [to, from, length, word(alignment)], results)
    }
}
