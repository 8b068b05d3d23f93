//! Patterns of a few statements, which any program may have.

use crate::generate::Generator;
use crate::generate::data::Use;
use crate::program::*;

impl Generator<'_> {
    /// A branch whose arms begin alike and end alike, or nearly so.
    pub(crate) fn twin_arms(&mut self) -> Statement {
        let (target, common) = (self.target(WORD, &[]), self.expression(WORD, 1));
        let (last, usual) = (self.pick(&["and", "add", "xor", "mul", "shrl"]), 1 + self.below(31));
        let [then, otherwise] = [(); 2].map(|()| {
            let value = match self.below(3) {
                0 => common.clone(),
                _ => common.clone().with(self.pick(&["xor", "sub", "or"]), self.other(WORD, 0)),
            };
            let operand = if self.chance(70) { usual } else { 1 + self.below(31) };
            vec![Statement::Assign(target, value.by(last, operand))]
        });
        Statement::If { condition: self.condition(), likely: None, then, otherwise }
    }

    /// Stores and loads of mixed widths within a few bytes of one pointer.
    pub(crate) fn overlapping_accesses(&mut self, list: &mut Vec<Statement>) {
        let (base, sum) = (self.leaf(Type::Pointer), self.target(WORD, &[]));
        for _ in 0..3 + self.below(4) {
            let ty = Type::Integer(self.pick(&[8, 16, 32]));
            let address = base.clone().by("add", ty.bytes() * self.below(8 / ty.bytes()));
            list.push(if self.chance(45) {
                Statement::Store {
                    ty,
                    access: Access::Plain,
                    address,
                    value: self.read(sum).with("xor", self.other(WORD, 0)),
                }
            } else {
                let loaded = load(ty, address);
                Statement::Assign(sum, self.read(sum).by("mul", 5).with("add", loaded.resized("zx", WORD)))
            });
        }
    }

    /// A word of memory that is updated in place, as a counter in a loop is.
    pub(crate) fn update_in_place(&mut self) -> Statement {
        let address = self.address(WORD, Access::Plain, Use::Update);
        let old = load(WORD, address.clone());
        let value = old.with(self.pick(&["add", "xor", "sub"]), self.expression(WORD, 1));
        Statement::Store { ty: WORD, access: Access::Plain, address, value }
    }

    /// Floats that feed one another and change places, as a filter's state does.
    pub(crate) fn recurrence(&mut self, list: &mut Vec<Statement>) {
        let ty = self.float_type();
        let mut state: Vec<Var> = Vec::new();
        for _ in 0..2 + self.below(4) {
            state.push(self.target(ty, &state));
        }
        for (index, &variable) in state.iter().enumerate() {
            let next = self.read(state[(index + 1) % state.len()]);
            let value = match self.below(4) {
                0 => next,
                1 => operation("fmadd", ty, [self.other(ty, 0), self.constant(ty), next]),
                2 => operation("fmadd", ty, [next, self.constant(ty), self.read(variable)]),
                _ => next.with(self.pick(&["fadd", "fsub", "fmul"]), self.other(ty, 1)),
            };
            list.push(Statement::Assign(variable, value));
        }
    }

    /// A value that is just below, at or just above a constant which an instruction can barely hold, or barely not.
    pub(crate) fn operands_at_an_edge(&mut self, ty: Type) -> [Expr; 2] {
        let round =
            (self.below(256) << self.below(u64::from(ty.bits()) - 7)).wrapping_mul(self.pick(&[1, 1, u64::MAX]));
        let edge = round.wrapping_add(self.below(3)).wrapping_sub(1);
        let near = self.leaf(ty).by("rem", 2).by("add", edge);
        [near, constant(ty, edge)]
    }
}
