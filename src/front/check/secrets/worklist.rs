//! The worklist of the flow-insensitive analyses: a statement is applied again whenever a node that it reads changes.

use std::collections::VecDeque;

use smallvec::smallvec;

use super::flat::{FlatProcedure, FlatProgram, Statement};
use super::graph::{Lists, Node};

#[derive(Clone)]
pub struct Worklist<'a> {
    statements: Vec<(&'a FlatProcedure<'a>, &'a Statement)>,
    /// For each node, the indices of the statements that read it.
    readers: Lists<u32>,
    queue: VecDeque<u32>,
    is_queued: Vec<bool>,
}

impl<'a> Worklist<'a> {
    /// Starts with every statement outside the runtime, whose pointers are not analysed.
    pub fn new(program: &'a FlatProgram) -> Self {
        let (mut statements, mut readers) = (Vec::new(), Lists::new());
        for procedure in program.procedures.iter().filter(|procedure| !procedure.is_runtime()) {
            for statement in &procedure.statements {
                let read = match statement {
                    Statement::Copy { from, .. } => smallvec![*from],
                    Statement::Inst(inst) => procedure.nodes(&procedure.function.insts[*inst].args),
                    Statement::Call(call) => match call.known_callee().map(|callee| &program.procedures[callee]) {
                        Some(callee) => {
                            let results = callee.results.iter().take(call.results.len());
                            call.args.iter().chain(results).chain([&callee.escaped]).copied().collect()
                        }
                        None => call.args.clone(),
                    },
                    Statement::Exit { words, .. } => words.clone(),
                    Statement::Branch(_) => continue,
                };
                read.into_iter().for_each(|node| readers[node].push(statements.len() as u32));
                statements.push((procedure, statement));
            }
        }
        let count = statements.len();
        Self { statements, readers, queue: (0..count as u32).collect(), is_queued: vec![true; count] }
    }

    pub fn pop(&mut self) -> Option<(&'a FlatProcedure<'a>, &'a Statement)> {
        let next = self.queue.pop_front()? as usize;
        self.is_queued[next] = false;
        Some(self.statements[next])
    }

    pub fn push_readers(&mut self, node: Node) {
        let is_new = |&&reader: &&u32| !std::mem::replace(&mut self.is_queued[reader as usize], true);
        self.queue.extend(self.readers[node].iter().rev().filter(is_new));
    }
}
