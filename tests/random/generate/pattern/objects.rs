//! Several reserved objects, which are copied to one another, and of which some escape.

use crate::generate::build::*;
use crate::generate::data::Use;
use crate::generate::{Frame, Generator, WINDOW};
use crate::program::*;

impl Generator<'_> {
    pub(super) fn reserved_objects(&mut self, list: &mut Vec<Statement>) {
        if self.scope.procedure.slot_count > 0 || !self.scope.frames.is_empty() {
            return list.push(self.access());
        }
        let count = 1 + self.rng.below(4);
        list.push(self.reserve(count, false));
    }

    /// Opens objects until there are `count`. With `is_lent`, their addresses may go to calls and prims.
    fn reserve(&mut self, count: usize, is_lent: bool) -> Statement {
        let (depth, bytes) = (self.scope.frames.len(), self.pick(&[4, 4, 8, 8, 12, 16, 24, WINDOW, 64, 136]));
        let is_lent = is_lent || bytes > WINDOW || self.chance(80);
        self.scope.frames.push(Frame { style: FrameStyle::Reserve, bytes, is_lent });
        let mut body = vec![];
        self.fill(depth, &mut body);
        if depth + 1 < count {
            // Objects that follow one another may share their stack.
            for _ in 0..self.pick(&[1, 1, 1, 1, 2]) {
                body.push(self.reserve(count, is_lent));
            }
        } else {
            for _ in 0..2 + self.below(3) {
                self.use_objects(&mut body);
            }
        }
        for _ in 0..2 {
            let ty = Type::Integer(self.pick(&[8, 16, 32, 32]));
            let address = frame(depth).by("add", ty.bytes() * self.below(bytes / ty.bytes()));
            body.push(self.accumulation(load(ty, address)));
        }
        self.scope.frames.pop();
        Statement::Frame { style: FrameStyle::Reserve, bytes, body }
    }

    fn fill(&mut self, depth: usize, list: &mut Vec<Statement>) {
        let Frame { bytes, is_lent, .. } = self.scope.frames[depth];
        if is_lent && (bytes > WINDOW || self.chance(60)) {
            let (name, from) = if self.chance(40) {
                ("memset", self.other(WORD, 0))
            } else {
                ("memcpy", if bytes > WINDOW { arena(4 * self.below(24)) } else { self.leaf(Type::Pointer) })
            };
            return self.late_prim(name, [frame(depth), from], bytes, 4, list);
        }
        let mut offset = 0;
        while offset < bytes {
            let ty = Type::Integer(if offset % 4 == 0 {
                self.pick(&[8, 16, 32, 32, 32, 32])
            } else {
                8 << (offset % 2 == 0) as u32
            });
            let value = if self.chance(30) { self.constant(ty) } else { self.input(ty) };
            list.push(store(frame(depth).by("add", offset), value));
            offset += ty.bytes();
        }
    }

    fn use_objects(&mut self, list: &mut Vec<Statement>) {
        if !self.scope.frames.iter().any(|frame| frame.is_lent) {
            return list.extend(self.body(1));
        }
        match self.below(12) {
            0..=3 => self.copy_between_objects(list),
            4 => {
                let address = self.address(WORD, Access::Plain, Use::Update);
                if self.chance(60) { self.overwrite(address, list) } else { self.inspect(address, list) }
            }
            5 => {
                let [one, other] = [(); 2].map(|()| frame(self.rng.below(self.scope.frames.len())));
                list.push(store(select(self.comparison(0), one, other), self.leaf(WORD)));
            }
            6 => {
                let trips = self.trips(WORD);
                self.count_to(trips, list, |this, _, body| (0..2).for_each(|_| this.use_objects(body)));
            }
            7 => {
                let mut then = vec![];
                self.use_objects(&mut then);
                list.push(guarded(self.condition(), then));
            }
            8 => list.push(self.access()),
            9 => list.push(self.update_in_place()),
            _ => list.extend(self.body(1)),
        }
    }

    fn copy_between_objects(&mut self, list: &mut Vec<Statement>) {
        let alignment = self.pick(&[1, 1, 2, 4, 4, 4]);
        let [(to, to_room), (from, from_room)] = [(); 2].map(|()| {
            let depth = self.rng.below(self.scope.frames.len());
            let (base, bytes) = if self.chance(25) {
                (self.leaf(Type::Pointer), WINDOW)
            } else {
                (frame(depth), self.scope.frames[depth].bytes)
            };
            let offset = if self.chance(50) { 0 } else { alignment * self.below(bytes / alignment) };
            (base.by("add", offset), bytes - offset)
        });
        let room = to_room.min(from_room);
        let length = if self.chance(50) { room } else { self.below(room + 1) };
        let bases = [&to, &from].map(|address| address.operands[0].kind);
        let are_apart = bases[0] != bases[1] && bases.iter().any(|base| matches!(base, Kind::Frame(_)));
        let copy = if are_apart { "memcpy" } else { "memmove" };
        let name = self.pick(&[copy, copy, copy, "memmove", "memset", "memcmp"]);
        let from = if name == "memset" { self.other(WORD, 0) } else { from };
        self.late_prim(name, [to, from], length, alignment, list);
    }

    /// A block prim whose length is constant from the start, or after inlining, or never.
    fn late_prim(
        &mut self,
        name: &'static str,
        [to, from]: [Expr; 2],
        length: u64,
        alignment: u64,
        list: &mut Vec<Statement>,
    ) {
        let (alignment, length) = (word(self.pick(&[1, alignment])), self.maybe_hidden(10, word(length), list));
        let make = |this: &mut Self, given: &[Expr], list: &mut Vec<Statement>| {
            let results: Vec<_> = (name == "memcmp").then(|| this.own(WORD)).into_iter().collect();
            let arguments = [given[0].clone(), given[1].clone(), given[2].clone(), alignment];
            list.push(block_prim(name, arguments, results.iter().map(var).collect()));
            results
        };
        let mut results;
        if self.chance(60) {
            results = make(self, &[to, from, length], list);
        } else {
            let callee = self.helper(&[Type::Pointer, from.ty, WORD], make);
            results = (0..self.finished[callee].results.len()).map(|_| self.own(WORD)).collect();
            list.push(self.invoke(code(callee), vec![to, from, length], &results));
        }
        if let Some(order) = results.pop() {
            let seen = if self.chance(50) { order.is("eq", word(0)) } else { order };
            list.push(self.accumulation(seen));
        }
    }
}
