//! `--map`: where everything in an image is.

use crate::object::link::Image;
use crate::object::program::Program;
use crate::target::chip::{Chip, MemoryKind, MemoryRegion};
use crate::target::names;

pub fn map(program: &Program, image: &Image, chip: &Chip) -> String {
    let [stack, heap] = [[names::STACK_BOTTOM, names::STACK_TOP], [names::HEAP_START, names::HEAP_END]].map(|ends| {
        let [start, end] = ends.map(|name| image.bound(name));
        MemoryRegion { start, size: end - start }
    });
    // What takes room: each section where it runs and where it is loaded, and the machine stack.
    let loaded =
        image.sections().iter().filter(|it| it.load_address != it.address).map(|it| (it.load_address, it.size));
    let parts =
        image.sections().iter().map(|it| (it.address, it.size)).chain(loaded).chain([(stack.start, stack.size)]);
    let used = |memory: MemoryRegion| {
        let within = |(start, size): (u32, u32)| memory.end().min(start + size).saturating_sub(memory.start.max(start));
        parts.clone().map(within).sum::<u32>()
    };

    let mut text = format!("{:10} {:>10} {:>10}  kind   memory\n", "address", "bytes", "used");
    let main = [("flash", chip.flash, Some(MemoryKind::Flash)), ("RAM", chip.ram, Some(MemoryKind::Ram))];
    let main = main.into_iter().chain(chip.external_ram.map(|it| ("external RAM", it, Some(MemoryKind::Ram))));
    let named = chip.regions.iter().filter(|it| !it.is_main);
    for (name, memory, kind) in main.chain(named.map(|it| (&*it.names[0], it.extent, it.kind))) {
        let kind = kind.map_or("?", |kind| if kind == MemoryKind::Flash { "flash" } else { "RAM" });
        text += &format!("{:#010x} {:10} {:10}  {kind:5}  {name}\n", memory.start, memory.size, used(memory));
    }

    text += &format!("\n{:10} {:>10} {:10}  section\n", "address", "bytes", "loaded at");
    let sections = image
        .sections()
        .iter()
        .map(|it| (it.address, it.size, (!it.bytes.is_empty()).then_some(it.load_address), &*it.name));
    let others = [(stack, "(machine stack)"), (heap, "(heap)")].map(|(it, name)| (it.start, it.size, None, name));
    let mut sections = Vec::from_iter(sections.chain(others));
    sections.sort();
    for (address, size, load, name) in sections {
        let load = load.map_or(String::new(), |load| format!("{load:#010x}"));
        text += &format!("{address:#010x} {size:10} {load:10}  {name}\n");
    }

    text += &format!("\n{:10} {:>10}  symbol\n", "address", "bytes");
    let symbols = image.symbols(program);
    let named = symbols.iter().filter(|it| it.section.is_some() && !matches!(&*it.entry.name, "$t" | "$d"));
    let mut lines = Vec::from_iter(named.map(|it| (it.base + it.entry.offset(), it.entry.size, &it.entry.name)));
    lines.sort();
    text.extend(lines.into_iter().map(|(address, size, name)| format!("{address:#010x} {size:10}  {name}\n")));
    text
}
