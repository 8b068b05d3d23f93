//! Section anchors: joins small blocks of data that one procedure uses together, so that one base reaches them all.
//!
//! ```text
//! before:  section "bss" { static a: W_; } section "bss" { static b: W_; }
//! after:   section "bss" { static a: W_; static b: W_; }
//! ```
//!
//! Only the module can name these blocks, and they keep their labels. A block keeps the alignment that the language
//! promises, unless its address serves for nothing but accesses, which could not tell.

use cranelift_entity::SecondaryMap;

use super::pointer_uses::{direct_access, find_pointer_uses};
use crate::ir::{
    CallGraph, DataAddress, DataId, Definition, Function, Globals, Mention, Module, PointerUse, SectionKind, Value,
    ValueDef, data_label,
};
use crate::middle::opt::rule::applied;
use crate::options::Options;
use crate::target::LONGEST_NARROW_OFFSET;

/// All of a pool is in reach of a 16-bit load of a word. That is also the most that a linker keeps in vain.
const LARGEST_POOL: u32 = LONGEST_NARROW_OFFSET as u32 + 4;

/// A block that asks for more has its reasons.
const USUAL_ALIGNMENT: u32 = 8;

pub fn pool_data(module: &mut Module, _: &Options) {
    let graph = CallGraph::new(module, &[Mention::CmmCall]);
    // A linker script may place a block that a device or C is given.
    let uses = find_pointer_uses(module, &graph, &graph.components().concat());
    let globals = &mut module.globals;
    globals.memory = Default::default();
    let mut is_observed = SecondaryMap::<DataId, bool>::new();
    let escapes = |block: DataId| uses[block].intersects(PointerUse::ESCAPES);
    globals.addresses_in_data().filter_map(|held| data_label(globals, held)).for_each(|it| is_observed[it.0] = true);
    let mut groups: Vec<_> = module.functions.iter().map(|it| accessed_blocks(it, globals, &mut is_observed)).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    let is_variable = |section: &SectionKind| matches!(section, SectionKind::Data | SectionKind::Bss);
    let may_join: SecondaryMap<DataId, bool> = (globals.data.iter())
        .map(|(id, data)| (id, is_variable(&data.section) && !escapes(id) && data.align <= USUAL_ALIGNMENT))
        .collect();
    for (_, data) in globals.data.iter_mut().filter(|(id, _)| may_join[*id] && !is_observed[*id]) {
        data.align = data.size.next_power_of_two().min(4);
    }

    // The block that each has been added to, and where.
    let mut moved = SecondaryMap::<DataId, Option<(DataId, u32)>>::new();
    let place = |moved: &SecondaryMap<_, Option<(DataId, u32)>>, mut at: (DataId, u32)| {
        while let Some((pool, start)) = moved[at.0] {
            at = (pool, at.1 + start);
        }
        at
    };
    for mut group in groups {
        group.retain(|&block| may_join[block] && globals.data[block].size < LARGEST_POOL);
        // The smallest come first, since a byte's 16-bit load reaches the least far.
        group.sort_by_key(|&block| (globals.data[block].section == SectionKind::Bss, globals.data[block].size));
        for pair in group.windows(2) {
            let [pool, block] = [pair[0], pair[1]].map(|member| place(&moved, (member, 0)).0);
            if let Some(start) = append(globals, pool, block) {
                applied();
                moved[block] = Some((pool, start));
            }
        }
    }
    for info in globals.symbols.values_mut() {
        if let Definition::Data { block, offset } = &mut info.definition {
            (*block, *offset) = place(&moved, (*block, *offset));
        }
    }
}

/// The blocks that a procedure accesses at constant addresses. Notes those whose addresses it uses in any other way.
fn accessed_blocks(
    function: &Function,
    globals: &Globals,
    is_observed: &mut SecondaryMap<DataId, bool>,
) -> Vec<DataId> {
    let mut observe = |value: Value| {
        if let ValueDef::Address(symbol, _) = function.values[value]
            && let Some((block, _)) = data_label(globals, symbol)
        {
            is_observed[block] = true;
        }
    };
    let mut accessed = Vec::new();
    for &block in &function.cfg().order {
        for inst in function.body(block) {
            let direct = direct_access(function, globals, inst);
            inst.args[usize::from(direct.is_some())..].iter().copied().for_each(&mut observe);
            accessed.extend(direct.map(|(block, _)| block));
        }
        function.blocks[block].terminator.uses().for_each(&mut observe);
    }
    accessed.sort_unstable();
    accessed.dedup();
    accessed
}

/// Moves a block's contents to the end of a pool, if they belong and fit there, and gives where they start.
fn append(globals: &mut Globals, pool: DataId, block: DataId) -> Option<u32> {
    let (kept, added) = (&globals.data[pool], &globals.data[block]);
    let start = kept.size.next_multiple_of(added.align);
    if pool == block || kept.section != added.section || start + added.size > LARGEST_POOL {
        return None;
    }
    let added = &mut globals.data[block];
    let (bytes, addresses) = (std::mem::take(&mut added.bytes), std::mem::take(&mut added.addresses));
    let (size, align) = (std::mem::take(&mut added.size), added.align);
    let kept = &mut globals.data[pool];
    if !bytes.is_empty() {
        kept.bytes.resize(start as usize, 0);
        kept.bytes.extend(bytes);
    }
    kept.addresses.extend(addresses.into_iter().map(|held| DataAddress { at: held.at + start, ..held }));
    (kept.size, kept.align) = (start + size, kept.align.max(align));
    Some(start)
}
