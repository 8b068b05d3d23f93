//! Removes loads whose values are at hand, and stores that change nothing or that nothing reads.
//!
//! A walk in reverse postorder keeps a short list of what memory is known to hold. At a merge, only what all paths
//! agree on stays, so each value in the list dominates the point. Reusing a value keeps it in a register, so the list
//! forgets what is old, and carries only constants into a long loop.

pub(super) mod alias;
mod promote;

use cranelift_entity::SecondaryMap;

use self::alias::{Aliases, Location, is_barrier};
use super::edit::{Replacements, body};
use super::simplify::bits::low_mask;
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Access, Block, Builder, Function, Globals, Inst, InstData, Op, Size, Symbol, Value, ValueDef};
use crate::middle::opt::rule::applied;

const MOST_KNOWN: usize = 48;

/// Instructions after which a value is cheaper to load again than to keep.
const LONGEST_KEPT: usize = 64;

/// `spares_frames` says which callees leave their callers' slots alone. Gives whether a load was replaced.
pub fn forward_memory(function: &mut Function, globals: &Globals, spares_frames: &dyn Fn(Symbol) -> bool) -> bool {
    let cfg = Cfg::new(function);
    if !cfg.order.iter().any(|&block| body(function, block).any(|inst| inst.op.access().is_some())) {
        return false;
    }
    let aliases = Aliases::new(function, &cfg, globals);
    if !function.attributes.handles_secrets && promote::promote_frame(function, &cfg, &aliases) {
        return true;
    }
    let mut forwarder = Forwarder {
        marks_secrecy: function.attributes.handles_secrets,
        function,
        aliases: &aliases,
        spares_frames,
        known: Vec::new(),
        clock: 0,
        replacements: Replacements::default(),
    };
    let loops = Loops::new(&cfg);
    let mut at_end = SecondaryMap::<Block, Vec<Content>>::new();
    for &block in &cfg.order {
        forwarder.enter(block, &cfg, &loops, &at_end);
        for inst in std::mem::take(&mut forwarder.function.blocks[block].insts) {
            forwarder.visit(block, inst);
        }
        at_end[block] = std::mem::take(&mut forwarder.known);
    }
    let replaced = forwarder.replacements.apply(function);
    cfg.order.iter().for_each(|&block| remove_overwritten_stores(function, block, &aliases));
    replaced
}

/// The low bytes of `value` are at `location`.
#[derive(Clone, Copy)]
struct Content {
    location: Location,
    value: Value,
    /// The load that gave the value, if it was not stored.
    loaded: Option<Access>,
    is_root: bool,
    since: usize,
}

struct Forwarder<'a> {
    function: &'a mut Function,
    aliases: &'a Aliases<'a>,
    spares_frames: &'a dyn Fn(Symbol) -> bool,
    /// Memory hides whether a value is secret, so a forwarded one must be marked as the load would have left it.
    marks_secrecy: bool,
    known: Vec<Content>,
    clock: usize,
    replacements: Replacements,
}

