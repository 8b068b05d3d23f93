//! Puts a plan in the place of a tree of tests.

use super::plan::{Column, Plan, column};
use super::tree::{Segment, Tree};
use crate::base::Span;
use crate::ir::Comparison::{Eq, LeU, LtS, LtU};
use crate::ir::{
    Access, Block, Builder, DataAddress, DataBlock, Definition, Edge, Exit, Function, Globals, Linkage, Op,
    SectionKind, Size, SymbolInfo, Terminator, Value, ValueDef,
};
use crate::middle::opt::rule::applied;

pub fn replace(function: &mut Function, globals: &mut Globals, tree: &Tree, plan: &Plan) {
    let root = tree.tests[0].block;
    // Code after the tree may use what its tests computed.
    for test in &tree.tests[1..] {
        let mut insts = std::mem::take(&mut function.blocks[test.block].insts);
        function.blocks[root].insts.append(&mut insts);
    }
    let span = function.blocks[root].terminator.span;
    Emitter { function, globals, tree, span }.end(root, plan);
}

struct Emitter<'a> {
    function: &'a mut Function,
    globals: &'a mut Globals,
    tree: &'a Tree,
    span: Span,
}

impl Emitter<'_> {
    fn edge_to(&mut self, plan: &Plan) -> Edge {
        let block = self.function.add_block();
        self.end(block, plan);
        Edge::to(block)
    }

    fn end(&mut self, block: Block, plan: &Plan) {
        let (Tree { operand, bias, segments, exits, .. }, branch) = (self.tree, Exit::Branch { likely: None });
        let mut ir = Builder::new(self.function, block, self.span, false);
        let distance = |ir: &mut Builder, key: u32| ir.add(*operand, bias.wrapping_sub(key));
        let (exit, tested, edges) = match plan {
            Plan::Exit(exit) => (Exit::Goto, None, vec![exits[*exit].clone()]),
            Plan::Within { low, high, ways } => {
                applied();
                let (test, a, b) =
                    if low == high { (Eq, *operand, low ^ bias) } else { (LeU, distance(&mut ir, *low), high - low) };
                (branch, Some(ir.compare(test, a, b)), ways.iter().map(|way| self.edge_to(way)).collect())
            }
            Plan::Below { pivot, ways } => {
                applied();
                let is_below = ir.compare(if *bias == 0 { LtU } else { LtS }, *operand, pivot ^ bias);
                (branch, Some(is_below), ways.iter().map(|way| self.edge_to(way)).collect())
            }
            Plan::Bits { base, mask, exits: ways } => {
                applied();
                let count = distance(&mut ir, *base);
                let shifted = ir.shl(*mask, count);
                (branch, Some(ir.compare(LtS, shifted, 0)), ways.iter().map(|&way| exits[way].clone()).collect())
            }
            Plan::Table(run) => {
                applied();
                let index = distance(&mut ir, segments[*run.start()].low);
                (Exit::Switch, Some(index), entries(self.tree, &segments[run.clone()]).cloned().collect())
            }
            Plan::LookUp(run) => {
                let (run, first) = (&segments[run.clone()], &exits[segments[*run.start()].exit]);
                let index = distance(&mut ir, run[0].low);
                let args = (0..first.args.len()).map(|position| self.look_up(block, run, position, index)).collect();
                (Exit::Goto, None, vec![Edge { target: first.target, args }])
            }
        };
        self.function.blocks[block].terminator = Terminator::new(exit, tested.as_slice(), edges, self.span);
    }

    fn look_up(&mut self, block: Block, run: &[Segment], position: usize, index: Value) -> Value {
        match column(self.function, self.tree, run, position).expect("the plan has looked") {
            Column::Same(value) => value,
            Column::Linear { start, step } => {
                applied();
                let mut ir = Builder::new(self.function, block, self.span, false);
                let distance = ir.mul(index, step);
                ir.add(distance, start)
            }
            Column::Loaded { bytes } => {
                applied();
                let table = self.add_table(entries(self.tree, run).map(|edge| edge.args[position]), bytes);
                let size = [Size::Byte, Size::Half, Size::Word][bytes.ilog2() as usize];
                let mut ir = Builder::new(self.function, block, self.span, false);
                let offset = ir.shl(index, bytes.ilog2());
                let address = ir.add(table, offset);
                ir.emit(Op::Load(Access::new(size, 0)), &[address], 1)[0]
            }
        }
    }

    /// Gives the address of read-only data that holds some immediates.
    fn add_table(&mut self, values: impl Iterator<Item = Value>, width: u32) -> Value {
        let (mut bytes, mut addresses, span) = (Vec::new(), Vec::new(), self.span);
        for value in values {
            if let ValueDef::Address(symbol, offset) = self.function.values[value] {
                addresses.push(DataAddress { at: bytes.len() as u32, symbol, offset });
            }
            bytes.extend(&self.function.as_constant(value).unwrap_or(0).to_le_bytes()[..width as usize]);
        }
        let (section, size) = (SectionKind::ReadOnly, bytes.len() as u32);
        let block =
            self.globals.data.push(DataBlock { size, addresses, ..DataBlock::new(section, width, bytes, span) });
        let name = format!("{}..cases{}", self.globals.symbols[self.function.symbol].name, block.as_u32());
        let definition = Definition::Data { block, offset: 0 };
        let info = SymbolInfo { name, linkage: Linkage::Local, definition, exported: false, span };
        self.function.immediate(ValueDef::Address(self.globals.symbols.push(info), 0))
    }
}

/// The exit for each key of some segments.
fn entries<'a>(tree: &'a Tree, run: &'a [Segment]) -> impl Iterator<Item = &'a Edge> {
    run.iter().flat_map(|segment| (segment.low..=segment.high).map(|_| &tree.exits[segment.exit]))
}
