//! Store-to-load forwarding and redundant-load elimination. A store of what memory already holds goes too.
//!
//! ```text
//! before:  W_[p] = x; W_[p + 4] = 0; return (W_[p]);
//! after:   W_[p] = x; W_[p + 4] = 0; return (x);
//! ```
//!
//! A walk in reverse postorder keeps a short list of the values that memory is known to hold. At a merge, only what all
//! paths agree on stays, so each value in the list dominates the point. Reusing a value keeps it in a register, so an
//! old one is loaded again, and only constants are carried into a long loop, or across a call that is not a leaf's.

use cranelift_entity::SecondaryMap;

use crate::ir::{Access, Block, Builder, Cfg, Function, Inst, Loops, Op, Symbol, Value};
use crate::middle::opt::analysis::{Aliases, Crossing, MemoryLocation, low_mask};
use crate::middle::opt::edit::Replacements;
use crate::middle::opt::rule::applied;
use crate::middle::secrets::SecretValues;

/// Bounds the work for each access.
const MOST_KNOWN: usize = 48;

/// Instructions after which a value is cheaper to load again than to keep.
const LONGEST_KEPT: usize = 64;

/// Gives whether a load was replaced.
pub fn forward_to_loads(
    function: &mut Function,
    aliases: &Aliases,
    secrets: SecretValues,
    spares_frames: &dyn Fn(Symbol) -> bool,
) -> bool {
    let (cfg, loops) = (function.cfg(), function.loops());
    let replacements = Replacements::default();
    let mut forwarder = Forwarder {
        function,
        aliases,
        secrets,
        spares_frames,
        kept: Vec::new(),
        known: Vec::new(),
        clock: 0,
        replacements,
    };
    let mut at_end = forwarder.function.block_table::<Vec<Available>>();
    for &block in &cfg.order {
        forwarder.enter(block, &cfg, &loops, &at_end);
        forwarder.kept.clear();
        for position in 0..forwarder.function.blocks[block].insts.len() {
            forwarder.visit(block, forwarder.function.blocks[block].insts[position]);
        }
        forwarder.function.set_insts(block, &forwarder.kept);
        at_end[block] = std::mem::take(&mut forwarder.known);
    }
    forwarder.replacements.apply(function)
}

/// The low bytes of `value` are at `location`.
#[derive(Clone, Copy)]
struct Available {
    location: MemoryLocation,
    value: Value,
    /// The load that gave the value, if it was not stored.
    loaded: Option<Access>,
    is_root: bool,
    since: usize,
}

struct Forwarder<'a> {
    function: &'a mut Function,
    aliases: &'a Aliases<'a>,
    secrets: SecretValues,
    spares_frames: &'a dyn Fn(Symbol) -> bool,
    /// The present block's new instructions so far.
    kept: Vec<Inst>,
    known: Vec<Available>,
    /// The instructions visited so far.
    clock: usize,
    replacements: Replacements,
}

