//! Static libraries, in the format of GNU `ar`.
//!
//! An archive is a list of members, each with a header of 60 characters and padded to an even length. The member `/`
//! is the index of symbols, and `//` holds the names that are too long for a header. Dates and owners are all 0.

use object::read::elf::ElfFile32;
use object::{Endianness, Object, ObjectSymbol};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_BYTES: usize = 60;
const NAME_BYTES: usize = 16;

/// Takes each member's name and object.
pub fn archive(members: &[(&str, Vec<u8>)]) -> Result<Vec<u8>, String> {
    let (mut long_names, mut contents) = (String::new(), Vec::new());
    // Each global symbol, with the offset of its member among the contents.
    let mut symbols: Vec<(&[u8], usize)> = Vec::new();
    for (name, object) in members {
        let mut name = format!("{name}/");
        if name.len() > NAME_BYTES {
            let long = std::mem::replace(&mut name, format!("/{}", long_names.len()));
            long_names += &format!("{long}\n");
        }
        let names = global_symbols(object).map_err(|error| error.to_string())?;
        symbols.extend(names.into_iter().map(|name| (name, contents.len())));
        contents.extend(padded([&header(&name, 0o644, object.len())[..], object].concat(), b'\n'));
    }
    let mut long_names = padded(long_names.into_bytes(), b'\n');
    if !long_names.is_empty() {
        long_names.splice(..0, format!("{:<48}{:<10}`\n", "//", long_names.len()).into_bytes());
    }
    let index = index(&symbols, long_names.len());
    Ok([MAGIC, &header("/", 0, index.len()), &index, &long_names, &contents].concat())
}

fn global_symbols(object: &[u8]) -> object::Result<Vec<&[u8]>> {
    let file = ElfFile32::<Endianness>::parse(object)?;
    let defined = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    defined.map(|symbol| symbol.name_bytes()).collect()
}

/// The number of symbols, the offset of the member that defines each, and their names. The members begin `gap` bytes
/// past the index.
fn index(symbols: &[(&[u8], usize)], gap: usize) -> Vec<u8> {
    let names = padded(symbols.iter().flat_map(|&(name, _)| [name, &[0]].concat()).collect(), 0);
    let first = MAGIC.len() + HEADER_BYTES + 4 * (1 + symbols.len()) + names.len() + gap;
    let words = [symbols.len()].into_iter().chain(symbols.iter().map(|&(_, offset)| first + offset));
    words.flat_map(|word| (word as u32).to_be_bytes()).chain(names).collect()
}

fn header(name: &str, mode: u32, size: usize) -> Vec<u8> {
    let padding = " ".repeat(NAME_BYTES - name.len());
    format!("{name}{padding}{:<12}{:<6}{:<6}{mode:<8o}{size:<10}`\n", 0, 0, 0).into_bytes()
}

fn padded(mut bytes: Vec<u8>, padding: u8) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(2), padding);
    bytes
}
