//! The numbers of a script's symbols and regions.

use rustc_hash::FxHashMap;

use super::Fallible;
use super::expression::{Expression, MOST_DEPTH, Names, too_deep};
use super::lexer::Token;
use super::parse::{Region, Script};
use crate::base::Diagnostic;
use crate::target::chip::{MemoryRegion, NamedRegion};

/// Works each out when it is first needed.
pub struct Values<'a> {
    script: &'a Script,
    /// Of the regions, by their names and aliases.
    pub indices: FxHashMap<&'a str, usize>,
    /// Of each symbol's assignments.
    assignments: FxHashMap<&'a str, Vec<usize>>,
    /// By the order of the name that they define, and whether that is a region's origin.
    known: FxHashMap<(u32, bool), u64>,
    /// The order of the statement that is being worked out.
    position: u32,
}

impl<'a> Values<'a> {
    pub fn new(script: &'a Script) -> Fallible<Self> {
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

    pub fn named_region(&mut self, index: usize) -> Fallible<NamedRegion> {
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
            is_main: false,
        })
    }

    pub fn once(&mut self, key: (u32, bool), value: &Expression, depth: usize) -> Fallible<u64> {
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