impl Forwarder<'_> {
    fn enter(&mut self, block: Block, cfg: &Cfg, loops: &Loops, at_end: &SecondaryMap<Block, Vec<Available>>) {
        // A block that closes an irreducible cycle has not been visited, and so knows nothing.
        let mut sources = cfg.predecessors(block).iter().filter(|&&from| !cfg.dominates(block, from));
        self.known = sources.next().map(|&from| at_end[from].clone()).unwrap_or_default();
        let essence = |content: &Available| (content.location, content.value, content.loaded, content.is_root);
        for &from in sources {
            self.known.retain(|content| at_end[from].iter().any(|other| essence(other) == essence(content)));
        }
        if let Some(id) = loops.headed_by(block) {
            let members = &loops.all[id].blocks;
            let length: usize = members.iter().map(|&member| self.function.blocks[member].insts.len()).sum();
            self.known.retain(|content| length <= LONGEST_KEPT / 2 || self.function.is_immediate(content.value));
            for &member in members {
                if self.known.is_empty() {
                    break;
                }
                self.function.blocks[member].insts.clone().into_iter().for_each(|inst| self.forget_changed(inst));
            }
        }
    }

    fn forget_changed(&mut self, inst: Inst) {
        if self.known.is_empty() {
            return;
        }
        let (function, aliases) = (&*self.function, self.aliases);
        let data = &function.insts[inst];
        if let (Op::XCall(..), Some(call)) = (&data.op, data.cmm_call())
            && function.as_symbol(call.callee).is_some_and(self.spares_frames)
            && let Some(sp) = aliases.stack.entry_offset(call.sp)
        {
            // The callee cannot change the slots above its return address. Only constants can cross the call for free.
            self.known.retain(|content| {
                let is_above = content.location.in_own_frame().is_some_and(|offset| offset >= sp + 4);
                is_above
                    && aliases.is_private(content.location)
                    && function.is_immediate(content.value)
                    && !content.is_root
            });
        } else if !data.op.is_pure() {
            let written = aliases.writes(function, data);
            if !written.is_empty() {
                self.known.retain(|content| !written.touches(&content.location));
            }
            if data.op.call_info().is_some() {
                // A value in a slot would cost as much to load, and a stored one may be computed from a stack address.
                let is_free = aliases.keeps_registers(function, data) && !function.attributes.runtime;
                let may_move = Crossing::of(function, data) > Crossing::Call;
                let survives = |content: &Available| is_free && (content.loaded.is_some() || !may_move);
                self.known.retain(|content| function.is_immediate(content.value) || survives(content));
            }
        }
    }

    fn visit(&mut self, block: Block, inst: Inst) {
        self.clock += 1;
        self.replacements.resolve_args(self.function, inst);
        let data = &self.function.insts[inst];
        let access = data.plain_access();
        let Some((access, location)) = access.zip(self.aliases.location(self.function, data)) else {
            self.forget_changed(inst);
            return self.kept.push(inst);
        };
        // To take a part of a loaded word would cost as much as the load.
        let holds = |content: &&Available| match content.loaded {
            None if data.op.is_load() => content.location.covers(location),
            _ => content.location == location,
        };
        let held = self.known.iter().rfind(holds).copied();
        let (value, loaded) = if data.op.is_load() { (data.results[0], Some(access)) } else { (data.args[1], None) };
        match held {
            Some(held) if loaded.is_some() && self.is_worth_reusing(held) => {
                applied();
                let end = self.function.blocks[block].insts.len();
                let reused = self.as_loaded(block, inst, access, location, held);
                self.kept.extend(self.function.blocks[block].insts.drain(end..));
                return self.replacements.set(self.function, value, reused);
            }
            // Storing a word again may change whether its slot is a root.
            Some(held) if held.value == value && !self.aliases.frame.stores_roots => return applied(),
            _ => self.forget_changed(inst),
        }
        self.kept.push(inst);
        self.known.retain(|content| content.location != location);
        if self.aliases.can_forward(self.function, value) {
            if self.known.len() == MOST_KNOWN {
                self.known.remove(0);
            }
            self.known.push(Available { location, value, loaded, is_root: access.root, since: self.clock });
        }
    }

    fn is_worth_reusing(&self, content: Available) -> bool {
        self.clock - content.since <= LONGEST_KEPT
            || self.function.is_immediate(content.value)
            || self.aliases.is_private(content.location)
    }

    /// What a load would give, made from the value that memory holds.
    fn as_loaded(&mut self, block: Block, load: Inst, access: Access, read: MemoryLocation, held: Available) -> Value {
        let span = self.function.insts[load].span;
        let mut ir = Builder::new(self.function, block, span, false);
        let mut value = held.value;
        if held.loaded.is_none() {
            let skipped = read.offset().wrapping_sub(held.location.offset()) as u32;
            value = ir.shr(value, 8 * skipped);
            value = ir.and(value, low_mask(8 * access.size.bytes()));
        }
        // A load decides whether its value is secret, whatever was stored, so its replacement needs the same mark.
        // On a value that is public anyway, the mark would only hide it from algebra.
        let is_marked = held.loaded.is_some_and(|earlier| earlier.secret == access.secret);
        if is_marked || !(access.secret || self.secrets.contains(held.value)) {
            return value;
        }
        let marked = ir.emit(if access.secret { Op::Classify } else { Op::Declassify }, &[value], 1)[0];
        if access.secret {
            self.secrets.insert(marked);
        }
        marked
    }
}
