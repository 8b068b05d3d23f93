//! The levels of the scheduler, on a seeded circuit with more live values than registers.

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
        let (near, far, op) = (gate - 1 - below(8), below(gate), ["^", "&", "+"][below(3) as usize]);
        text += &format!("  W_ v{gate} = v{near} {op} v{far};\n");
    }
    text + "  return (v120, v121, v122, v123, v124, v125, v126, v127);\n}\n"
}

#[test]
fn each_level_spills_less_than_the_one_before() {
    let folder = Workspace::new();
    folder.write("circuit.cmm", circuit());
    let spills =
        |flags: &str| folder.succeed(&format!("cmmc -S {flags} circuit.cmm -o /dev/stdout")).matches("[sp").count();
    let counts = ["-O0", "-O1", "-O2", "-O3 --effort 20"].map(spills);
    assert!(counts[0] > counts[1] && counts[1] > counts[2] && counts[2] >= counts[3], "{counts:?}");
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
