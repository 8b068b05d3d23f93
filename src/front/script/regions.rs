//! Works out a script's regions, and which of them holds the vector table, the code and the variables.
//!
//! `SECTIONS` says that, if the script has it. Failing that the regions' names do, or there being only one of a kind.

use rustc_hash::FxHashMap;

use super::Fallible;
use super::expression::{Expression, MOST_DEPTH, Names, too_deep};
use super::lexer::Token;
use super::parse::{Output, Region, Script};
use crate::base::{Diagnostic, Diagnostics};
use crate::target::chip::{MemoryKind, MemoryRegion, NamedRegion, SectionRule};

/// The parts of a `Chip` that a script gives.
pub struct MemoryMap {
    pub vectors: MemoryRegion,
    pub flash: MemoryRegion,
    pub ram: MemoryRegion,
    pub regions: Vec<NamedRegion>,
    pub rules: Vec<SectionRule>,
}

/// What scripts call the sections, and the regions, for one purpose.
struct Purpose {
    sections: &'static [&'static str],
    regions: &'static [&'static str],
}

const VECTORS: Purpose = Purpose {
    sections: &[".isr_vector", ".vectors", ".vector_table", ".interrupts", ".intvec", ".intvecs"],
    regions: &["VECTORS", "m_interrupts"],
};
const CODE: Purpose =
    Purpose { sections: &[".text"], regions: &["FLASH", "ROM", "m_text", "REGION_TEXT", "PROGRAM_FLASH"] };
const VARIABLES: Purpose = Purpose { sections: &[".bss", ".data"], regions: &["RAM", "SRAM", "m_data", "REGION_DATA"] };

/// Where the architecture puts a chip's own RAM.
const SRAM: MemoryRegion = MemoryRegion { start: 0x2000_0000, size: 0x2000_0000 };

/// `flash` and `ram` take the place of the script's.
pub fn map(
    script: &Script,
    flash: Option<MemoryRegion>,
    ram: Option<MemoryRegion>,
    diagnostics: &mut Diagnostics,
) -> Fallible<MemoryMap> {
    if script.regions.is_empty() {
        return Err(Diagnostic::error(script.start, "the script has no `MEMORY` block with a region in it").into());
    }
    let mut values = Values::new(script)?;
    let mut regions =
        (0..script.regions.len()).map(|index| values.named_region(index)).collect::<Fallible<Vec<_>>>()?;
    let found = |purpose: &Purpose| {
        let takes = |output: &&Output, name: &str| {
            output.name == name || output.patterns.iter().any(|it| it.trim_end_matches(['*', '.']) == name)
        };
        let output = purpose.sections.iter().find_map(|name| script.outputs.iter().find(|it| takes(it, name)));
        let by_name = || purpose.regions.iter().find_map(|name| regions.iter().position(|it| it.is_named(name)));
        output.and_then(|output| values.indices.get(&*output.region).copied()).or_else(by_name)
    };
    let [vectors, code, variables] = [&VECTORS, &CODE, &VARIABLES].map(found);

    let of_kind = |kind, flash| {
        let is_of_kind = |&at: &usize| {
            regions[at].extent.size > 0 && kind_of(&script.regions[at], &regions[at], flash) == Some(kind)
        };
        Vec::from_iter((0..regions.len()).filter(is_of_kind))
    };
    let usable = |index: usize| check_usable(&script.regions[index], regions[index].extent);
    let (vectors, flash) = match (flash, code, &of_kind(MemoryKind::Flash, None)[..]) {
        (Some(given), ..) => (given, given),
        (None, Some(index), _) | (None, None, &[index]) => (usable(vectors.unwrap_or(index))?, usable(index)?),
        _ => return Err(unknown_purpose(script, "FLASH", "code", "--flash")),
    };
    let ram = match (ram, variables, &of_kind(MemoryKind::Ram, Some(flash))[..]) {
        (Some(given), ..) => given,
        (None, Some(index), _) | (None, None, &[index]) => usable(index)?,
        (None, None, &[first, ..]) => {
            let name = &script.regions[first].name;
            let message = format!("the script has no region called RAM, so variables go to `{}`", name.name());
            let help = format!("to choose, add a line such as `REGION_ALIAS(\"RAM\", {});`", name.name());
            diagnostics.push(Diagnostic::warning(name.span, message).help(help));
            usable(first)?
        }
        _ => return Err(unknown_purpose(script, "RAM", "variables", "--ram")),
    };
    for (region, source) in regions.iter_mut().zip(&script.regions) {
        region.kind = kind_of(source, region, Some(flash));
    }
    Ok(MemoryMap { vectors, flash, ram, regions, rules: rules(script, &values.indices) })
}

fn rules(script: &Script, indices: &FxHashMap<&str, usize>) -> Vec<SectionRule> {
    let mut rules = Vec::new();
    for Output { name, patterns, region, is_noload, has_address } in &script.outputs {
        let Some(&region) = indices.get(&**region) else { continue };
        // C's start-up code clears `.bss`, though nothing loads it.
        let is_noinit = *is_noload && !name.contains("bss") && !patterns.iter().any(|it| it.starts_with(".bss"));
        let patterns = patterns.iter().filter_map(|pattern| glob::Pattern::new(pattern).ok());
        rules.extend(patterns.map(|pattern| SectionRule { pattern, region, is_noinit, has_address: *has_address }));
    }
    rules
}

