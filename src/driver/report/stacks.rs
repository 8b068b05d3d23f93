//! `--stack-report`: the worst-case stacks of each thread and C entry point.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::lower::Lowered;
use crate::ir::{Convention, Function, InstData, Module, Symbol, address_taken};
use crate::object::link::{MachineStack, StackBudget, StackNeed, Uncounted, priority_shares};
use crate::object::program::Program;
use crate::target::{Target, abi, names};

/// A procedure at the top of a stack.
pub struct Root {
    symbol: Symbol,
    kind: &'static str,
    /// Why its Cmm stack has no bound.
    unbounded: Option<String>,
}

/// Finds the roots as the source has them, before inlining hides any call.
pub fn roots(lowered: &Lowered) -> Vec<Root> {
    let globals = &lowered.module.globals;
    let started = started_procedures(&lowered.module);
    let entries: FxHashSet<Symbol> = lowered.c_entries.iter().map(|entry| entry.symbol).collect();
    let own = lowered.module.functions.iter().filter(|function| !function.attributes.runtime);
    let root = |function: &Function| {
        let (symbol, info) = (function.symbol, &globals.symbols[function.symbol]);
        let kind = match function.convention {
            Convention::C(_) if !entries.contains(&symbol) => return None,
            Convention::C(_) if globals.vector_of(symbol).is_some() => "handler",
            Convention::C(_) => "C entry",
            _ if info.exported || started[symbol] => "thread",
            _ => return None,
        };
        Some(Root { symbol, kind, unbounded: lowered.unbounded.explain(globals, symbol) })
    };
    own.filter_map(root).collect()
}

/// What is handed to a starter. If that is ever not a constant, it may be anything whose address is taken.
fn started_procedures(module: &Module) -> SecondaryMap<Symbol, bool> {
    let is_own = |function: &Function| !function.attributes.runtime;
    let mut started = SecondaryMap::new();
    for function in module.functions.iter().filter(|function| is_own(function)) {
        let jumps = function.blocks.values().filter_map(|block| block.terminator.jump());
        for call in function.insts.values().filter_map(InstData::cmm_call).chain(jumps) {
            if let Some(callee) = function.as_symbol(call.callee)
                && let Some(&word) =
                    names::started_argument(&module.globals.symbols[callee].name).and_then(|at| call.words.get(at))
            {
                let Some(procedure) = function.as_symbol(word) else { return address_taken(module, is_own) };
                started[procedure] = true;
            }
        }
    }
    started
}

pub fn text(program: &Program, roots: &[Root], image: Option<StackBudget>, target: Target) -> String {
    let stacks = MachineStack::new(program);
    let procedures: FxHashMap<Symbol, _> = program.procedures.iter().map(|kept| (kept.symbol, kept)).collect();
    let mut rows = vec![["procedure", "kind", "priority", "Cmm stack", "machine stack"].map(String::from)];
    let (mut notes, priorities) = (String::new(), priorities_by_thread(program));
    for (root, procedure) in roots.iter().filter_map(|root| Some((root, procedures.get(&root.symbol)?))) {
        let name = &procedure.name;
        let mut cmm = procedure.stack_need.unwrap_or(0).to_string();
        if let Some(reason) = &root.unbounded {
            notes += &format!("The Cmm stack of `{name}` is unbounded: {reason}.\n");
            cmm = "unbounded".to_owned();
        }
        let need = stacks.need(root.symbol);
        if let Some(uncounted) = need.uncounted {
            notes += &format!("The machine stack of `{name}` {}.\n", explain(uncounted, program));
        }
        let priority = priorities.get(&root.symbol).map(|all| all.join(","));
        let priority = priority.unwrap_or_else(|| if root.kind == "thread" { "0" } else { "-" }.to_owned());
        rows.push([name.clone(), root.kind.to_owned(), priority, cmm, figure(need)]);
    }
    let width = rows.iter().map(|row| row[0].len()).max().unwrap_or(0);
    let shares = priority_shares(program, &stacks, target);
    let line = |[name, kind, priority, cmm, machine]: [String; 5]| {
        let priority = if shares.is_empty() { String::new() } else { format!("{priority:>8}  ") };
        format!("{name:width$}  {kind:7}  {priority}{cmm:>9}  {machine:>13}\n")
    };
    let mut text: String = rows.into_iter().map(line).collect();
    text += "\nSizes are in bytes. ";
    text += "A C entry's machine stack includes its Cmm stack; threads share one machine stack.\n";
    text += &notes;
    text += &describe_shares(program, &shares, image.is_some(), target);
    if let Some(StackBudget { threads, priorities, handlers, worst, reserved }) = image {
        text += &format!("The image's machine stack is {reserved} bytes.\nIts worst case is {}: ", figure(worst));
        let priorities = if shares.is_empty() { String::new() } else { format!("{priorities} for priorities, ") };
        text += &format!("{threads} from reset, {priorities}{handlers} for handlers and their frames.\n");
        if let Some(uncounted) = worst.uncounted {
            text += &format!("It {}.\n", explain(uncounted, program));
        }
    }
    text
}

/// The priorities above 0 that each procedure is known to be started at.
fn priorities_by_thread(program: &Program) -> FxHashMap<Symbol, Vec<String>> {
    let mut priorities = FxHashMap::<_, Vec<_>>::default();
    for thread in &program.globals.urgent_threads {
        let Some(procedure) = thread.procedure else { continue };
        priorities.entry(procedure).or_default().push(thread.priority.map_or("any".to_owned(), |it| it.to_string()));
    }
    priorities
}

fn describe_shares(program: &Program, shares: &[(u32, StackNeed)], is_image: bool, target: Target) -> String {
    let (threads, mut text) = (&program.globals.urgent_threads, String::new());
    if threads.iter().any(|thread| thread.priority.is_none()) {
        text += "A priority that `spawn_at` is given is not constant, so all are counted.\n";
    }
    if threads.iter().any(|thread| thread.procedure.is_none()) {
        text += "A procedure that `spawn_at` is given is not constant, so it counts as the largest whose address is taken.\n";
    }
    for &(priority, share) in shares {
        text += &format!("Priority {priority} adds {} to the machine stack.\n", figure(share));
    }
    if !is_image && !shares.is_empty() {
        let vector = StackNeed { bytes: abi::exception_frame(target), uncounted: None };
        let all = figure(shares.iter().fold(vector, |all, &(_, share)| all.plus(share)));
        text += &format!("With `cmm_vector` and its frame, add {all} to the main stack.\n");
    }
    text
}

fn figure(need: StackNeed) -> String {
    match need.uncounted {
        None => need.bytes.to_string(),
        Some(Uncounted::External(_)) => format!("{}+", need.bytes),
        Some(Uncounted::IndirectCall(_) | Uncounted::Cycle(_)) => "unbounded".to_owned(),
    }
}

fn explain(uncounted: Uncounted, program: &Program) -> String {
    let name = |symbol: Symbol| program.globals.symbols[symbol].name.trim_start_matches(abi::RUNTIME_PREFIX);
    match uncounted {
        Uncounted::External(callee) => format!("leaves out what other objects need, as for `{}`", name(callee)),
        Uncounted::IndirectCall(caller) => format!("is unbounded: `{}` makes an indirect call of C", name(caller)),
        Uncounted::Cycle(member) => format!("is unbounded: `{}` is in a cycle of calls through C", name(member)),
    }
}
