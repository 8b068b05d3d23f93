//! GCC's spellings, as clap can parse them.
//!
//! GCC spells many options with one dash and several letters, which clap cannot. Such words get a second dash before
//! they are parsed, and lose it again in all that is shown.

/// The long options that are written with one dash.
pub const ONE_DASH: &str = "mcpu mfloat-abi mfpu munaligned-access mno-unaligned-access isystem include \
    MD MMD MF MP MT Werror Wno-error fentry-stack fwipe-allowance";

/// Those of them whose value may follow with nothing between.
pub const JOINED: [&str; 4] = ["MF", "MT", "isystem", "include"];

/// What C projects give every compiler, and that is either what cmmc always does or about C alone. A last `*` stands for any
/// text. A flag that would change the code or a layout, such as `-fpic` or `-fpack-struct`, is not here.
const NO_EFFECT: &str = "W* std=* gdwarf* gstrict-dwarf pedantic pedantic-errors pipe ansi nostdinc nostdlib nostartfiles \
    specs=* -specs=* mthumb mthumb-interwork mlittle-endian mabi=aapcs ffunction-sections fdata-sections ffreestanding \
    fcommon fno-common fbuiltin fno-builtin* fshort-enums fno-short-enums fsigned-char funsigned-char fstrict-aliasing \
    fno-strict-aliasing fomit-frame-pointer fno-exceptions fno-rtti fno-unwind-tables fno-asynchronous-unwind-tables \
    fno-stack-protector fno-pic fno-pie fwrapv fsingle-precision-constant fmessage-length=* fdiagnostics-* fstack-usage \
    fcyclomatic-complexity fmerge-constants ffile-prefix-map=* fmacro-prefix-map=* fdebug-prefix-map=* mapcs mtune=*";

/// Gives nothing for an unknown option with one dash, which clap would take for a run of letters.
pub fn for_clap(word: &str) -> Option<String> {
    let Some(rest) = word.strip_prefix('-') else { return Some(word.into()) };
    let name = rest.split_once('=').map_or(rest, |(name, _)| name);
    let is_like = |known: &str| known.strip_suffix('*').map_or(known == rest, |start| rest.starts_with(start));
    let joined = JOINED.iter().find_map(|option| Some((option, rest.strip_prefix(option)?)));
    Some(match rest {
        "O" => "-O1".into(),
        "g0" => "--no-debug".into(),
        "g1" | "g2" | "g3" | "ggdb" | "ggdb1" | "ggdb2" | "ggdb3" => "-g".into(),
        _ if let Some((option, value)) = joined.filter(|(_, value)| !value.is_empty()) => format!("--{option}={value}"),
        // `-Werror=shadow` is about one of GCC's warnings.
        _ if ONE_DASH.split(' ').any(|known| known == if name.starts_with('W') { rest } else { name }) => {
            format!("-{word}")
        }
        _ if NO_EFFECT.split(' ').any(is_like) => format!("--no-effect={word}"),
        "" | "c" | "S" | "E" | "g" | "w" | "h" | "V" => word.into(),
        _ if rest.starts_with(['-', 'o', 'O', 'I', 'D', 'U', 'T']) => word.into(),
        _ => return None,
    })
}

/// What to write for a flag that has no effect here, but that would pass on something which matters to an image.
pub fn counterpart(flag: &str) -> Option<&'static str> {
    let passed = flag.strip_prefix("-Wl,").or(flag.strip_prefix("-Wp,"))?.split(',');
    passed.map(|word| word.trim_start_matches('-')).find_map(|word| match word {
        _ if word.starts_with("script") || word.starts_with('T') => Some("`-T FILE`"),
        _ if word.starts_with("Map") => Some("`--map FILE`"),
        _ if word.starts_with("defsym") => Some("the assignment in the script"),
        _ if word.starts_with("section-start") => Some("`section \"...\" at ADDRESS`"),
        _ if flag.starts_with("-Wp,") && word.starts_with(['D', 'U', 'I']) => Some("the option without `-Wp,`"),
        _ => None,
    })
}

/// Spells the options in clap's text as GCC does, with one dash. `dash` is how the text writes a dash, and `pad` takes
/// the place of the one that is dropped, so that columns stay aligned.
pub fn respell(mut text: String, dash: &str, pad: &str) -> String {
    for name in ONE_DASH.split(' ') {
        let name = name.replace('-', dash);
        text = text.replace(&format!("{dash}{dash}{name}"), &format!("{pad}{dash}{name}"));
    }
    text
}
