//! A chip's memory, and the rules that send a named section to a part of it.

/// A range of addresses, which ends below 4 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryRegion {
    pub start: u32,
    pub size: u32,
}

impl MemoryRegion {
    pub fn end(self) -> u32 {
        self.start + self.size
    }

    pub fn contains(self, address: u32) -> bool {
        (self.start..self.end()).contains(&address)
    }

    pub fn overlaps(self, other: MemoryRegion) -> bool {
        self.start < other.end() && other.start < self.end()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// It keeps what a flasher writes.
    Flash,
    /// Start-up gives it its first contents.
    Ram,
}

/// A line of a linker script's `MEMORY` block.
#[derive(Clone, Debug)]
pub struct NamedRegion {
    /// Its own, and then any aliases.
    pub names: Vec<String>,
    pub extent: MemoryRegion,
    /// `None` if the script does not tell.
    pub kind: Option<MemoryKind>,
    /// It stands for `Chip::flash` or `Chip::ram`.
    pub is_main: bool,
}

impl NamedRegion {
    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}

/// What a linker script's `SECTIONS` block says of the sections whose names match a pattern.
#[derive(Clone, Debug)]
pub struct SectionRule {
    pub pattern: glob::Pattern,
    /// An index into `Chip::regions`.
    pub region: usize,
    pub is_noinit: bool,
    /// The script also says where in the region they go.
    pub has_address: bool,
}

/// How many interrupts a chip has.
#[derive(Clone, Copy, Debug)]
pub enum Interrupts {
    Unknown,
    OfBoard(u32),
    /// By `--interrupts`.
    Stated(u32),
}

#[derive(Clone, Debug)]
pub struct Chip {
    /// Begins with the vector table. It is `flash`, unless a script gives the table a region of its own.
    pub vectors: MemoryRegion,
    pub flash: MemoryRegion,
    pub ram: MemoryRegion,
    /// Larger memory, for the heap and for whatever overflows `ram`.
    pub external_ram: Option<MemoryRegion>,
    pub clock_hz: u32,
    pub interrupts: Interrupts,
    pub regions: Vec<NamedRegion>,
    /// The first that matches counts.
    pub rules: Vec<SectionRule>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// Anywhere in `Chip::flash` or `Chip::ram`.
    Main,
    /// An index into `Chip::regions`.
    Region(usize),
    /// This address, in this memory.
    Fixed(u32, MemoryRegion),
}

/// Why a section goes where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Its name is of a family that every image has.
    Usual,
    /// It has an address, or a region by its name or by the script.
    Asked,
    /// The script gives it a region, and a position there that is not followed.
    Unpositioned,
    NoRule,
}

#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub home: Home,
    pub kind: MemoryKind,
    /// If it has no first values, neither start-up nor a flasher touches it.
    pub is_noinit: bool,
    pub reason: Reason,
}

impl Placement {
    /// Whether an image has it though nothing refers to it, since a boot ROM or a flasher may be its only reader.
    pub fn is_kept(self) -> bool {
        let is_asked_for = matches!(self.reason, Reason::Asked | Reason::Unpositioned);
        matches!(self.home, Home::Fixed(..)) || self.kind == MemoryKind::Flash && is_asked_for
    }
}

/// Why a section can go nowhere.
#[derive(Clone, Copy, Debug)]
pub enum Misfit {
    NoMemory,
    /// It is not known whether this one of `Chip::regions` is flash or RAM.
    UnknownKind(usize),
}

/// The first parts of the names that have a meaning with any memory map.
const USUAL_FAMILIES: [(&str, MemoryKind); 5] = [
    ("text", MemoryKind::Flash),
    ("rodata", MemoryKind::Flash),
    ("data", MemoryKind::Ram),
    ("bss", MemoryKind::Ram),
    ("noinit", MemoryKind::Ram),
];

/// What vendors call the section for code that runs from RAM.
const RAM_FAMILIES: [&str; 6] = ["ram", "ramfunc", "ram_func", "ramcode", "ram_code", "time_critical"];

impl Chip {
    /// Where a section goes that the source names, such as `.ccmram.buffers`.
    pub fn place(&self, name: &str, address: Option<u32>, is_code: bool) -> Result<Placement, Misfit> {
        let family = name.split('.').nth(1).unwrap_or(name);
        let usual = USUAL_FAMILIES.iter().find(|usual| usual.0 == family).map(|usual| usual.1);
        let says_noinit = name.split('.').any(|part| part == "noinit");
        if let Some(address) = address {
            let (extent, kind) = self.memory_at(address)?;
            let home = Home::Fixed(address, extent);
            return Ok(Placement { home, kind, is_noinit: says_noinit, reason: Reason::Asked });
        }
        // A region called DATA is as likely to be flash as RAM.
        let by_name = self.regions.iter().position(|it| it.is_named(family) && (usual.is_none() || family == "noinit"));
        let rule = self.rule_for(name).map(|index| &self.rules[index]);
        let Some(region) = by_name.or(rule.map(|rule| rule.region)) else {
            let is_for_ram = says_noinit || RAM_FAMILIES.contains(&&*family.to_ascii_lowercase());
            let known = usual.or(is_for_ram.then_some(MemoryKind::Ram));
            let kind = known.unwrap_or(if is_code { MemoryKind::Flash } else { MemoryKind::Ram });
            let reason = if known.is_some() { Reason::Usual } else { Reason::NoRule };
            return Ok(Placement { home: Home::Main, kind, is_noinit: says_noinit, reason });
        };
        let rule = rule.filter(|rule| rule.region == region);
        let home = if self.regions[region].is_main { Home::Main } else { Home::Region(region) };
        let kind = self.regions[region].kind.ok_or(Misfit::UnknownKind(region))?;
        let is_among_code = (home, kind) == (Home::Main, MemoryKind::Flash) && by_name.is_none() && !is_code;
        let reason = match rule {
            _ if usual.is_some() && home == Home::Main => Reason::Usual,
            Some(rule) if rule.has_address || is_among_code => Reason::Unpositioned,
            _ => Reason::Asked,
        };
        Ok(Placement { home, kind, is_noinit: says_noinit || rule.is_some_and(|rule| rule.is_noinit), reason })
    }

    /// An index into `rules`.
    pub fn rule_for(&self, section: &str) -> Option<usize> {
        self.rules.iter().position(|rule| rule.pattern.matches(section))
    }

    fn memory_at(&self, address: u32) -> Result<(MemoryRegion, MemoryKind), Misfit> {
        let rams = [self.ram].into_iter().chain(self.external_ram).map(|ram| (ram, MemoryKind::Ram));
        let mut main = [self.flash, self.vectors].map(|flash| (flash, MemoryKind::Flash)).into_iter().chain(rams);
        if let Some(found) = main.find(|(extent, _)| extent.contains(address)) {
            return Ok(found);
        }
        let index = self.regions.iter().position(|region| region.extent.contains(address)).ok_or(Misfit::NoMemory)?;
        Ok((self.regions[index].extent, self.regions[index].kind.ok_or(Misfit::UnknownKind(index))?))
    }
}
