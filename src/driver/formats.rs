//! The kinds of file that an image is written as, by the ending of the file's name.

use std::path::Path;

use super::Failure;
use crate::base::{Diagnostic, Span};
use crate::object::flash::FlashContents;
use crate::options::Product;
use crate::target::chip::Chip;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    Elf,
    Raw,
    IntelHex,
    Uf2,
}

/// The endings of other formats for firmware. A flasher would misread an ELF file that had one.
const FOREIGN: &str = "srec s19 s28 s37 mot mhx dfu dfuse gbl ebl cyacd cyacd2 sb sb2 sb3 vhx tek coe mif";

/// How far past the end of flash a raw file may go. The gaps are written out.
const MOST_RAW_EXCESS: u32 = 16 << 20;

impl FileFormat {
    pub fn of(path: &Path, product: Product) -> Result<Self, Failure> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let format = match &*ending {
            "bin" => Self::Raw,
            "hex" | "ihex" | "ihx" => Self::IntelHex,
            "uf2" => Self::Uf2,
            _ if FOREIGN.split(' ').any(|foreign| foreign == ending) => {
                return Err(Failure::Usage(format!(
                    "cmmc does not write `.{ending}` files; it writes `.elf`, `.bin`, `.hex` and `.uf2`"
                )));
            }
            _ => Self::Elf,
        };
        if format != Self::Elf && product != Product::Image {
            return Err(Failure::Usage(format!(
                "a `.{ending}` file holds an image, so it does not go with `-c` or `-S`"
            )));
        }
        Ok(format)
    }

    /// What would go wrong if an image were flashed from such a file.
    pub fn objection(self, contents: &FlashContents, chip: &Chip, uf2_family: Option<u32>) -> Option<Diagnostic> {
        match self {
            Self::Raw => {
                let reach = chip.vectors.start..=chip.flash.end().saturating_add(MOST_RAW_EXCESS);
                let (stray, _) =
                    contents.extents().find(|(start, end)| !reach.contains(start) || !reach.contains(end))?;
                let message =
                    format!("a `.bin` file begins at {:#x}, and cannot hold the bytes at {stray:#x}", reach.start());
                Some(
                    Diagnostic::error(Span::default(), message)
                        .help("write a `.hex` or an `.elf` file, which has addresses"),
                )
            }
            Self::Uf2 if uf2_family.is_none() => {
                let warning =
                    Diagnostic::warning(Span::default(), "most boot loaders ignore a UF2 file that names no family");
                Some(warning.help("give the chip's with `--uf2-family ID`"))
            }
            _ => None,
        }
    }
}
