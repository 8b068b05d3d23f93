//! `--header`: C declarations of what a program exports.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Qualified, Scalar, Struct, StructId, Type, Types};
use crate::front::lower::{CEntry, Lowered, Parameter};
use crate::ir::{Convention, Function, Linkage};

const HANDLE_MACRO: &str = "
/* Channels and semaphores, as in cmm_try_send(CMM_HANDLE(name), 1). */
#ifndef CMM_HANDLE
#define CMM_HANDLE(name) ((uint32_t)(uintptr_t)&(name))
#endif
";

/// The header has no include guard, as declarations may be repeated. Each structure has one of its own.
pub fn text(Lowered { module, c_entries, .. }: &Lowered) -> String {
    let symbols = &module.globals.symbols;
    let is_visible = |symbol| symbols[symbol].linkage != Linkage::Local && is_c_identifier(&symbols[symbol].name);
    let mut text = String::from("/* Written by cmmc from the Cmm sources; edit those. */\n#include <stdint.h>\n\n");
    text += "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
    let exported = symbols.iter().filter(|&(symbol, _)| is_visible(symbol)).map(|(_, info)| info.name.as_str());
    let writer = TypeWriter::new(&module.globals.types);
    let preamble = text.len();
    text += &writer.structures(&exported.collect());
    for variable in &module.globals.variables {
        if is_visible(variable.symbol) && !variable.is_in_runtime {
            text += &format!("extern {};\n", writer.declare(variable.ty, &variable.name));
        }
    }
    let handles = module.globals.handles.iter().filter(|&(&symbol, _)| is_visible(symbol));
    let handles: String =
        handles.map(|(&it, kind)| format!("extern struct cmm_{kind} {};\n", symbols[it].name)).collect();
    if !handles.is_empty() {
        text += &format!("{HANDLE_MACRO}{handles}\n");
    }
    for entry in c_entries.iter().filter(|entry| is_visible(entry.symbol)) {
        text += &writer.prototype(&symbols[entry.symbol].name, entry);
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
    text.insert_str(preamble, &writer.register_blocks(&text));
    text + "\n#ifdef __cplusplus\n}\n#endif\n"
}

/// Spells the program's types in C.
struct TypeWriter<'a> {
    types: &'a Types,
    /// The structure that stands for each. Those that several files have from one header are written once.
    same: SecondaryMap<StructId, Option<StructId>>,
    names: SecondaryMap<StructId, String>,
}

impl<'a> TypeWriter<'a> {
    fn new(types: &'a Types) -> Self {
        let mut writer = Self { types, same: SecondaryMap::new(), names: SecondaryMap::new() };
        let mut own: Vec<_> = types.structs.iter().filter(|(_, structure)| !structure.is_in_runtime).collect();
        own.sort_by_key(|(_, structure)| structure.fields.is_empty());
        let (mut taken, mut namesakes) = (FxHashSet::default(), FxHashMap::<&str, Vec<StructId>>::default());
        for (id, structure) in own {
            let earlier = namesakes.entry(&structure.name).or_default();
            let is_alike =
                |&other: &StructId| structure.fields.is_empty() || look_alike(types, structure, &types.structs[other]);
            writer.same[id] = earlier.iter().copied().find(is_alike).or(Some(id));
            if writer.same[id] == Some(id) {
                earlier.push(id);
                writer.names[id] = fresh_identifier(&structure.name, &mut taken);
            }
        }
        writer
    }

    fn distinct(&self, are_register_blocks: bool) -> impl Iterator<Item = StructId> {
        let all = self.types.structs.iter().filter(move |(_, own)| own.is_register_block == are_register_blocks);
        all.map(|(id, _)| id).filter(|&id| self.same[id] == Some(id))
    }

    /// C has the vendor's own definitions of these, so they are only declared, and only if the text names them.
    fn register_blocks(&self, text: &str) -> String {
        let names = self.distinct(true).map(|id| format!("struct {}", self.names[id]));
        names.filter(|name| text.contains(&format!("{name} "))).map(|name| name + ";\n").collect()
    }

