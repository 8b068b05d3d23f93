//! Data whose uses can all be seen, and the ways in which one use may hide.

use crate::generate::Generator;
use crate::generate::build::*;
use crate::generate::data::Use;
use crate::program::*;

impl Generator<'_> {
    /// A word that is used by name, and also through an address that has come by a detour. Either use may be the only
    /// read, or the only write.
    pub(super) fn escape(&mut self, list: &mut Vec<Statement>) {
        let words = 1 + self.below(3);
        let (block, offset) = (self.variable_block(4 * words), 4 * self.below(words));
        let named = data(block, 0).by("add", offset);
        // Any label of a block leads to all of it, even one at its end.
        let item = self.pick(&[0, 0, self.blocks[block].items.len() / 2, self.blocks[block].items.len()]);
        let distance = offset.wrapping_sub(self.blocks[block].offset(item));
        let alias = self.detour(data(block, item), list).by("add", distance);
        let (is_written_by_name, is_read_by_name) =
            self.pick(&[(true, true), (true, true), (true, false), (false, true)]);
        self.once_or_often(list, |this, list| {
            if is_written_by_name {
                list.push(store(named.clone(), this.other(WORD, 1)));
            }
            if is_read_by_name && this.chance(60) {
                list.push(this.accumulation(load(WORD, named.clone())));
            }
            if is_read_by_name && this.chance(80) {
                this.overwrite(alias, list);
            } else {
                this.inspect(alias, list);
            }
            if is_read_by_name {
                list.push(this.accumulation(load(WORD, named)));
            } else {
                list.push(store(named, this.other(WORD, 0)));
            }
        });
    }

    fn once_or_often(&mut self, list: &mut Vec<Statement>, make: impl FnOnce(&mut Self, &mut Vec<Statement>)) {
        if self.chance(50) {
            return make(self, list);
        }
        let trips = word(2 + self.below(3));
        let trips = self.maybe_hidden(70, trips, list);
        self.count_to(trips, list, |this, _, body| make(this, body));
    }

    /// An expression that equals the address of some data.
    fn detour(&mut self, address: Expr, list: &mut Vec<Statement>) -> Expr {
        let elsewhere = arena(32);
        match self.below(10) {
            0 | 1 => {
                let section = self.pick(&["data", "rodata"]);
                let table = data(self.new_block(section, vec![elsewhere, address]), 0);
                load(Type::Pointer, table.with("add", self.maybe_hidden(70, word(4), list)))
            }
            2 | 3 => {
                let cell = data(self.new_block("data", vec![elsewhere]), 0);
                let setter = self.helper(&[Type::Pointer], |_, given, body| {
                    body.push(store(cell.clone(), given[0].clone()));
                    vec![]
                });
                list.push(if self.chance(50) {
                    store(cell.clone(), address)
                } else {
                    self.invoke(code(setter), vec![address], &[])
                });
                if self.chance(30) {
                    let copy = data(self.new_block("bss", vec![word(0)]), 0);
                    let length = self.maybe_hidden(50, word(4), list);
                    list.push(block_prim("memcpy", [copy.clone(), cell, length, word(4)], vec![]));
                    return load(Type::Pointer, copy);
                }
                load(Type::Pointer, cell)
            }
            4 => {
                let getter = self.helper(&[], |_, _, _| vec![address]);
                self.result_of(getter, vec![], list)
            }
            5 => {
                let chooser = self.helper(&[WORD, Type::Pointer], |_, given, body| {
                    body.push(guarded(given[0].clone(), vec![Statement::Return(vec![given[1].clone()])]));
                    vec![elsewhere]
                });
                let arguments = vec![self.hidden(word(1), list), address];
                self.result_of(chooser, arguments, list)
            }
            6 => select(self.hidden(word(1), list), address, elsewhere),
            7 => {
                let (pointer, holds) = (self.own_with(elsewhere, list), self.hidden(word(1), list));
                list.push(guarded(holds, vec![self.assignment(), assign(&pointer, address)]));
                pointer
            }
            8 => {
                let distance = self.own_with(address.with("sub", elsewhere.clone()), list);
                elsewhere.with("add", distance)
            }
            _ => {
                let [there, back] = [(); 2].map(|()| self.hidden(word(4096), list));
                address.with("add", there).with("sub", back)
            }
        }
    }

    /// Changes some of the word at an address, in any way that there is.
    pub(super) fn overwrite(&mut self, address: Expr, list: &mut Vec<Statement>) {
        let value = self.expression(WORD, 1);
        let statement = match self.below(9) {
            0 => store(address.by("add", self.below(4)), value.resized("zx", BYTE)),
            1 => Statement::Store { ty: WORD, access: self.pick(&[Access::Volatile, Access::Atomic]), address, value },
            2 => block_prim("memset", [address, value, self.maybe_hidden(50, word(3), list), word(1)], vec![]),
            3 => block_prim(
                "memcpy",
                [address, self.constant(Type::Pointer), self.maybe_hidden(50, word(4), list), word(4)],
                vec![],
            ),
            4 => {
                let (name, results) = (self.pick(&["xchg", "fetch_add"]), self.receivers(&[WORD]));
                Statement::Prim { name, bits: 32, arguments: vec![address, value], results }
            }
            5 | 6 => {
                let writer = self.helper(&[Type::Pointer], |this, given, body| {
                    this.overwrite(given[0].clone(), body);
                    vec![]
                });
                self.invoke(code(writer), vec![address], &[])
            }
            _ => store(address, value),
        };
        list.push(statement);
    }

    /// Folds some of the word at an address into a variable, in any way that there is.
    pub(super) fn inspect(&mut self, address: Expr, list: &mut Vec<Statement>) {
        let value = match self.below(7) {
            0 => load(BYTE, address.by("add", self.below(4))),
            1 => {
                let (copy, length) = (self.constant(Type::Pointer), self.maybe_hidden(50, word(4), list));
                return list.push(block_prim("memmove", [copy, address, length, word(4)], vec![]));
            }
            2 => {
                let (order, other) = (self.own(WORD), self.constant(Type::Pointer));
                list.push(block_prim("memcmp", [address, other, word(4), word(1)], vec![var(&order)]));
                order
            }
            3 | 4 => {
                let reader = self.helper(&[Type::Pointer], |this, given, body| {
                    this.inspect(given[0].clone(), body);
                    vec![this.digest()]
                });
                self.result_of(reader, vec![address], list)
            }
            _ => load(WORD, address),
        };
        list.push(self.accumulation(value));
    }

    /// Loads and stores on both sides of calls of a procedure that reads or writes only a few of the same words.
    pub(super) fn accesses_around_call(&mut self, list: &mut Vec<Statement>) {
        let [first, second] = [8, 4].map(|bytes| data(self.variable_block(bytes), 0));
        let places = [first.clone(), first.by("add", 4), second, self.constant(Type::Pointer)];
        let mut callee = None;
        for _ in 0..=self.below(2) {
            callee = Some(self.helper(&[Type::Pointer, WORD], |this, given, body| {
                let place = if this.chance(40) { given[0].clone() } else { this.rng.pick(&places).clone() };
                let mut effect = vec![];
                match this.below(5) {
                    0 | 1 => this.overwrite(place, &mut effect),
                    2 | 3 => this.inspect(place, &mut effect),
                    _ => effect.push(this.accumulation(given[1].clone())),
                }
                body.extend(if this.chance(30) {
                    vec![guarded(given[1].clone().by("and", 3), effect)]
                } else {
                    effect
                });
                if let Some(inner) = callee {
                    let result = this.result_of(inner, given.to_vec(), body);
                    body.push(this.accumulation(result));
                }
                vec![this.digest()]
            }));
        }
        let arguments = vec![self.rng.pick(&places).clone(), self.leaf(WORD)];
        self.once_or_often(list, |this, list| {
            for turn in 0..3 {
                for place in places.clone() {
                    match this.below(5) {
                        0 => list.push(store(place, this.other(WORD, 0))),
                        1 => list.push(store(place.clone(), load(WORD, place).by("add", 1))),
                        2 => list.push(this.accumulation(load(WORD, place))),
                        _ => {}
                    }
                }
                if let Some(callee) = callee
                    && (turn == 0 || turn == 1 && this.chance(50))
                {
                    let result = this.result_of(callee, arguments.clone(), list);
                    if this.chance(70) {
                        list.push(this.accumulation(result));
                    }
                }
            }
        });
        for place in places {
            list.push(self.accumulation(load(WORD, place)));
        }
    }

    /// A variable that gets one constant, which may be the one that it has, and is read before and after.
    pub(super) fn set_once(&mut self, list: &mut Vec<Statement>) {
        let ty = self.integer_type();
        let (initial, other) = (self.constant(ty), self.constant(ty));
        let variable = data(self.new_block("data", vec![initial.clone(), initial.clone()]), 0);
        let value = if self.chance(50) { initial.resized("zx", self.pick(&[ty, ty, BYTE])) } else { other };
        let offset = self.pick(&[0, 0, ty.bytes(), ty.bytes() - value.ty.bytes()]);
        let setting = store(variable.clone().by("add", offset), value);
        let reader = self.helper(&[], |_, _, _| vec![load(ty, variable.clone())]);
        self.once_or_often(list, |this, list| {
            for is_before in [true, false] {
                let seen =
                    if this.chance(50) { load(ty, variable.clone()) } else { this.result_of(reader, vec![], list) };
                list.push(store(this.address(ty, Access::Plain, Use::Write), seen.clone()));
                list.push(this.accumulation(seen));
                if is_before {
                    list.push(if this.chance(50) {
                        setting.clone()
                    } else {
                        guarded(this.condition(), vec![setting.clone()])
                    });
                }
            }
        });
    }
}
