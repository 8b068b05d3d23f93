//! Names a chip's peripherals, registers, fields and interrupts, and writes them as Cmm.
//!
//! A name that would stand for two things stands for neither, so that a program cannot get the wrong one: two such
//! registers get suffixes, and two such constants are left out.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use svd_parser::svd::Device;

use super::expand::{Contents, Field, Part, with_index};
use crate::target::abi::REGISTER_WORDS;
use crate::target::names;

/// What a file says of its core.
#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pub name: Option<&'a str>,
    pub interrupts: Option<u32>,
}

/// Where two constants want one name, the one of the higher rank has it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    /// Its name leaves out or adds a part: an array's index, a cluster, or an interrupt's suffix.
    Derived,
    Plain,
}

struct Claim {
    rank: Rank,
    /// `None` if it has been given two.
    value: Option<u64>,
    order: usize,
}

/// A field of a structure.
struct Member<'a> {
    part: Cow<'a, Part>,
    layout: Layout,
}

#[derive(Clone, PartialEq)]
struct Layout {
    ty: String,
    /// As in `[4]`.
    lengths: String,
    size: u64,
    align: u64,
}

struct Writer<'a> {
    is_reserved: &'a mut dyn FnMut(&str) -> bool,
    text: String,
    /// The name of each structure, by its fields. Peripherals that look alike share one.
    structures: FxHashMap<String, String>,
    /// The names of structures and peripherals.
    taken: FxHashSet<String>,
    constants: FxHashMap<String, Claim>,
}

pub fn write(device: &Device, peripherals: &[Part], cpu: Cpu, is_reserved: &mut dyn FnMut(&str) -> bool) -> String {
    let (structures, taken, constants) = Default::default();
    let mut writer = Writer { is_reserved, text: String::new(), structures, taken, constants };
    let members = Vec::from_iter(peripherals.iter().map(|part| writer.member(Cow::Borrowed(part), "")));
    for (name, Member { part, layout }) in writer.name_all(members) {
        let name = if is_machine_register(&name) { name + "_" } else { name };
        if writer.taken.insert(name.clone()) {
            writer.text += &format!("const {} *{name} = {:#x};\n", layout.ty, part.offset);
        }
        if writer.taken.insert(format!("{name}_Type")) {
            writer.text += &format!("#define {name}_Type {}\n", layout.ty);
        }
    }
    peripherals.iter().for_each(|part| writer.claim_fields(part, "", 0, Rank::Plain));
    writer.claim_interrupts(device, cpu);
    writer.finish()
}

