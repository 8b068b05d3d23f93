//! Addresses into the stack that are lent to a bounded callee and come back among its results.
//!
//! Whether `a - b` is an address depends on whether b is one, so a callee is followed once for each set of argument
//! registers in which it is given addresses. Memory is not followed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Analysis, Positions, instructions};
use crate::ir::stack_values::nearby_operand;
use crate::ir::{Exit, Function, InstData, Op, Value};

/// How many calls deep an address is followed.
const MAX_DEPTH: usize = 32;

/// A bit for each R register that holds an address.
type Registers = u16;

type Addresses = FxHashSet<Value>;

pub struct Loans<'a> {
    functions: &'a [Function],
    analyses: &'a [Analysis<'a>],
    positions: &'a Positions,
    /// What a procedure returns, given these arguments.
    returned: FxHashMap<(usize, Registers), Registers>,
    depth: usize,
}

impl<'a> Loans<'a> {
    pub fn new(functions: &'a [Function], analyses: &'a [Analysis], positions: &'a Positions) -> Self {
        Self { functions, analyses, positions, returned: FxHashMap::default(), depth: 0 }
    }

    /// The values of a procedure that point into its stack by way of a call's result.
    pub fn given_back(&mut self, position: usize) -> Addresses {
        let stack = &self.analyses[position].stack;
        let is_own = |value: Value| stack.place(value).is_some_and(|place| !place.switched);
        let function = &self.functions[position];
        let mut calls = function.insts.values().filter(|inst| inst.op.call_info().is_some());
        if !calls.any(|call| call.args[2..].iter().any(|&word| is_own(word))) {
            return Addresses::default();
        }
        let mut addresses = function.values.keys().filter(|&value| is_own(value)).collect();
        self.follow(position, &mut addresses);
        addresses.retain(|&value| !is_own(value));
        addresses
    }

    /// Adds all that is derived from these addresses, and gives those that the procedure returns.
    fn follow(&mut self, position: usize, addresses: &mut Addresses) -> Registers {
        let (function, order) = (&self.functions[position], &self.analyses[position].cfg.order);
        loop {
            let (known, mut returned) = (addresses.len(), 0);
            for &block in order {
                for (_, inst) in instructions(function, block) {
                    if let Some(info) = inst.op.call_info().filter(|info| info.bounded) {
                        let results =
                            self.transfer(function, &inst.args[..inst.args.len() - usize::from(info.roots)], addresses);
                        addresses
                            .extend(chosen(&inst.results[1..inst.results.len() - usize::from(info.roots)], results));
                    } else if gives_address(function, inst, addresses) {
                        addresses.insert(inst.results[0]);
                    }
                }
                let exit = &function.blocks[block].terminator;
                returned |= match exit.exit {
                    Exit::XRet { .. } => registers(&exit.args[1..], addresses),
                    Exit::XJump { info, .. } if info.bounded => self.transfer(function, &exit.args, addresses),
                    _ => 0,
                };
                for edge in &exit.edges {
                    for (&param, arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                        addresses.extend(addresses.contains(arg).then_some(param));
                    }
                }
            }
            if addresses.len() == known {
                return returned;
            }
        }
    }

    /// `args` are the callee, Sp and the argument words.
    fn transfer(&mut self, caller: &Function, args: &[Value], addresses: &Addresses) -> Registers {
        let given = registers(&args[2..], addresses);
        let Some(position) = caller.as_symbol(args[0]).and_then(|symbol| self.positions[symbol]) else { return 0 };
        let callee = &self.functions[position];
        // An object does not have the runtime's code, and is judged as an image is.
        if given == 0 || callee.attributes.runtime || self.depth == MAX_DEPTH {
            return 0;
        }
        if let Some(&returned) = self.returned.get(&(position, given)) {
            return returned;
        }
        // A cycle of jumps returns only what its ways out do.
        self.returned.insert((position, given), 0);
        self.depth += 1;
        let returned = self.follow(position, &mut chosen(&callee.blocks[callee.entry()].params[1..], given).collect());
        self.depth -= 1;
        self.returned.insert((position, given), returned);
        returned
    }
}

fn registers(words: &[Value], addresses: &Addresses) -> Registers {
    words.iter().rev().fold(0, |registers, word| registers << 1 | Registers::from(addresses.contains(word)))
}

fn chosen(words: &[Value], registers: Registers) -> impl Iterator<Item = Value> {
    words.iter().enumerate().filter(move |(index, _)| registers >> index & 1 != 0).map(|(_, &word)| word)
}

fn gives_address(function: &Function, inst: &InstData, addresses: &Addresses) -> bool {
    match inst.op {
        Op::Select => inst.args[1..].iter().any(|arg| addresses.contains(arg)),
        _ => nearby_operand(function, inst, |value| addresses.contains(&value)).is_some(),
    }
}
