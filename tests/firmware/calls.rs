//! What calls cost firmware that has no threads or no collector, and that those savings hold once it has them.

use crate::linking::Firmware;
use crate::workspace::Workspace;

const LEVELS: [&str; 4] = ["-O1", "-O2", "-O3 --effort 1", "-Os"];

fn firmware(sources: &[&str]) -> Firmware {
    let firmware = Firmware::m4(sources);
    firmware.folder.succeed("cmmc runtime -mcpu=cortex-m4 -o .");
    firmware
}

#[test]
fn recursion_and_printing_link_no_scheduler() {
    let firmware = firmware(&["recursive.cmm", "recursive.c"]);
    for level in LEVELS {
        firmware.folder.succeed(&format!("cmmc -c recursive.cmm -mcpu=cortex-m4 {level}"));
        firmware.folder.succeed("cp recursive.c caller.c");
        firmware.expect_with("caller.c", "recursive.o libcmmrt.a", "6765 panic: stack overflow\n70");
        let symbols = firmware.folder.succeed("arm-none-eabi-nm -S -t d firmware.elf");
        let sizes = symbols.lines().filter(|line| line.contains("__cmm1_") && !line.ends_with(".linked"));
        let bytes: u32 = sizes.filter_map(|line| line.split(' ').nth(1)?.parse::<u32>().ok()).sum();
        assert!((1..400).contains(&bytes), "{symbols}");
    }
}

#[test]
fn a_scan_walks_the_frames_of_an_object_that_knows_of_no_collector() {
    let firmware = firmware(&["rootless.cmm", "collecting.cmm", "two_objects.c"]);
    firmware.folder.succeed("cmmc -c collecting.cmm -mcpu=cortex-m4");
    for level in LEVELS {
        firmware.folder.succeed(&format!("cmmc -c rootless.cmm -mcpu=cortex-m4 {level}"));
        let listing = firmware.folder.succeed("arm-none-eabi-objdump -d rootless.o");
        let count = |text: &str| listing.lines().filter(|line| line.contains(text)).count();
        assert!(count("cmp\tr7, #") < count("\tbl\t") - count("__cmm1_"), "no map is shared: {listing}");
        firmware.expect_with("two_objects.c", "rootless.o collecting.o libcmmrt.a", "4242 4242");
    }
}

#[test]
fn pinned_procedures_check_only_where_the_stack_could_move() {
    let firmware = firmware(&["pinned.cmm", "pinning.c"]);
    for level in LEVELS {
        let listing = firmware.folder.succeed(&format!("cmmc -S pinned.cmm -mcpu=cortex-m4 {level} -o -"));
        assert_eq!(listing.lines().filter(|line| line.contains("bl") && line.contains("check_pinned")).count(), 1);
        firmware.folder.succeed(&format!("cmmc -c pinned.cmm -mcpu=cortex-m4 {level}"));
        let output = "15 15 15 panic: pinned procedure on a stack that can move\n";
        firmware.expect_with("pinning.c", "pinned.o libcmmrt.a", output);
    }
}

#[test]
fn an_entry_reaches_its_frame_however_large_its_stack_is() {
    let firmware = firmware(&["pinned.cmm"]);
    let bytes = |stack: u32| {
        firmware.folder.succeed(&format!("cmmc -c pinned.cmm -Os -fentry-stack={stack}"));
        let sizes = firmware.folder.succeed("arm-none-eabi-size pinned.o");
        sizes.lines().nth(1).unwrap().split_whitespace().next().unwrap().parse::<u32>().unwrap()
    };
    let (near, far) = (bytes(512), bytes(1 << 20));
    // Each of the entries moves sp further, and keeps its callees' Sp in a word.
    assert!(far <= near + 3 * 28, "{near} and {far} bytes");
}

/// The instructions of `f` in an image.
fn code_of_f(source: &str) -> String {
    let folder = Workspace::new();
    folder.write("a.cmm", source).succeed("cmmc a.cmm");
    // `--disassemble=f` stops in the vector table when `f` comes first.
    let listing = folder.succeed("arm-none-eabi-objdump -d a.elf");
    listing.split("\n\n").find(|part| part.contains("<f>:")).expect("the image has `f`").to_owned()
}

#[test]
fn a_global_noinline_procedure_is_not_specialised() {
    let source = "noinline f(W_ a, W_ b) { return (a * b); } main() { (W_ x) = call f(6, 7); return (x); }";
    assert!(code_of_f(source).contains("mul"));
    assert!(!code_of_f(&format!("static {source}")).contains("mul"));
}

#[test]
fn a_leaf_saves_registers_only_for_a_caller_that_holds_values() {
    let loads: String = "abcdeghi".chars().map(|name| format!("W_ {name} = %volatile W_[p]; ")).collect();
    let source = |result: &str| {
        format!(
            "noinline f(W_ p) {{ {loads} return (((((((i * h) ^ g) * e) ^ d) * c) ^ b) * a); }}
             noinline caller(W_ p, W_ k) {{ (W_ x) = call f(p); return (x + {result}); }}
             main() {{ jump caller(0, 2); }}"
        )
    };
    assert!(!code_of_f(&source("1")).contains("push"));
    assert!(code_of_f(&source("k")).contains("push"));
}
