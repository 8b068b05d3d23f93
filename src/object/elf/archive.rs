//! Static libraries of one object, in the format of GNU `ar`.
//!
//! An archive is a list of members, each with a header of 60 characters and padded to an even length. The member `/`
//! is the index of symbols, and `//` holds the names that are too long for a header. Dates and owners are all 0.

use object::read::elf::ElfFile32;
use object::{Endianness, Object, ObjectSymbol};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_BYTES: usize = 60;
const NAME_BYTES: usize = 16;

pub fn archive(member_name: &str, object: &[u8]) -> Result<Vec<u8>, String> {
    let (mut name, mut long_names) = (format!("{member_name}/"), Vec::new());
    if name.len() > NAME_BYTES {
        let names = padded(format!("{name}\n").into_bytes(), b'\n');
        long_names = [format!("{:<48}{:<10}`\n", "//", names.len()).into_bytes(), names].concat();
        name = "/0".to_owned();
    }
    let index = index(object, long_names.len()).map_err(|error| error.to_string())?;
    let parts = [MAGIC, &header("/", 0, index.len()), &index, &long_names, &header(&name, 0o644, object.len()), object];
    Ok(padded(parts.concat(), b'\n'))
}

/// The number of global symbols, the offset of the member that defines each (`gap` bytes past the index), and names.
fn index(object: &[u8], gap: usize) -> object::Result<Vec<u8>> {
    let file = ElfFile32::<Endianness>::parse(object)?;
    let (mut count, mut names) = (0, Vec::new());
    for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined()) {
        count += 1;
        names.extend(symbol.name_bytes()?);
        names.push(0);
    }
    let names = padded(names, 0);
    let member = MAGIC.len() + HEADER_BYTES + 4 * (1 + count) + names.len() + gap;
    Ok([&(count as u32).to_be_bytes()[..], &(member as u32).to_be_bytes().repeat(count), &names].concat())
}

fn header(name: &str, mode: u32, size: usize) -> Vec<u8> {
    let padding = " ".repeat(NAME_BYTES - name.len());
    format!("{name}{padding}{:<12}{:<6}{:<6}{mode:<8o}{size:<10}`\n", 0, 0, 0).into_bytes()
}

fn padded(mut bytes: Vec<u8>, padding: u8) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(2), padding);
    bytes
}
