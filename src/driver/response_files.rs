//! `@FILE` on the command line stands for the words in the file, as for GCC.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Gives the words, and the files that were read. The files' own words are not expanded again.
pub fn expand(words: impl IntoIterator<Item = OsString>) -> Result<(Vec<OsString>, Vec<PathBuf>), String> {
    let (mut expanded, mut files) = (Vec::new(), Vec::new());
    for word in words {
        match word.to_str().and_then(|word| word.strip_prefix('@')) {
            Some(path) if Path::new(path).is_file() => {
                let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read `{path}`: {error}"))?;
                expanded.extend(split(&text).into_iter().map(OsString::from));
                files.push(path.into());
            }
            _ => expanded.push(word),
        }
    }
    Ok((expanded, files))
}

/// Splits at white space outside quotes, and drops empty words. Outside single quotes, `\` escapes a character.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', None | Some('"')) => word.extend(characters.next()),
            ('\'' | '"', None) => quote = Some(character),
            _ if Some(character) == quote => quote = None,
            (_, None) if character.is_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[test]
fn quotes_and_backslashes_keep_a_word_together() {
    assert_eq!(split("-O2 ''\n'-DA=\"a\\n\"' -I\"b c\" d\\ e"), ["-O2", "-DA=\"a\\n\"", "-Ib c", "d e"]);
}
