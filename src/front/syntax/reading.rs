//! From a file to its entry in the source map, whatever language it is in.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::{Fallible, fail, lexer, limits};
use crate::base::{Diagnostic, Origin, SourceMap, Span};

/// The offset of a file's first byte in the source map, and its text there. `at` is where it is named.
pub fn read_text(path: &Path, at: Span, sources: &mut SourceMap) -> Fallible<(u32, Arc<str>)> {
    let bytes = read(path, limits::FILE_BYTES, at)?;
    let text: Arc<str> = lexer::printable(checked(path, &bytes, limits::FILE_BYTES, at)?).into();
    Ok((add(path, Origin::Disk, text.clone(), at, sources)?, text))
}

/// Stops a byte after `most`.
pub fn read(path: &Path, most: usize, at: Span) -> Fallible<Vec<u8>> {
    let mut bytes = vec![];
    std::fs::File::open(path)
        .and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes))
        .or_else(|error| fail(at, format!("cannot read `{}`: {error}", path.display())))?;
    Ok(bytes)
}

/// A file's bytes without any byte order mark, if they can be read as UTF-8 and there are at most so many.
pub fn checked<'b>(path: &Path, bytes: &'b [u8], most: usize, at: Span) -> Fallible<&'b [u8]> {
    if let Some(encoding) = lexer::wide_encoding(bytes) {
        return Err(about(path, at, &format!("is encoded as {encoding}")).help("save it as UTF-8").into());
    }
    if bytes.len() > most {
        return Err(about(path, at, &format!("is larger than the limit of {} MB", most >> 20)).into());
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

/// Gives the offset of the text's first byte.
pub fn add(path: &Path, origin: Origin, text: Arc<str>, at: Span, sources: &mut SourceMap) -> Fallible<u32> {
    if sources.next_offset() as usize + text.len() > limits::TOTAL_BYTES {
        let fault = format!("takes the sources past the limit of {} MB in all", limits::TOTAL_BYTES >> 20);
        return Err(about(path, at, &fault).into());
    }
    Ok(sources.add_file(path.into(), origin, text))
}

pub fn about(path: &Path, at: Span, fault: &str) -> Diagnostic {
    Diagnostic::error(at, format!("`{}` {fault}", path.display()))
}
