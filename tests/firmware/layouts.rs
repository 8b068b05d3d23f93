//! Structures and prototypes mean to cmmc what they mean to GCC, and `--header` says the same to C.

use crate::linking::Firmware;
use crate::rng::{Rng, setting};
use crate::workspace::Workspace;

const STRUCTURES: usize = 60;
/// A structure with more scalars than this is not put in another, so that none grows out of bounds.
const MOST_NESTED_SCALARS: usize = 24;

const SCALARS: [(&str, &str); 10] = [
    ("bits8", "uint8_t"),
    ("bits16", "uint16_t"),
    ("W_", "uint32_t"),
    ("bits64", "uint64_t"),
    ("int8", "int8_t"),
    ("int16", "int16_t"),
    ("int32", "int32_t"),
    ("int64", "int64_t"),
    ("float32", "float"),
    ("float64", "double"),
];

/// Names for fields, and what the header calls them.
const NAMES: [(&str, &str); 7] =
    [("a", "a"), ("class", "class_"), ("b", "b"), ("signed", "signed_"), ("c", "c"), ("new", "new_"), ("d", "d")];

#[derive(Clone, Copy)]
enum Base {
    Scalar(usize),
    Struct(usize),
}

struct Field {
    qualifier: &'static str,
    base: Base,
    stars: usize,
    /// 0 is the open length of a last field.
    lengths: Vec<usize>,
}

/// The notation to write in. In C, the word begins the names of structures.
#[derive(Clone, Copy)]
enum Language {
    Cmm,
    C(&'static str),
}

impl Field {
    fn declare(&self, name: &str, language: Language) -> String {
        let base = match (self.base, language) {
            (Base::Scalar(index), Language::Cmm) => SCALARS[index].0.into(),
            (Base::Scalar(index), Language::C(_)) => SCALARS[index].1.into(),
            (Base::Struct(index), Language::Cmm) => format!("S{index}"),
            (Base::Struct(index), Language::C(word)) => format!("struct {word}{index}"),
        };
        let lengths: String = self.lengths.iter().map(|length| format!("[{length}]").replace("[0]", "[]")).collect();
        format!("{}{base} {}{name}{lengths}", self.qualifier, "*".repeat(self.stars))
    }
}

struct Structures {
    rng: Rng,
    all: Vec<Vec<Field>>,
}

impl Structures {
    fn new(seed: u64) -> Self {
        let mut structures = Self { rng: Rng::new(seed), all: vec![] };
        for _ in 0..STRUCTURES {
            let mut fields = Vec::from_iter((0..1 + structures.rng.below(NAMES.len())).map(|_| structures.field()));
            if let [_, .., last] = &mut fields[..]
                && structures.rng.below(6) == 0
            {
                last.lengths.insert(0, 0);
            }
            structures.all.push(fields);
        }
        structures
    }

    fn field(&mut self) -> Field {
        let (stars, other) = (*self.rng.pick(&[0, 0, 0, 0, 0, 0, 1, 2]), self.rng.below(STRUCTURES));
        let base = match self.rng.below(2) {
            0 if stars > 0 || self.may_nest(other) => Base::Struct(other),
            _ => Base::Scalar(self.rng.below(SCALARS.len())),
        };
        let lengths = (0..*self.rng.pick(&[0, 0, 0, 1, 1, 2])).map(|_| 1 + self.rng.below(3)).collect();
        let qualifier = *self.rng.pick(&["", "", "", "", "volatile ", if stars == 1 { "const " } else { "" }]);
        Field { qualifier, base, stars, lengths }
    }

    fn may_nest(&self, index: usize) -> bool {
        let is_closed = |fields: &Vec<Field>| fields.iter().all(|field| !field.lengths.contains(&0));
        self.all.get(index).is_some_and(is_closed) && self.scalars(index) <= MOST_NESTED_SCALARS
    }

    fn scalars(&self, index: usize) -> usize {
        let each = |field: &Field| match field.base {
            Base::Struct(inner) if field.stars == 0 => self.scalars(inner),
            _ => 1,
        };
        self.all[index].iter().map(|field| each(field) * field.lengths.iter().product::<usize>()).sum()
    }

    fn definitions(&self, language: Language) -> String {
        let define = |(index, fields): (usize, &Vec<Field>)| {
            let (word, name): (_, fn(usize) -> _) = match language {
                Language::Cmm => ("S", |field| NAMES[field].0),
                Language::C(word) => (word, |field| NAMES[field].1),
            };
            let fields = fields.iter().enumerate().map(|(at, field)| field.declare(name(at), language) + "; ");
            format!("struct {word}{index} {{ {}}};\n", fields.collect::<String>())
        };
        self.all.iter().enumerate().map(define).collect()
    }

    /// A first value, which both languages read once `ADDRESS` is defined. It may stop short of the last parts.
    fn value(&self, index: usize, rng: &mut Rng) -> String {
        let closed = self.all[index].iter().filter(|field| !field.lengths.contains(&0));
        let count = 1 + rng.below(2 * NAMES.len());
        braced(closed.take(count).map(|field| self.field_value(field, &field.lengths, rng)))
    }

