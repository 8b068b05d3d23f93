//! Which return points' addresses a value may be.
//!
//! Labels that meet in a block parameter or a selection make one class, and each value that merges them may be any of
//! its labels. So `k = %select(c, left, right); Sp[0] = k;` stores either.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::cfg::Cfg;
use super::{Block, Function, Op, Value, ValueDef};
use crate::base::graph::leader;

#[derive(Default)]
pub struct Labels {
    classes: Vec<Vec<Block>>,
    class: SecondaryMap<Value, Option<usize>>,
}

impl Labels {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut labels = Self::default();
        if function.root == function.entry() {
            return labels;
        }
        let merges = merges(function, cfg);
        // Follow each label through the merges. Where an earlier label has been, stop and unite their classes.
        let mut reached_by = SecondaryMap::<Value, Option<usize>>::new();
        let (mut leaders, mut members) = (Vec::new(), Vec::new());
        for (value, &def) in function.values.iter() {
            let ValueDef::Label(point) = def else { continue };
            let own = members.len();
            leaders.push(own);
            members.push((value, point));
            let mut pending = vec![value];
            while let Some(value) = pending.pop() {
                for &merged in merges.get(&value).into_iter().flatten() {
                    if reached_by[merged].is_none() {
                        pending.push(merged);
                    }
                    let first = leader(&mut leaders, *reached_by[merged].get_or_insert(own));
                    leaders[first] = own;
                }
            }
        }
        labels.classes = vec![Vec::new(); members.len()];
        for (own, &(value, point)) in members.iter().enumerate() {
            labels.classes[leader(&mut leaders, own)].push(point);
            labels.class[value] = Some(labels.classes.len());
            labels.classes.push(vec![point]);
        }
        for (value, own) in reached_by.iter().filter_map(|(value, &own)| Some((value, own?))) {
            labels.class[value] = Some(leader(&mut leaders, own));
        }
        labels
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn of(&self, value: Value) -> &[Block] {
        self.class[value].map_or(&[], |class| &self.classes[class])
    }
}

/// The parameters and selections that each value is an input of.
pub fn merges(function: &Function, cfg: &Cfg) -> FxHashMap<Value, Vec<Value>> {
    let mut merges: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    for &block in &cfg.order {
        for inst in function.body(block).filter(|inst| inst.op == Op::Select) {
            inst.args[1..].iter().for_each(|&arg| merges.entry(arg).or_default().push(inst.results[0]));
        }
        for edge in &function.blocks[block].terminator.edges {
            let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
            passed.for_each(|(&arg, &param)| merges.entry(arg).or_default().push(param));
        }
    }
    merges
}
