//! Repeats the steps of a program until what is known of its values stays the same.

use std::collections::VecDeque;

use super::lists::Lists;
use super::program::{Node, Program, Step};

pub struct Worklist {
    /// Each step, by its procedure and its index there.
    steps: Vec<(u32, u32)>,
    /// The steps that read each node.
    readers: Lists<Node, u32>,
}

impl Worklist {
    pub fn new(program: &Program) -> Self {
        let (mut steps, mut readers) = (Vec::new(), Lists::default());
        // The runtime's addresses are its own business.
        let procedures = (0..).zip(&program.procedures).filter(|(_, procedure)| !procedure.function.attributes.runtime);
        for (position, procedure) in procedures {
            for (index, step) in (0..).zip(&procedure.steps) {
                let read = match step {
                    Step::Copy { from, .. } => vec![*from],
                    Step::Inst(inst) => procedure.nodes(&procedure.function.insts[*inst].args),
                    Step::Call(call) => {
                        let callee = call.entered().map(|callee| &program.procedures[callee]);
                        let results =
                            callee.into_iter().flat_map(|callee| callee.results.iter().take(call.results.len()));
                        call.args.iter().chain(results).copied().chain(callee.map(|callee| callee.escaped)).collect()
                    }
                    Step::Leave { words, .. } => words.clone(),
                    Step::Branch(_) => continue,
                };
                read.into_iter().for_each(|node| readers.push(node, steps.len() as u32));
                steps.push((position, index));
            }
        }
        Self { steps, readers }
    }

    /// `apply` takes a step with its procedure's position, and lists the nodes of which it has learnt more.
    pub fn run(&self, program: &Program, mut apply: impl FnMut(usize, &Step, &mut Vec<Node>)) {
        let mut pending: VecDeque<u32> = (0..self.steps.len() as u32).collect();
        let (mut is_pending, mut changed) = (vec![true; self.steps.len()], Vec::new());
        while let Some(next) = pending.pop_front() {
            is_pending[next as usize] = false;
            let (position, index) = self.steps[next as usize];
            apply(position as usize, &program.procedures[position as usize].steps[index as usize], &mut changed);
            for &reader in changed.drain(..).flat_map(|node| self.readers.get(node)) {
                if !std::mem::replace(&mut is_pending[reader as usize], true) {
                    pending.push_back(reader);
                }
            }
        }
    }
}
