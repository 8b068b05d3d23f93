//! Runs the blocks of a path symbolically, to find the branches that the path decides.

use smallvec::SmallVec;

use crate::ir::Comparison::{self, Eq, Ne};
use crate::ir::{Block, Edge, Exit, Function, Op, Value};
use crate::middle::opt::analysis::{
    Condition, Range, UseCounts, ValueRanges, algebraic_definition, as_comparison, both_ways, result_ranges,
    split_offset,
};

/// What is known of a value on a path.
#[derive(Clone, Copy)]
pub struct Symbolic {
    /// A value as it was where the path began, and the distance from that.
    origin: Option<(Value, u32)>,
    pub range: Range,
}

#[derive(Clone)]
pub struct Walk<'a> {
    pub function: &'a Function,
    /// These two describe the edge at which the path begins.
    conditions: &'a [Condition],
    ranges: Option<&'a ValueRanges>,
    start: (Block, usize),
    /// The values that the path has defined, the latest last.
    local: Vec<(Value, Symbolic)>,
    pub has_state: bool,
}

impl<'a> Walk<'a> {
    pub fn new(
        function: &'a Function,
        conditions: &'a [Condition],
        ranges: Option<&'a ValueRanges>,
        start: (Block, usize),
    ) -> Self {
        Self { function, conditions, ranges, start, local: Vec::new(), has_state: false }
    }

    fn at_start(&self, value: Value) -> Symbolic {
        let range = match (self.function.as_constant(value), self.ranges) {
            (Some(word), _) => Range::constant(word),
            (None, Some(ranges)) => ranges.on_edge(value, self.start.0, self.start.1),
            (None, None) => Range::FULL,
        };
        Symbolic { origin: Some(split_offset(self.function, value)), range }
    }

    pub fn meaning(&self, value: Value) -> Symbolic {
        self.local.iter().rfind(|known| known.0 == value).map_or_else(|| self.at_start(value), |known| known.1)
    }

    /// Runs the block that an edge leads to, and gives the edge by which it must be left. Of a parameter that is not
    /// `followed`, nothing is assumed.
    pub fn enter(&mut self, edge: &Edge, followed: impl Fn(Value) -> bool) -> Option<usize> {
        let (function, unknown) = (self.function, Symbolic { origin: None, range: Range::FULL });
        let data = &function.blocks[edge.target];
        let bind = |(&param, &arg)| (param, if followed(param) { self.meaning(arg) } else { unknown });
        let params: Vec<_> = data.params.iter().zip(&edge.args).map(bind).collect();
        self.local.extend(params);
        for inst in function.body(edge.target).filter(|inst| !inst.results.is_empty()) {
            let args: SmallVec<[Symbolic; 4]> = inst.args.iter().map(|&arg| self.meaning(arg)).collect();
            let ranges = match inst.op {
                _ if inst.exact => SmallVec::new(),
                Op::Compare(test) => {
                    let holds = self.compare(test, args[0], args[1]);
                    SmallVec::from_elem(holds.map_or(Range::FLAG, |holds| Range::constant(holds.into())), 1)
                }
                _ => result_ranges(&inst.op, &args.iter().map(|arg| arg.range).collect::<SmallVec<[Range; 4]>>()),
            };
            let ranges = ranges.into_iter().chain(std::iter::repeat(Range::FULL));
            self.local.extend(inst.results.iter().zip(ranges).map(|(&it, range)| (it, Symbolic { range, ..unknown })));
        }
        let operand = || self.meaning(data.terminator.args[0]);
        match data.terminator.exit {
            Exit::Goto => Some(0),
            Exit::Branch { .. } => self.truth(operand()).map(|holds| usize::from(!holds)),
            Exit::Switch => {
                operand().range.as_constant().map(|word| word as usize).filter(|&it| it < data.terminator.edges.len())
            }
            _ => None,
        }
    }

    fn truth(&self, condition: Symbolic) -> Option<bool> {
        self.compare(Ne, condition, Symbolic { origin: None, range: Range::constant(0) }).or_else(|| {
            // The condition may have been computed before the path.
            let Some((value, 0)) = condition.origin else { return None };
            let (test, a, b) = as_comparison(self.function, value)?;
            self.compare(test, self.at_start(a), self.at_start(b))
        })
    }

    fn compare(&self, asked: Comparison, a: Symbolic, b: Symbolic) -> Option<bool> {
        if let Some(holds) = Range::compare(asked, a.range, b.range) {
            return Some(holds);
        }
        if let (Some(x), Some(y), Eq | Ne) = (a.origin, b.origin, asked)
            && x.0 == y.0
        {
            return Some((x.1 == y.1) == (asked == Eq));
        }
        let is = |value: Value, known: Symbolic| match self.function.as_constant(value) {
            Some(word) => known.range.as_constant() == Some(word),
            None => known.origin == Some(split_offset(self.function, value)),
        };
        let known = self.conditions.iter().flat_map(|&condition| both_ways(condition));
        let mut alike = known.filter(|&(held, ..)| held == asked || held == asked.negated());
        alike.find(|&(_, x, y)| is(x, a) && is(y, b)).map(|(held, ..)| held == asked)
    }

    /// Whether a `goto` passes the outcome of a test to a block that branches on it. A copy can branch on the flags.
    pub fn passes_test(&self, uses: &UseCounts, from: Block, edge: &Edge) -> bool {
        let (function, target) = (self.function, &self.function.blocks[edge.target]);
        let Exit::Branch { .. } = target.terminator.exit else { return false };
        let tested = match as_comparison(function, target.terminator.args[0]) {
            Some((_, value, other)) if function.as_constant(other).is_some() => value,
            _ => target.terminator.args[0],
        };
        let is_outcome = |arg: Value| {
            algebraic_definition(function, arg).is_some_and(|inst| match inst.op {
                Op::Select => inst.args[1..].iter().all(|&arm| function.as_constant(arm).is_some()),
                ref op => matches!(op, Op::Compare(_)),
            })
        };
        function.blocks[from].terminator.exit == Exit::Goto
            && uses[tested] == 1
            && target.params.iter().zip(&edge.args).any(|(&param, &arg)| param == tested && is_outcome(arg))
    }
}
