//! Plants faults in schedules and allocations, to show that the checkers find them.

use crate::backend::mir::Function;
use crate::backend::module_info::ModuleInfo;
use crate::backend::regalloc::{self, AllocatedOp, Move, ValueLoc};
use crate::backend::{sched, select};
use crate::front::syntax::Input;
use crate::ir::{Block, Module};
use crate::options::Level;
use crate::pipeline::testing::{after, lowered, options};
use crate::target::{Effect, Reg};

/// Twenty values that are live round a loop, with stores that may overwrite what is loaded.
fn crowded_loop() -> (Module, Function) {
    let each = |line: &dyn Fn(usize) -> String| (0..20).map(line).collect::<String>();
    let text = format!(
        "f(W_ p, W_ q, W_ n) {{ {} while (n != 0) {{ {} W_[q] = v3; v0 = v0 + W_[p]; n = n - 1; }} {} }}",
        each(&|i| format!("W_ v{i} = W_[p + {}];", 4 * i)),
        each(&|i| format!("v{i} = (v{i} + v{}) ^ v{};", (i + 7) % 20, (i + 12) % 20)),
        each(&|i| format!("W_[q + {}] = v{i};", 4 * i)),
    );
    let module = after("split-edges", &lowered(Input::Text { name: "test.cmm", text: text.as_bytes() }), Level::O1);
    let function = select::select(&module.functions[0], &ModuleInfo::new(&module, &options(Level::O1)));
    (module, function)
}

fn allocate(function: &Function) -> regalloc::Allocation {
    let mut allocation = regalloc::assign(function, Level::O1);
    for pass in [regalloc::pack_slots, regalloc::coalesce, regalloc::sequence_moves] {
        pass(function, &mut allocation, Level::O1);
    }
    allocation
}

fn hottest_block(function: &Function) -> Block {
    function.cfg().order.into_iter().max_by(|&a, &b| function.frequency[a].total_cmp(&function.frequency[b])).unwrap()
}

#[test]
fn the_schedule_checker_passes_the_search_and_refuses_a_broken_dependence() {
    let (module, before) = crowded_loop();
    let mut scheduled = before.clone();
    sched::schedule(&mut scheduled, &module.functions[0], &ModuleInfo::new(&module, &options(Level::O2)), &|_| None);
    let block = hottest_block(&before);
    assert_ne!(scheduled.blocks[block].nodes, before.blocks[block].nodes);
    assert_eq!(sched::check(&before, &scheduled), Ok(()));

    let nodes = &before.blocks[block].nodes;
    let mut refused = [0; 2];
    for index in 1..nodes.len() {
        let (first, second) = (&nodes[index - 1].inst, &nodes[index].inst);
        let reads_result = second.uses.iter().any(|used| first.defs.contains(used));
        let reads_memory = first.effect() == Effect::Store && second.effect() == Effect::Load;
        let mut exchanged = before.clone();
        exchanged.blocks[block].nodes.swap(index - 1, index);
        if reads_result || reads_memory {
            assert!(sched::check(&before, &exchanged).is_err(), "{first:?} after {second:?}");
            refused[usize::from(reads_memory)] += 1;
        }
    }
    assert!(refused[0] > 0 && refused[1] > 0, "{refused:?}");
}

#[test]
fn the_allocation_checker_misses_no_wrong_register_and_no_lost_reload() {
    let (_, function) = crowded_loop();
    let block = hottest_block(&function);
    let mut allocation = allocate(&function);
    assert_eq!(regalloc::check(&function, &allocation), Ok(()));

    let right = allocation.ops[block].clone();
    let mut reloads = 0;
    for (index, op) in right.iter().enumerate() {
        let mut wrong = right.clone();
        match (op, &mut wrong[index]) {
            (_, AllocatedOp::Node { uses, .. }) if !uses.is_empty() => uses[0] = Reg((uses[0].0 + 1) % 13),
            (AllocatedOp::Moves(moves), _) if matches!(moves[..], [Move { from: ValueLoc::Slot(_), .. }]) => {
                wrong.remove(index);
                reloads += 1;
            }
            _ => continue,
        }
        allocation.ops[block] = wrong;
        assert!(regalloc::check(&function, &allocation).is_err(), "op {index}: {op:?}");
    }
    assert!(reloads > 0);
}

#[test]
fn the_allocation_checker_follows_values_across_edges() {
    let (_, function) = crowded_loop();
    let mut allocation = allocate(&function);
    let mut stores = 0;
    for block in function.cfg().order {
        let right = allocation.ops[block].clone();
        for (index, op) in right.iter().enumerate() {
            if matches!(op.moves(), [Move { to: ValueLoc::Slot(_), .. }]) {
                allocation.ops[block].remove(index);
                assert!(regalloc::check(&function, &allocation).is_err(), "{block}: {op:?}");
                allocation.ops[block] = right.clone();
                stores += 1;
            }
        }
    }
    assert!(stores > 10);
}
