//! Expressions: plain trees of operators, and the idioms that optimisers and instruction selectors look for.

use super::data::Use;
use super::{Generator, WINDOW};
use crate::operations::rounded;
use crate::program::*;

pub(super) const COMPARISONS: [&str; 12] = ["eq", "eq", "ne", "ne", "ltu", "leu", "gtu", "geu", "lt", "le", "gt", "ge"];

impl Generator<'_> {
    pub(super) fn constant(&mut self, ty: Type) -> Expr {
        let (power, byte) = (1 << self.below(ty.bits().into()), self.below(256));
        let bits = match ty {
            Type::Code => 0,
            Type::Pointer => 4 * self.below(48),
            Type::Float(_) => {
                let usual = (self.below(4000) as f64 - 1000.0) / self.pick(&[1.0, 4.0, 10.0, 1000.0]);
                let special = self.pick(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-40, 1e-310, 3e38, 2147483648.0, 1e19]);
                rounded(if self.chance(25) { special } else { usual }, ty)
            }
            Type::Integer(_) => match self.below(16) {
                0..=3 => self.below(10),
                4 => byte,
                5 | 6 => power,
                7 | 8 => power - 1,
                9 => self.pick(&[power + 1, power.wrapping_neg(), !power]),
                10 => self.below(300).wrapping_neg(),
                11 => self.pick(&[ty.mask(), ty.mask() >> 1, !(ty.mask() >> 1), 0xff, 0xffff, 0xffff_ffff]),
                12 => byte.wrapping_mul(self.pick(&[power, 0x0001_0001, 0x0100_0100, 0x0101_0101])),
                13 => self.below(8192),
                _ => self.rng.bits(),
            },
        };
        constant(ty, bits)
    }

    pub(super) fn expression(&mut self, ty: Type, depth: u32) -> Expr {
        if depth == 0 || self.chance(12) {
            return self.leaf(ty);
        }
        let earlier: Vec<_> =
            (0..self.scope.earlier.len()).filter(|&index| self.scope.earlier[index].ty == ty).collect();
        if !earlier.is_empty() && self.chance(8) {
            let index = self.pick(&earlier);
            return self.scope.earlier[index].clone();
        }
        let made = match ty {
            Type::Pointer | Type::Code => return self.leaf(ty),
            _ if self.has_memory() && self.chance(12) => self.load(ty),
            _ if self.chance(4) => {
                let condition = if self.chance(70) { self.comparison(depth - 1) } else { self.any_integer(depth - 1) };
                operation("select", ty, [condition, self.expression(ty, depth - 1), self.leaf(ty)])
            }
            Type::Float(_) => self.float(ty, depth - 1),
            Type::Integer(_) if self.chance(20) => self.idiom(ty, depth - 1),
            Type::Integer(_) => self.integer(ty, depth - 1),
        };
        if self.scope.frames.is_empty() {
            self.scope.earlier.push(made.clone());
        }
        made
    }

    pub(super) fn leaf(&mut self, ty: Type) -> Expr {
        if ty == Type::Pointer
            && self.chance(30)
            && let Some(block) = self.lent_block()
        {
            return block;
        }
        let variables = self.variables_of(ty);
        if self.chance(12) || variables.is_empty() && ty == Type::Pointer {
            return self.constant(ty);
        }
        let variable = if variables.is_empty() { self.new_variable(ty) } else { self.pick(&variables) };
        self.read(variable)
    }

    pub(super) fn any_integer(&mut self, depth: u32) -> Expr {
        let ty = self.integer_type();
        self.expression(ty, depth)
    }

    /// A second operand, which is often a constant.
    pub(super) fn other(&mut self, ty: Type, depth: u32) -> Expr {
        if self.chance(40) { self.constant(ty) } else { self.expression(ty, depth) }
    }

    fn integer(&mut self, ty: Type, depth: u32) -> Expr {
        let width = u64::from(ty.bits());
        match self.below(40) {
            0..=20 => {
                let name = self.pick(&["add", "add", "add", "sub", "sub", "xor", "xor", "and", "or", "mul"]);
                let (left, right) = (self.expression(ty, depth), self.other(ty, depth));
                if self.chance(15) { right.with(name, left) } else { left.with(name, right) }
            }
            21..=26 => {
                let name = self.pick(&["shl", "shl", "shrl", "shrl", "shra", "rotl", "rotr"]);
                let count = match self.below(4) {
                    0 if name.starts_with("rot") => self.any_integer(depth),
                    0 => self.any_integer(depth).by("and", width - 1),
                    1 => constant(WORD, self.pick(&[1, 2, width / 2, width - 1])),
                    _ => constant(WORD, self.below(width)),
                };
                self.expression(ty, depth).with(name, count)
            }
            27..=29 => {
                let name = self.pick(&["divu", "modu", "quot", "rem"]);
                let divisor = if self.chance(50) { self.constant(ty) } else { self.expression(ty, depth) };
                let divisor = if self.features.guards { divisor.by("or", 1 << self.below(width)) } else { divisor };
                self.expression(ty, depth).with(name, divisor)
            }
            30..=32 => {
                let name = self.pick(&["neg", "neg", "com", "com", "clz", "ctz", "popcnt", "bswap", "rbit"]);
                operation(name, ty, [self.expression(ty, depth)])
            }
            33 | 34 => self.comparison(depth).resized("zx", ty),
            35 | 36 if self.features.floats => {
                let is_bitcast = width >= 32 && self.chance(30);
                let from = if is_bitcast { Type::Float(ty.bits()) } else { self.float_type() };
                operation(if is_bitcast { "f2w_bitcast" } else { "f2i" }, ty, [self.expression(from, depth)])
            }
            _ => {
                let name = self.pick(&["zx", "sx"]);
                self.any_integer(depth).resized(name, ty)
            }
        }
    }

    fn idiom(&mut self, ty: Type, depth: u32) -> Expr {
        let (x, y, width) = (self.expression(ty, depth), self.leaf(ty), u64::from(ty.bits()));
        let (shift, other_shift) = (1 + self.below(width - 1), self.below(width));
        let field = ty.mask() >> self.below(width);
        let (sum, extend) = (self.pick(&["add", "sub"]), self.pick(&["zx", "sx"]));
        let (logic, right) = (self.pick(&["and", "or", "xor", "add", "sub"]), self.pick(&["shrl", "shra"]));
        let part = Type::Integer(self.pick(&[8, 16, 16, 32]).min(ty.bits()));
        let narrowed = |value: Expr| value.resized("zx", part).resized(extend, ty);
        match self.below(15) {
            0 => y.clone().by("shl", shift).with(self.pick(&["or", "xor", "add"]), y.by("shrl", width - shift)),
            1 => x.by(right, shift).by("and", field),
            2 => x.by("shl", shift).by(right, other_shift),
            3 => y.by("and", !(field << shift)).with("or", x.by("and", field).by("shl", shift)),
            4 => self.leaf(ty).with(sum, x.with("mul", y)),
            5 => y.with(logic, x.by(self.pick(&["shl", "shrl", "shra", "rotr"]), shift)),
            6 => y.with(logic, operation("com", ty, [x])),
            7 => y.with(sum, narrowed(x.by("shrl", self.pick(&[0, 8, 16, 24]) % width))),
            8 => self.leaf(ty).with(sum, narrowed(x).with("mul", narrowed(y))),
            9 => {
                let wide = Type::Integer(64);
                x.resized(extend, wide)
                    .with("mul", y.resized(extend, wide))
                    .by(right, self.pick(&[32, 32, 31, 16]))
                    .resized("zx", ty)
            }
            10 => {
                let (bound, name) = (self.other(ty, 0), self.pick(&COMPARISONS));
                operation("select", ty, [operation(name, WORD, [y.clone(), bound.clone()]), bound, y])
            }
            11 => x.with(logic, self.constant(ty)).with(self.pick(&[logic, logic, "mul", "and"]), self.constant(ty)),
            12 => y.clone().with(logic, x).with(self.pick(&[logic, "sub", "and"]), y),
            13 => narrowed(x).by(right, shift).by("and", field << self.below(width)),
            _ => x.by("and", field).with(self.pick(&["and", "divu", "modu", "quot", "rem"]), self.constant(ty)),
        }
    }

    fn float(&mut self, ty: Type, depth: u32) -> Expr {
        match self.below(16) {
            0..=8 => {
                let name = self.pick(&["fadd", "fadd", "fsub", "fsub", "fmul", "fmul", "fquot", "fmin", "fmax"]);
                self.expression(ty, depth).with(name, self.other(ty, depth))
            }
            9 => operation("fneg", ty, [self.expression(ty, depth)]),
            10 => {
                let name = self.pick(&["fmadd", "fmsub", "fnmadd", "fnmsub"]);
                operation(name, ty, [self.expression(ty, depth), self.leaf(ty), self.leaf(ty)])
            }
            11 | 12 => operation("f2f", ty, [self.expression(Type::Float(96 - ty.bits()), depth)]),
            13 => operation("w2f_bitcast", ty, [self.expression(Type::Integer(ty.bits()), depth)]),
            _ => operation("i2f", ty, [self.any_integer(depth)]),
        }
    }

    pub(super) fn comparison(&mut self, depth: u32) -> Expr {
        let ty = self.any_type();
        let name = match ty {
            Type::Float(_) => self.pick(&["feq", "fne", "flt", "fle", "fgt", "fge"]),
            _ => self.pick(&COMPARISONS),
        };
        let mut operands =
            [self.expression(ty, depth), if self.chance(20) { constant(ty, 0) } else { self.other(ty, 0) }];
        // Few bits make equality, and so the edge of each comparison, likely.
        if !name.starts_with('f') && self.chance(35) {
            let mask = self.pick(&[1, 3, 3, 7, 0x8000_0000_8000_8081]);
            operands = operands.map(|operand| match operand.kind {
                Kind::Constant(value) => constant(ty, value & mask),
                _ => operand.by("and", mask),
            });
        }
        if !name.starts_with('f') && self.chance(12) {
            operands = self.operands_at_an_edge(ty);
        }
        if self.chance(10) {
            operands.reverse();
        }
        operation(name, WORD, operands)
    }

    pub(super) fn condition(&mut self) -> Expr {
        match self.below(12) {
            0 | 1 => operation(self.pick(&["&&", "||"]), WORD, [self.comparison(1), self.condition()]),
            2 => operation("!", WORD, [self.condition()]),
            3 => self.any_integer(1).by("and", 1 << self.below(8)),
            _ => self.comparison(1),
        }
    }

    pub(super) fn has_memory(&self) -> bool {
        self.features.memory || !self.plans.is_empty() || !self.scope.frames.is_empty()
    }

    fn load(&mut self, ty: Type) -> Expr {
        let access = if self.chance(10) { Access::Unaligned } else { Access::Plain };
        let stored = if matches!(ty, Type::Integer(_)) && self.chance(30) { self.integer_type() } else { ty };
        let loaded =
            Expr { ty: stored, kind: Kind::Load(access), operands: vec![self.address(stored, access, Use::Read)] };
        loaded.resized(self.pick(&["zx", "sx"]), ty)
    }

    /// Addresses crowd into a few small windows, so that accesses of all widths overlap.
    pub(super) fn address(&mut self, ty: Type, access: Access, purpose: Use) -> Expr {
        let depth = self.rng.below(self.scope.frames.len().max(1));
        let (base, room) = match self.scope.frames.get(depth).copied() {
            Some(open) if open.bytes >= ty.bytes() && self.chance(70) => (frame(depth), open.bytes),
            _ if self.chance(60)
                && let Some(place) = self.place_in_block(ty, purpose) =>
            {
                place
            }
            _ if self.chance(33) => (constant(Type::Pointer, 0), WINDOW),
            _ => (self.leaf(Type::Pointer), WINDOW),
        };
        let alignment = if access == Access::Unaligned { 1 } else { ty.bytes().min(4) };
        let places = (room - ty.bytes()) / alignment + 1;
        match self.below(8) {
            0 | 1 if places > 1 => {
                let index = self.expression(WORD, 1).by("and", (1 << places.ilog2()) - 1);
                base.with(
                    "add",
                    if self.chance(50) {
                        index.by("mul", alignment)
                    } else {
                        index.by("shl", alignment.ilog2().into())
                    },
                )
            }
            2 | 3 => base,
            _ => base.by("add", alignment * self.below(places)),
        }
    }
}