/// Attributes count last, since scripts call flash `rwx` and tightly coupled RAM `rx`.
fn kind_of(source: &Region, region: &NamedRegion, flash: Option<MemoryRegion>) -> Option<MemoryKind> {
    let name = source.name.name().to_ascii_uppercase().replace("PARAM", "").replace("PROGRAM", "");
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_beside_flash = flash.is_some_and(|flash| flash.start >> 24 == region.extent.start >> 24);
    match () {
        () if SRAM.contains(region.extent.start) && !is_beside_flash => Some(MemoryKind::Ram),
        () if has(&["FLASH", "ROM"]) => Some(MemoryKind::Flash),
        () if has(&["RAM", "TCM", "CCM"]) => Some(MemoryKind::Ram),
        () if is_beside_flash && !SRAM.contains(region.extent.start) => Some(MemoryKind::Flash),
        () if source.attributes.is_empty() => None,
        () => Some(if source.attributes.contains('w') { MemoryKind::Ram } else { MemoryKind::Flash }),
    }
}

fn check_usable(source: &Region, extent: MemoryRegion) -> Fallible<MemoryRegion> {
    let empty = || Diagnostic::error(source.name.span, format!("`{}` has no bytes", source.name.name())).into();
    if extent.size == 0 { Err(empty()) } else { Ok(extent) }
}

fn unknown_purpose(script: &Script, usual: &str, what: &str, option: &str) -> Box<Diagnostic> {
    let error =
        Diagnostic::error(script.regions[0].name.span, format!("the script does not say which region is for {what}"));
    error.help(format!("add a line `REGION_ALIAS(\"{usual}\", region);`, or give `{option} ADDR:SIZE`")).into()
}

/// Works out each symbol and region when it is first needed.
struct Values<'a> {
    script: &'a Script,
    /// Of the regions, by their names and aliases.
    indices: FxHashMap<&'a str, usize>,
    /// Of each symbol's assignments.
    assignments: FxHashMap<&'a str, Vec<usize>>,
    /// By the order of the name that they define, and whether that is a region's origin.
    known: FxHashMap<(u32, bool), u64>,
    /// The order of the statement that is being worked out.
    position: u32,
}

impl<'a> Values<'a> {
    fn new(script: &'a Script) -> Fallible<Self> {
        let (indices, assignments, known) = Default::default();
        let mut values = Self { script, indices, assignments, known, position: 0 };
        for (index, Region { name, .. }) in script.regions.iter().enumerate() {
            values.add_name(name, index)?;
        }
        for (alias, region) in &script.aliases {
            values.add_name(alias, values.index_of(region)?)?;
        }
        for (index, assignment) in script.assignments.iter().enumerate() {
            values.assignments.entry(assignment.symbol.name()).or_default().push(index);
        }
        Ok(values)
    }

    fn add_name(&mut self, name: &'a Token, index: usize) -> Fallible<()> {
        match self.indices.insert(name.name(), index) {
            Some(_) => {
                Err(Diagnostic::error(name.span, format!("the region `{}` is defined twice", name.name())).into())
            }
            None => Ok(()),
        }
    }

    fn index_of(&self, region: &Token) -> Fallible<usize> {
        let unknown = || Diagnostic::error(region.span, format!("the script has no region `{}`", region.name())).into();
        self.indices.get(region.name()).copied().ok_or_else(unknown)
    }

    fn named_region(&mut self, index: usize) -> Fallible<NamedRegion> {
        let name = &self.script.regions[index].name;
        let (origin, length) = (self.region(name, true, 0)?, self.region(name, false, 0)?);
        if origin > u32::MAX.into() || length > (1 << 32) - origin {
            let error =
                Diagnostic::error(name.span, format!("`{}` runs past the end of the address space", name.name()));
            return Err(error.label(format!("it has {length:#x} bytes at {origin:#x}")).into());
        }
        let extent = MemoryRegion { start: origin as u32, size: length.min(u64::from(u32::MAX) - origin) as u32 };
        let aliases = self.script.aliases.iter().map(|alias| &alias.0).filter(|it| self.indices[it.name()] == index);
        Ok(NamedRegion {
            names: [name].into_iter().chain(aliases).map(|it| it.name().to_owned()).collect(),
            extent,
            kind: None,
        })
    }

    fn once(&mut self, key: (u32, bool), value: &Expression, depth: usize) -> Fallible<u64> {
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        let outer = std::mem::replace(&mut self.position, key.0);
        let value = value.value(self, depth)?;
        self.position = outer;
        self.known.insert(key, value);
        Ok(value)
    }
}

impl Names for Values<'_> {
    fn is_defined(&self, symbol: &Token) -> bool {
        let mut own = self.assignments.get(symbol.name()).into_iter().flatten();
        own.any(|&index| self.script.assignments[index].symbol.order < self.position)
    }

    fn symbol(&mut self, symbol: &Token, depth: usize) -> Fallible<u64> {
        let script = self.script;
        let own = self.assignments.get(symbol.name()).into_iter().flatten().map(|&index| &script.assignments[index]);
        // The last one before this statement, or else the last of all.
        let chosen = own.max_by_key(|it| (!it.is_default, it.symbol.order < self.position));
        let Some(assignment) = chosen else {
            let error = Diagnostic::error(symbol.span, format!("the script gives `{}` no value", symbol.name()));
            return Err(error.help(format!("add a line such as `{} = 0x1000;`", symbol.name())).into());
        };
        if depth > MOST_DEPTH {
            return Err(too_deep(symbol.span));
        }
        self.once((assignment.symbol.order, false), assignment.value.as_ref().map_err(Clone::clone)?, depth)
    }

    fn region(&mut self, region: &Token, wants_origin: bool, depth: usize) -> Fallible<u64> {
        if depth > MOST_DEPTH {
            return Err(too_deep(region.span));
        }
        let Region { name, origin, length, .. } = &self.script.regions[self.index_of(region)?];
        self.once((name.order, wants_origin), if wants_origin { origin } else { length }, depth)
    }
}
