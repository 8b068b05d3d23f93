//! The runtime's data that generated code and debuggers read. Every number comes from `runtime/layout.h`.

/// Byte offsets in the context block, which every `foreign "C"` procedure that runs Cmm makes at the machine sp.
pub mod context {
    use super::number_after;

    /// `SpLim`. An entry sets it to the low end of its Cmm stack.
    pub const SP_LIM: i32 = number_after("#define CONTEXT_SP_LIM ");
    /// 1 in the scheduler's context while it has no wake-up or timer to attend to. An entry sets it to 0.
    pub const CALM: i32 = number_after("#define CALM ");
    /// The upper end of the entry's own Cmm stack, set by the entry.
    pub const ENTRY_TOP: i32 = number_after("#define ENTRY_TOP ");
    /// The running thread's record. An entry leaves this and the runtime's other words unset.
    pub const CURRENT: i32 = number_after("#define CURRENT ");
    /// Argument and result words past the tenth.
    pub const EXTRA_WORDS: i32 = number_after("#define EXTRA_WORDS ");
}

/// The header that stands before each block of the runtime's heap.
pub mod heap {
    use super::number_after;

    pub const HEADER_BYTES: u32 = number_after("#define HEADER_BYTES ") as u32;
    pub const SIZE_MASK: u32 = !number_after("#define FLAG_BITS ") as u32;
    /// Set for a block from `alloc`, as a stack that can move is, and clear for a record.
    pub const PLAIN_BLOCK: u32 = number_after("#define PLAIN_BLOCK ") as u32;
}

/// The decimal number that ends the line of `layout.h` with this beginning. Without one, the compiler does not build.
const fn number_after(start: &str) -> i32 {
    let mut rest = include_str!("../../../runtime/layout.h");
    while !rest.split_at(start.len()).0.eq_ignore_ascii_case(start) {
        rest = rest.split_at(1).1;
    }
    let (rest, mut length) = (rest.split_at(start.len()).1, 0);
    while !rest.as_bytes()[length].is_ascii_control() {
        length += 1;
    }
    let Ok(number) = i32::from_str_radix(rest.split_at(length).0, 10) else { panic!("not a decimal number") };
    number
}

const _: () = assert!(super::UNBOUNDED_NEED as i32 == number_after("#define UNBOUNDED "));

#[test]
fn the_gdb_script_has_the_numbers_of_layout_h() {
    let script = include_str!("../../../runtime/cmm-gdb.py");
    let defined = |name: &str| number_after(&format!("#define {name} ")).to_string();
    let assignments = script.lines().filter(|line| line.starts_with(char::is_uppercase));
    let constants = assignments.filter_map(|line| line.split_once(" = ")).filter(|line| line.0 != "MOST_FRAMES");
    let constants: Vec<_> = constants.flat_map(|(names, numbers)| names.split(", ").zip(numbers.split(", "))).collect();
    assert!(constants.len() >= 10);
    for (name, number) in constants {
        assert_eq!(number, defined(name.trim_start_matches("CONTEXT_")), "{name}");
    }
    let [header, flags, kind] = ["HEADER_BYTES", "FLAG_BITS", "KIND_BITS"].map(defined);
    let size = format!("word(block - {header})) & ~{flags}:");
    for walk in [size, format!("header & {kind} =="), format!("header & ~{flags}")] {
        assert!(script.contains(&walk), "{walk}");
    }
}
