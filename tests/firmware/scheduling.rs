//! The levels of the scheduler, on a seeded circuit with more live values than registers.

use crate::support::project;
use crate::workspace::Workspace;

/// Each gate combines one of the last few values with any earlier one.
fn circuit() -> String {
    let mut state = 0x2545_f491u32;
    let mut below = |limit: u32| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) % limit
    };
    let mut text = "exact circuit(W_ v0, W_ v1, W_ v2, W_ v3, W_ v4, W_ v5, W_ v6, W_ v7) {\n".to_owned();
    for gate in 8..128 {
        let (near, far, op) = (gate - 1 - below(2), below(gate), ["^", "&", "+"][below(3) as usize]);
        text += &format!("  W_ v{gate} = v{near} {op} v{far};\n");
    }
    text + "  return (v120, v121, v122, v123, v124, v125, v126, v127);\n}\n"
}

#[test]
fn each_level_is_faster_and_more_effort_is_never_slower() {
    let folder = Workspace::new();
    let main =
        "main() { W_ x = 1; for (W_ n = 0; n < 4; n += 1) { x = circuit(x, 1, 2, 3, 4, 5, 6, n); } return (x & 0); }";
    folder.write("circuit.cmm", format!("noinline {}{main}", circuit()));
    let cycles = |flags: String| -> u32 {
        let profile = folder.succeed(&format!("cmmc run --cycles {flags} circuit.cmm 2>&1"));
        let row = profile.lines().find(|line| line.split_whitespace().any(|word| word == "circuit"));
        row.and_then(|row| row.split_whitespace().find_map(|word| word.parse().ok())).expect(&profile)
    };
    for seed in 0..2 {
        let levels = ["-O0", "-O1", "-O2", "-O3 --effort 0", "-O3 --effort 1", "-O3 --effort 3", "-O3 --effort 10"];
        let counts = levels.map(|level| cycles(format!("{level} --seed {seed}")));
        assert!(
            counts[0] > counts[1] && counts[1] > counts[2] && counts.is_sorted_by(|less, more| less >= more),
            "{counts:?}"
        );
    }
}

/// Only the first round's words are rotated into their places, and the last round's out of them.
#[test]
fn keccaks_loop_has_no_instruction_that_only_rotates() {
    let folder = Workspace::new();
    let sample = project("samples/crypto/keccak.cmm");
    let listing = folder.succeed(&format!("cmmc -c -O1 --emit select {} -o /dev/stdout", sample.display()));
    let longest = listing.split("\nblock").max_by_key(|block| block.lines().count()).unwrap();
    assert_eq!(longest.matches(" = bic ").count(), 150, "{longest}");
    assert_eq!(longest.matches(" = mov ").count() + longest.matches(" = ror ").count(), 0, "{longest}");
}

#[test]
fn a_load_through_a_pointer_into_read_only_data_passes_a_store() {
    let folder = Workspace::new();
    let loads_first = |qualifier: &str| {
        let body =
            "const W_ *key = keys; for (; n != 0; n -= 1) { out[0] ^= key[0]; out[1] = key[1]; key += 2; out += 2; }";
        let table = format!("{qualifier} W_ keys[64] = {{ 1, 2, 3 }};");
        folder.write("a.cmm", format!("{table}\nforeign \"C\" mix(W_ *out, W_ n) {{ {body} }}\n"));
        let listing = folder.succeed("cmmc -c -O2 --emit schedule a.cmm -o /dev/stdout");
        let block = listing.split("\nblock").max_by_key(|block| block.matches(" str ").count()).unwrap();
        block[..block.find(" str ").unwrap()].matches(" = ldr ").count() >= 3
    };
    assert_eq!([loads_first("const"), loads_first("global")], [true, false]);
}

#[test]
fn the_search_depends_on_its_seed_and_not_on_the_number_of_cores() {
    let folder = Workspace::new();
    folder.write("circuit.cmm", circuit());
    let build = |cores: u32, seed: u32| {
        folder.succeed(&format!("RAYON_NUM_THREADS={cores} cmmc -c -O3 --effort 2 --seed {seed} circuit.cmm"));
        folder.read("circuit.o")
    };
    assert!(build(1, 7) == build(5, 7));
    assert!(build(2, 7) != build(2, 8));
}

#[test]
fn all_three_kinds_of_call_become_xcalls_in_one_function() {
    let folder = Workspace::with(&["three_kinds_of_call.cmm"]);
    let listing = folder.succeed("cmmc -O0 --emit ssa three_kinds_of_call.cmm -o /dev/stdout");
    for name in ["by_call", "by_xcall", "by_jump"] {
        let calls =
            listing.lines().filter(|line| line.contains(name) && line.split_whitespace().any(|word| word == "xcall"));
        assert_eq!(calls.count(), 3, "two in {name} and one in main:\n{listing}");
    }
}