    /// A structure also gets a `typedef`, unless a symbol has its name.
    fn structures(&self, symbols: &FxHashSet<&str>) -> String {
        let own: Vec<StructId> = self.distinct(false).collect();
        let declare = |&id: &StructId| match &self.names[id] {
            name if symbols.contains(name.as_str()) => format!("struct {name};\n"),
            name => format!("typedef struct {name} {name};\n"),
        };
        let (mut text, mut written) = (own.iter().map(declare).collect::<String>(), FxHashSet::default());
        own.iter().for_each(|&id| self.define(id, &mut written, &mut text));
        if own.is_empty() { text } else { text + "\n" }
    }

    /// After the structures that it contains.
    fn define(&self, id: StructId, written: &mut FxHashSet<StructId>, text: &mut String) {
        let (fields, name) = (&self.types.structs[id].fields, &self.names[id]);
        if fields.is_empty() || !written.insert(id) {
            return;
        }
        let (mut body, mut taken) = (String::new(), FxHashSet::default());
        for (index, field) in fields.iter().enumerate() {
            let mut ty = field.ty.ty;
            while let Type::Array { element, .. } = ty {
                ty = self.types[element].ty;
            }
            if let Type::Struct(inner) = ty {
                self.define(self.same[inner].unwrap_or(inner), written, text);
            }
            let line = self.declare(field.ty, &fresh_identifier(&field.name, &mut taken));
            let is_flexible = index > 0 && index + 1 == fields.len();
            body += &format!("    {};\n", if is_flexible { line } else { line.replace("[]", "[0]") });
        }
        *text +=
            &format!("\n#ifndef CMM_STRUCT_{name}\n#define CMM_STRUCT_{name}\nstruct {name} {{\n{body}}};\n#endif\n");
    }

    /// Parameters are named in comments, since a Cmm name may be a keyword or a macro in C.
    fn prototype(&self, name: &str, entry: &CEntry) -> String {
        let parameter = |it: &Parameter| format!("{} /* {} */", self.declare(it.ty.into(), ""), it.name);
        let parameters = Vec::from_iter(entry.parameters.iter().map(parameter));
        let function =
            format!("{name}({})", if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") });
        entry.result.map_or(format!("void {function}"), |result| self.declare(result.into(), &function)) + ";\n"
    }

    fn declare(&self, ty: Qualified, name: &str) -> String {
        self.types.declare(ty, name.to_owned(), &|Qualified { ty, qualifiers }| {
            let words = [(qualifiers.is_const, "const "), (qualifiers.is_volatile, "volatile ")];
            let words: String = words.iter().filter(|word| word.0).map(|word| word.1).collect();
            let base = match ty {
                Type::Plain(Scalar::GcPtr) => return (format!("void *{words}").trim_end().to_owned(), String::new()),
                Type::Plain(Scalar::Float32) => "float".to_owned(),
                Type::Plain(Scalar::Float64) => "double".to_owned(),
                Type::Plain(scalar) => format!("uint{}_t", scalar.bits()),
                Type::Signed(scalar) => format!("int{}_t", scalar.bits()),
                Type::Struct(id) => format!("struct {}", self.names[self.same[id].unwrap_or(id)]),
                Type::Pointer { .. } | Type::Array { .. } => return (String::new(), words),
            };
            (words + &base, String::new())
        })
    }
}

fn look_alike(types: &Types, a: &Struct, b: &Struct) -> bool {
    let fields = |structure: &Struct| {
        Vec::from_iter(structure.fields.iter().map(|it| (it.name.clone(), it.offset, types.spell(it.ty))))
    };
    a.size == b.size && fields(a) == fields(b)
}

/// A name that C accepts, and that is not taken.
fn fresh_identifier(name: &str, taken: &mut FxHashSet<String>) -> String {
    let mut name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    while !is_c_identifier(&name) || !taken.insert(name.clone()) {
        name.push('_');
    }
    name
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
        int16_t int32_t int64_t int8_t union unsigned using virtual void volatile wchar_t while xor xor_eq";
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !KEYWORDS.split(' ').any(|word| word == name)
}
