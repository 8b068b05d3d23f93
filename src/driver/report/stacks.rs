//! `--stack-report`: the worst-case stacks of each thread and C entry point.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::front::lower::Lowered;
use crate::ir::{Convention, Function, InstData, Module, Symbol, address_taken};
use crate::object::link::{MachineStack, StackBudget, StackNeed, Uncounted};
use crate::object::program::Program;
use crate::target::{abi, names};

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
            Convention::C(_) if names::is_handler(&info.name) => "handler",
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
                && let Some(&word) = names::started_argument(&module.globals.symbols[callee].name).and_then(|at| call.words.get(at))
            {
                let Some(procedure) = function.as_symbol(word) else { return address_taken(module, is_own) };
                started[procedure] = true;
            }
        }
    }
    started
}

pub fn text(program: &Program, roots: &[Root], image: Option<StackBudget>) -> String {
    let stacks = MachineStack::new(program);
    let procedures: FxHashMap<Symbol, _> = program.procedures.iter().map(|kept| (kept.symbol, kept)).collect();
    let mut rows = vec![["procedure", "kind", "Cmm stack", "machine stack"].map(String::from)];
    let mut notes = String::new();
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
        rows.push([name.clone(), root.kind.to_owned(), cmm, figure(need)]);
    }
    let width = rows.iter().map(|row| row[0].len()).max().unwrap_or(0);
    let line = |[name, kind, cmm, machine]: [String; 4]| format!("{name:width$}  {kind:7}  {cmm:>9}  {machine:>13}\n");
    let mut text: String = rows.into_iter().map(line).collect();
    text += "\nSizes are in bytes. ";
    text += "A C entry's machine stack includes its Cmm stack; threads share one machine stack.\n";
    text += &notes;
    if let Some(StackBudget { threads, handlers, uncounted, reserved }) = image {
        let worst = figure(StackNeed { bytes: threads.saturating_add(handlers), uncounted });
        text += &format!("The image's machine stack is {reserved} bytes.\nIts worst case is {worst}: ");
        text += &format!("{threads} from reset, {handlers} for handlers and their frames.\n");
        if let Some(uncounted) = uncounted {
            text += &format!("It {}.\n", explain(uncounted, program));
        }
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
