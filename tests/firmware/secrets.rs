//! What a C entry that handles secrets leaves behind for its caller to find, and what clearing that costs.

use crate::linking::Firmware;
use crate::stacks::row;
use crate::workspace::{M4_BOARD, Workspace, printed};

const ENTRIES: &str = "carry spills across_call by_jump block_move large_reserve several_returns saturation byte_flags \
    floats doubles division gives_word gives_two_words gives_float extra_words stack_arguments c_callee tail_call \
    cmm_recursion c_recursion cmm_through_pointer c_through_pointer inner inner_of_six nested over_secret_helper \
    secret_variable";

/// What `residue.c` says of one entry.
struct Seen {
    name: String,
    stack_written: u32,
    /// The places that depend on the key.
    places: String,
    /// Its machine stack in `--stack-report`.
    bound: String,
}

/// Firmware around `residue.cmm`, and the options for its processor.
struct Probe(Firmware, String);

fn probe(core: &str, abi: &str) -> Probe {
    let firmware = Firmware::new(Workspace::with(&["residue.c", "residue.cmm"]), core, abi);
    let list: String = ENTRIES.split(' ').map(|name| format!("ENTRY({name})\n")).collect();
    let target = format!("-mcpu=cortex-{core} -mfloat-abi={abi}");
    firmware.folder.write("entries.h", list).succeed(&format!("cmmc runtime -O1 {target}"));
    Probe(firmware, target)
}

/// Also gives a hash of all that the entries computed.
fn observe(Probe(firmware, target): &Probe, options: &str) -> (Vec<Seen>, String) {
    let report = firmware.folder.succeed(&format!("cmmc -c -w {target} {options} residue.cmm -o a.o --stack-report"));
    let output = firmware.output_with("residue.c", "a.o libcmmrt.a");
    let (lines, hash) = output.rsplit_once('\n').unwrap();
    let seen = |line: &str| {
        let [name, written, places @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { panic!("{output}") };
        let bound = row(&report, name).1.to_owned();
        Seen { name: name.to_string(), stack_written: written.parse().unwrap(), places: places.join(" "), bound }
    };
    (lines.lines().map(seen).collect(), hash.to_owned())
}

fn leaves_only_results(core: &str, abi: &str, levels: &[&str]) {
    let probe = probe(core, abi);
    let (unmarked, right_hash) = observe(&probe, "-O1 -DSECRET=");
    assert_eq!(unmarked.len(), ENTRIES.split(' ').count());
    for Seen { name, places, .. } in unmarked {
        assert!(!places.is_empty(), "the probe finds nothing after `{name}`, even with no wipe");
    }
    for level in levels {
        let (all, hash) = observe(&probe, &format!("{level} --effort 1 -DSECRET=secret"));
        assert_eq!(hash, right_hash, "{level}");
        for Seen { name, stack_written, places, bound } in all {
            let results = match name.as_str() {
                "gives_float" if abi == "hard" => "s0",
                "gives_word" | "gives_float" => "r0",
                "gives_two_words" => "r0 r1",
                _ => "",
            };
            assert_eq!(places, results, "{name} at {level}");
            if let Ok(bound) = bound.trim_end_matches('+').parse::<u32>() {
                assert!(stack_written <= bound, "{name} at {level} writes {stack_written} bytes, of {bound}");
            }
        }
    }
}

#[test]
fn nothing_is_left_on_the_m3() {
    leaves_only_results("m3", "soft", &["-O0", "-O2", "-Os"]);
}

#[test]
fn nothing_is_left_on_the_m4() {
    leaves_only_results("m4", "softfp", &["-O1", "-O3"]);
}

#[test]
fn nothing_is_left_on_the_m7() {
    leaves_only_results("m7", "hard", &["-O0", "-O2"]);
}

#[test]
fn the_allowance_decides_how_much_of_a_c_callee_is_cleared() {
    let (all, _) = observe(&probe("m4", "soft"), "-DSECRET=secret -fwipe-allowance=64");
    let dirty: Vec<&str> = all.iter().filter(|seen| seen.places.contains("stack")).map(|seen| &*seen.name).collect();
    assert_eq!(dirty, ["gives_float", "c_callee", "tail_call"]);
}

fn listing(source: &str, options: &str) -> String {
    Workspace::new().write("a.cmm", source).succeed(&format!("cmmc -S {options} a.cmm -o a.s && cat a.s"))
}

#[test]
fn only_the_outermost_entry_wipes() {
    let inner = |modifier: &str, name: &str| {
        format!(
            "{modifier} secret foreign \"C\" {name}(W_ p) {{ W_ b; reserve 99 = b {{ %volatile W_[b] = W_[p]; }} }}"
        )
    };
    let outer = "secret foreign \"C\" outer(W_ p) { ccall private(p); ccall shared(p); }";
    let text = listing(&[&inner("static", "private"), &inner("", "shared"), outer].join("\n"), "-O2");
    assert_eq!(text.matches("\tbne").count(), 2, "one loop for `outer`, and one for C's calls of `shared`: {text}");
    assert!(text.lines().any(|line| line.starts_with("\tbl ") && line.contains("shared.linked")), "{text}");
}

#[test]
fn a_wipe_does_not_grow_with_the_frame() {
    for level in ["-O0", "-O2", "-Os"] {
        let lines = |words: u32| {
            let source = format!("secret foreign \"C\" f() {{ W_ b; reserve {words} = b {{ %volatile W_[b] = 1; }} }}");
            listing(&source, level).lines().count()
        };
        assert!(lines(1_000_000) <= lines(1_000) + 20, "{level}");
    }
}

/// The timer fires at each instruction in turn, and its handler wipes too.
#[test]
fn an_interrupt_may_come_at_any_point() {
    let folder = Workspace::with(&["interrupted_wipe.cmm"]);
    let timer = crate::support::project("tests/programs/runtime");
    for level in ["-O1", "-Os"] {
        folder
            .succeed(&format!("cmmc {level} -mfloat-abi=hard -I '{}' interrupted_wipe.cmm -o a.elf", timer.display()));
        assert_eq!(folder.boot("a.elf", M4_BOARD), printed("before, during and after"), "{level}");
    }
}
