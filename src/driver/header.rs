//! `--header`: C declarations of what a program exports.

use crate::front::lower::{CEntry, Lowered};
use crate::front::syntax::ast::Type;
use crate::ir::{Convention, Function, Linkage};

/// The header has no include guard, as declarations may be repeated.
pub fn text(Lowered { module, c_entries, .. }: &Lowered) -> String {
    let symbols = &module.globals.symbols;
    let is_visible = |symbol| symbols[symbol].linkage != Linkage::Local && is_c_identifier(&symbols[symbol].name);
    let mut text = String::from("/* Written by cmmc from the Cmm sources; edit those. */\n#include <stdint.h>\n\n");
    text += "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    for entry in c_entries.iter().filter(|entry| is_visible(entry.symbol)) {
        text += &prototype(&symbols[entry.symbol].name, entry);
    }
    // C can only hand a Cmm procedure to the runtime.
    let is_cmm = |function: &&Function| function.convention == Convention::Cmm && !function.attributes.runtime;
    let procedures = module.functions.iter().filter(is_cmm).filter(|function| is_visible(function.symbol));
    let names = procedures.map(|function| &symbols[function.symbol].name).filter(|&name| name != "main");
    let procedures: String = names.map(|name| format!("CMM_PROC({name});\n")).collect();
    if !procedures.is_empty() {
        text += "\n/* For cmm_run and cmm_start: include cmm_runtime.h first. */\n";
        text += &format!("#ifdef CMM_PROC\n{procedures}#endif\n");
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n"
}

/// Parameters are named in comments, since a Cmm name may be a keyword or a macro in C.
fn prototype(name: &str, entry: &CEntry) -> String {
    let parameters = Vec::from_iter(entry.parameters.iter().map(|(name, ty)| format!("{} /* {name} */", c_type(*ty))));
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    format!("{} {name}({parameters});\n", entry.result.map_or("void", c_type))
}

fn c_type(ty: Type) -> &'static str {
    match ty {
        Type::Bits8 => "uint8_t",
        Type::Bits16 => "uint16_t",
        Type::Bits32 => "uint32_t",
        Type::Bits64 => "uint64_t",
        Type::Float32 => "float",
        Type::Float64 => "double",
        Type::GcPtr => "void *",
    }
}

fn is_c_identifier(name: &str) -> bool {
    // Those of C and of C++, and the types that the header itself uses.
    const KEYWORDS: &str = "_Alignas _Alignof _Atomic _BitInt _Bool _Complex _Generic _Imaginary _Noreturn \
        _Static_assert _Thread_local alignas alignof and and_eq asm auto bitand bitor bool break catch char char16_t \
        char32_t char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr \
        constinit continue decltype delete do double dynamic_cast enum explicit extern false float for friend inline \
        int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
        reinterpret_cast requires restrict short signed sizeof static static_assert static_cast struct template this \
        thread_local throw true try typedef typeid typename typeof typeof_unqual uint16_t uint32_t uint64_t uint8_t \
        union unsigned using virtual void volatile wchar_t while xor xor_eq";
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !KEYWORDS.split(' ').any(|word| word == name)
}