impl Writer<'_> {
    /// `holder` begins the name of any structure that it needs.
    fn member<'p>(&mut self, part: Cow<'p, Part>, holder: &str) -> Member<'p> {
        let layout = match &part.contents {
            &Contents::Register { bits, signed_bits, .. } => {
                let (bits, words) =
                    if bits > 64 { (32, bits.div_ceil(32)) } else { (bits.max(8).next_power_of_two(), 1) };
                let ty = format!("{}{bits}", if signed_bits == Some(bits) { "int" } else { "bits" });
                let lengths = if words > 1 { format!("[{words}]") } else { String::new() };
                Layout { ty, lengths, size: u64::from(bits / 8) * u64::from(words), align: u64::from(bits / 8) }
            }
            Contents::Members(members) => {
                let stride = part.array.map_or(0, |(_, stride)| stride.into());
                self.structure(&format!("{holder}{}_", identifier(&part.name)), members, stride)
            }
        };
        Member { part, layout }
    }

    /// One of at least `least_size` bytes.
    fn structure(&mut self, prefix: &str, parts: &[Part], least_size: u64) -> Layout {
        let mut members = Vec::new();
        for part in parts {
            let Member { layout, .. } = self.member(Cow::Borrowed(part), prefix);
            match part.array {
                Some((length, stride)) if layout.size == u64::from(stride) => {
                    let (lengths, size) = (format!("[{length}]{}", layout.lengths), layout.size * u64::from(length));
                    members.push(Member { part: Cow::Borrowed(part), layout: Layout { lengths, size, ..layout } });
                }
                // Its elements have gaps between them, or interleave.
                Some((length, stride)) => members.extend((0..length).map(|at| Member {
                    part: Cow::Owned(part.member(&at.to_string(), at, stride)),
                    layout: layout.clone(),
                })),
                None => members.push(Member { part: Cow::Borrowed(part), layout }),
            }
        }
        members.retain(|member| member.layout.size > 0);
        members.sort_by_key(|member| member.part.offset);
        let (mut body, mut size, mut align) = (String::new(), 0, 1);
        for (name, Member { part, layout }) in self.name_all(members) {
            body += &format!("  {} {name}{} at {:#x};\n", layout.ty, layout.lengths, part.offset);
            (size, align) = (size.max(part.offset.saturating_add(layout.size)), align.max(layout.align));
        }
        if size == 0 {
            return Layout { ty: "volatile bits32".to_owned(), lengths: String::new(), size, align };
        } else if size < least_size {
            body += &format!("  bits8 $last at {:#x};\n", least_size - 1);
            size = least_size;
        }
        let ty = match self.structures.entry(body) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let mut name = format!("{prefix}Type");
                while !self.taken.insert(name.clone()) {
                    name.push('_');
                }
                self.text += &format!("volatile struct {name} {{\n{}}};\n", new.key());
                new.insert(name).clone()
            }
        };
        Layout { ty, lengths: String::new(), size: size.next_multiple_of(align), align }
    }

    /// Gives each a name of its own. One that only repeats another is dropped.
    fn name_all<'p>(&mut self, members: Vec<Member<'p>>) -> Vec<(String, Member<'p>)> {
        let mut seen = FxHashSet::default();
        let mut named = Vec::from_iter(members.into_iter().map(|member| (identifier(&member.part.name), member)));
        named.retain(|(name, it)| seen.insert((name.clone(), it.part.offset, it.layout.ty.clone(), it.layout.size)));
        // How many have each name, and how many of those have been given a suffix.
        let mut uses = FxHashMap::<String, (usize, usize)>::default();
        named.iter().for_each(|(name, _)| uses.entry(name.clone()).or_default().0 += 1);
        for (name, member) in &mut named {
            let (count, numbered) = uses.get_mut(name).expect("every name has been counted");
            if *count > 1 {
                *numbered += 1;
                *name += &format!("_{}", member.part.group.as_deref().map_or(numbered.to_string(), letters));
            } else if !(self.is_reserved)(name) {
                continue;
            }
            while (self.is_reserved)(name) || uses.contains_key(name) {
                name.push('_');
            }
            uses.insert(name.clone(), (1, 0));
        }
        named
    }

    fn claim_fields(&mut self, part: &Part, holder: &str, depth: usize, rank: Rank) {
        let own = if depth == 0 { identifier(&part.name) } else { letters(&with_index(&part.name, "")) };
        let prefix = format!("{holder}{own}_");
        let rank = if part.array.is_some() || depth > 1 { Rank::Derived } else { rank };
        match &part.contents {
            Contents::Members(members) => members.iter().for_each(|it| self.claim_fields(it, &prefix, depth + 1, rank)),
            Contents::Register { bits, fields, .. } => {
                let room = u64::from((*bits).clamp(8, 64).next_power_of_two());
                for &Field { ref name, position, width } in fields {
                    if width > 0 && position + u64::from(width) <= room {
                        let name = format!("{prefix}{}", letters(name));
                        let with_position = format!("{name}_Pos");
                        self.claim(name, u64::MAX >> (64 - width) << position, rank);
                        self.claim(with_position, position, rank);
                    }
                }
            }
        }
    }

    fn claim_interrupts(&mut self, device: &Device, cpu: Cpu) {
        let interrupts = || device.peripherals.iter().flat_map(|peripheral| &peripheral.interrupt);
        for interrupt in interrupts() {
            let (name, number) = (identifier(&interrupt.name), interrupt.value.into());
            self.claim(names::interrupt_constant(&name), number, Rank::Plain);
            // Some files have `TIM5_IRQ` where the vendor's start-up code has `TIM5`.
            if let Some(stem) = name.strip_suffix("_IRQ").or(names::interrupt_numbered_by(&name)) {
                self.claim(names::interrupt_constant(stem), number, Rank::Derived);
            }
        }
        let counts = interrupts().map(|it| it.value.saturating_add(1)).chain(cpu.interrupts);
        if let Some(count) = counts.filter(|&count| count as usize <= names::MOST_INTERRUPTS).max() {
            self.claim(names::INTERRUPT_COUNT.to_owned(), count.into(), Rank::Plain);
        }
        // `CM0+` and `CM35P` count as 0 and 35.
        let core = cpu.name.and_then(|name| name.strip_prefix("CM"));
        if let Some(number) = core.and_then(|core| core.trim_end_matches(|it: char| !it.is_ascii_digit()).parse().ok())
        {
            self.claim(names::CORE_NUMBER.to_owned(), number, Rank::Plain);
        }
    }

    fn claim(&mut self, name: String, value: u64, rank: Rank) {
        let order = self.constants.len();
        let claim = self.constants.entry(name).or_insert(Claim { rank, value: Some(value), order });
        if rank > claim.rank {
            (claim.rank, claim.value) = (rank, Some(value));
        } else if rank == claim.rank && claim.value != Some(value) {
            claim.value = None;
        }
    }

    fn finish(mut self) -> String {
        let mut constants = Vec::from_iter(self.constants.iter().filter(|(name, _)| !self.taken.contains(*name)));
        constants.sort_unstable_by_key(|(_, claim)| claim.order);
        for (name, value) in constants.into_iter().filter_map(|(name, claim)| Some((name, claim.value?))) {
            let is_count =
                name.ends_with("_Pos") || names::interrupt_numbered_by(name).is_some() || name.starts_with("CMM_");
            self.text +=
                &if is_count { format!("const {name} = {value};\n") } else { format!("const {name} = {value:#x};\n") };
        }
        self.text
    }
}

/// With `_` for each character that a name cannot have.
fn letters(name: &str) -> String {
    name.trim().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

fn identifier(name: &str) -> String {
    let name = letters(&with_index(name, ""));
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// Whether Cmm has a register of this name, such as `R1`. A field may have such a name, but nothing else.
fn is_machine_register(name: &str) -> bool {
    (1..=REGISTER_WORDS).any(|number| name == format!("R{number}"))
        || matches!(name, "Hp" | "HpLim" | "SpLim" | "SpTop")
}