impl Forwarder<'_> {
    fn enter(&mut self, block: Block, cfg: &Cfg, loops: &Loops, at_end: &SecondaryMap<Block, Vec<Content>>) {
        // A block that closes an irreducible cycle has not been visited, and so knows nothing.
        let mut sources = cfg.predecessors(block).iter().filter(|&&from| !cfg.dominates(block, from));
        self.known = sources.next().map(|&from| at_end[from].clone()).unwrap_or_default();
        let essence = |content: &Content| (content.location, content.value, content.loaded, content.is_root);
        for &from in sources {
            self.known.retain(|content| at_end[from].iter().any(|other| essence(other) == essence(content)));
        }
        if let Some(id) = loops.headed_by(block) {
            let length: usize =
                loops.all[id].blocks.iter().map(|&member| self.function.blocks[member].insts.len()).sum();
            self.known.retain(|content| length <= LONGEST_KEPT / 2 || self.function.is_immediate(content.value));
            for &member in &loops.all[id].blocks {
                if self.known.is_empty() {
                    break;
                }
                self.function.blocks[member].insts.clone().into_iter().for_each(|inst| self.forget_changed(inst));
            }
        }
    }

    fn forget_changed(&mut self, inst: Inst) {
        let (function, aliases) = (&*self.function, self.aliases);
        let data = &function.insts[inst];
        if matches!(data.op, Op::XCall(..))
            && function.as_symbol(data.args[0]).is_some_and(self.spares_frames)
            && let Some(sp) = aliases.stack.entry_offset(data.args[1])
        {
            self.known.retain(|content| {
                let is_above = content.location.in_own_frame().is_some_and(|offset| offset >= sp + 4);
                is_above
                    && aliases.is_private(content.location)
                    && function.is_immediate(content.value)
                    && !content.is_root
            });
        } else if is_barrier(&data.op) {
            self.known.clear();
        } else if let Some(written) = aliases.location(function, data).filter(|_| data.op.is_store()) {
            self.known.retain(|content| !aliases.may_overlap(content.location, written));
        }
    }

    fn visit(&mut self, block: Block, inst: Inst) {
        self.clock += 1;
        self.replacements.resolve_all(&mut self.function.insts[inst].args);
        let data = &self.function.insts[inst];
        let access = data.op.access().filter(|access| !access.volatile && access.size != Size::Double && !data.exact);
        let Some((access, location)) = access.zip(self.aliases.location(self.function, data)) else {
            self.forget_changed(inst);
            return self.function.blocks[block].insts.push(inst);
        };
        let held = self.known.iter().find(|content| content.location == location).copied();
        let (value, loaded) = if data.op.is_load() { (data.results[0], Some(access)) } else { (data.args[1], None) };
        match held {
            Some(held) if loaded.is_some() && self.is_worth_reusing(held) => {
                applied();
                let reused = self.as_loaded(block, inst, access, held);
                return self.replacements.set(self.function, value, reused);
            }
            // Storing a word again may change whether its slot is a root.
            Some(held) if held.value == value && !self.aliases.frame.stores_roots => return applied(),
            _ => self.forget_changed(inst),
        }
        self.function.blocks[block].insts.push(inst);
        self.known.retain(|content| content.location != location);
        if self.aliases.can_forward(self.function, value) {
            if self.known.len() == MOST_KNOWN {
                self.known.remove(0);
            }
            self.known.push(Content { location, value, loaded, is_root: access.root, since: self.clock });
        }
    }

    fn is_worth_reusing(&self, content: Content) -> bool {
        self.clock - content.since <= LONGEST_KEPT
            || self.function.is_immediate(content.value)
            || self.aliases.is_private(content.location)
    }

    fn as_loaded(&mut self, block: Block, load: Inst, access: Access, held: Content) -> Value {
        let span = self.function.insts[load].span;
        let mut ir = Builder::new(self.function, block, span, false);
        let value =
            if held.loaded.is_some() { held.value } else { ir.and(held.value, low_mask(8 * access.size.bytes())) };
        if !self.marks_secrecy || held.loaded.is_some_and(|earlier| earlier.secret == access.secret) {
            return value;
        }
        ir.emit(if access.secret { Op::Classify } else { Op::Declassify }, &[value], 1)[0]
    }
}

fn remove_overwritten_stores(function: &mut Function, block: Block, aliases: &Aliases) {
    let mut overwritten: Vec<Location> = Vec::new();
    let mut kept = Vec::new();
    for &inst in function.blocks[block].insts.iter().rev() {
        let data: &InstData = &function.insts[inst];
        match aliases.location(function, data) {
            _ if is_barrier(&data.op) => overwritten.clear(),
            Some(read) if data.op.is_load() => overwritten.retain(|&later| !aliases.may_overlap(later, read)),
            Some(written) => {
                let is_label = matches!(function.values[data.args[1]], ValueDef::Label(_));
                if !data.exact && !is_label && overwritten.iter().any(|later| later.covers(written)) {
                    applied();
                    continue;
                }
                if overwritten.len() == MOST_KNOWN {
                    overwritten.remove(0);
                }
                overwritten.push(written);
            }
            None => {}
        }
        kept.push(inst);
    }
    kept.reverse();
    function.blocks[block].insts = kept;
}