    fn field_value(&self, field: &Field, lengths: &[usize], rng: &mut Rng) -> String {
        match (lengths, field.base) {
            ([length, rest @ ..], _) => braced((0..=rng.below(*length)).map(|_| self.field_value(field, rest, rng))),
            _ if field.stars > 0 => format!("ADDRESS({})", rng.below(16)),
            (_, Base::Struct(inner)) => self.value(inner, rng),
            (_, Base::Scalar(index @ 0..4)) => format!("{:#x}", rng.bits() >> (64 - (8 << index))),
            (_, Base::Scalar(index @ 4..8)) => (rng.bits() as i64 >> (64 - (8 << (index - 4)))).to_string(),
            _ => format!("{:?}", f64::from(rng.bits() as i16) / 64.0),
        }
    }

    /// The size of a structure, and the offset of each field or of its last element.
    fn facts(&self, index: usize, language: Language) -> Vec<String> {
        let whole =
            if let Language::C(word) = language { format!("struct {word}{index}") } else { format!("S{index}") };
        let offset = |(field, names): (&Field, (&str, &str))| {
            let name = if let Language::Cmm = language { names.0 } else { names.1 };
            let indices: String = field.lengths.iter().map(|length| format!("[{}]", length.max(&1) - 1)).collect();
            format!("offsetof({whole}, {name}{indices})")
        };
        self.all[index].iter().zip(NAMES).map(offset).chain([format!("sizeof({whole})")]).collect()
    }
}

fn braced(items: impl Iterator<Item = String>) -> String {
    format!("{{ {} }}", Vec::from_iter(items).join(", "))
}

const C_HEAD: &str = r#"#include <stddef.h>
#include <string.h>
#include "board.h"
#include "made.h"
#include "made.h"
#define ADDRESS(n) (void *)(anchor + n)
#define SAME(theirs, ...) \
    { static __VA_ARGS__; if (sizeof own != sizeof theirs || memcmp(&own, &theirs, sizeof own)) board_print(#theirs " "); }
#define HAS_TYPE(field, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(&field), __VA_ARGS__), #field);
"#;

/// Two Cmm files share the structures. C has its own declarations of them, and also the header's.
#[test]
fn random_structures_are_laid_out_as_gcc_does() {
    let seed = setting("CMMC_SEED", 0);
    let (structures, mut rng) = (Structures::new(seed), Rng::new(seed));
    let head = "#include \"shared.h\"\n#define ADDRESS(n) W_(anchor + n)\n";
    let mut files = [format!("{head}global bits8 anchor[16];\n"), format!("{head}extern bits8 anchor[16];\n")];
    let (mut checks, own) = (String::new(), Language::C("Own"));
    for (index, fields) in structures.all.iter().enumerate() {
        let value = structures.value(index, &mut rng);
        let facts = |language| braced(structures.facts(index, language).into_iter());
        files[index % 2] += &format!("global S{index} value{index} = {value};\n");
        files[index % 2] += &format!("global W_ facts{index}[] = {};\n", facts(Language::Cmm));
        checks += &format!("SAME(value{index}, struct Own{index} own = {value})\n");
        checks += &format!("SAME(facts{index}, uint32_t own[] = {})\n", facts(own));
        checks += &format!("SAME(facts{index}, uint32_t own[] = {})\n", facts(Language::C("S")));
        checks += &format!("if ((uintptr_t)anchor_of(&value{index}) % _Alignof(struct Own{index})) return 1;\n");
        for (field, (_, name)) in fields.iter().zip(NAMES) {
            checks += &format!("HAS_TYPE(value{index}.{name}, {})\n", field.declare("(*)", Language::C("S")));
        }
    }
    // GCC would take an address to be aligned as its type asks.
    let hidden = "static void *anchor_of(void *volatile address) { return address; }\n";
    let c = format!(
        "{C_HEAD}{hidden}{}int main(void) {{\n{checks}board_print(\"end\");\n}}\n",
        structures.definitions(own)
    );
    let firmware = Firmware::m4(&[]);
    firmware.folder.write("shared.h", structures.definitions(Language::Cmm)).write("main.c", c);
    firmware.folder.write("a.cmm", &files[0]).write("b.cmm", &files[1]);
    firmware.folder.succeed("cmmc -c a.cmm b.cmm -mcpu=cortex-m4 -o made.o --header made.h");
    assert_eq!(firmware.output_with("main.c", "made.o"), "end");
    compile_header(&firmware.folder, "made.h");
}

fn compile_header(folder: &Workspace, name: &str) {
    folder.write("twice.h", format!("#include \"{name}\"\n").repeat(2));
    for language in ["c -std=c11 -pedantic", "c++"] {
        folder.succeed(&format!("arm-none-eabi-gcc -x {language} -Wall -Wextra -Werror -fsyntax-only twice.h"));
    }
}

#[test]
fn c_and_typed_procedures_call_each_other() {
    for (abi, level) in [("soft", "-O0"), ("softfp", "-Os"), ("hard", "-O0"), ("hard", "-O2")] {
        let firmware = Firmware::new(Workspace::with(&["prototypes.cmm", "prototypes.c"]), "m4", abi);
        let flags = format!("-mcpu=cortex-m4 -mfloat-abi={abi} {level}");
        firmware.folder.succeed(&format!("cmmc -c prototypes.cmm {flags} -o made.o --header made.h"));
        assert_eq!(firmware.output_with("prototypes.c", "made.o"), "end", "{flags}");
        compile_header(&firmware.folder, "made.h");
    }
}
