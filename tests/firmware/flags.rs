//! The flags that C projects give every compiler.

use crate::support::{files_under, project};
use crate::workspace::Workspace;

#[test]
fn flags_that_mean_nothing_change_nothing() {
    let folder = Workspace::new();
    let idle = "-std=gnu11 -gdwarf-2 -Wshadow -Wno-unused -Werror=format -Wl,--gc-sections -Wa,-adhln -fno-common -ffreestanding \
                --specs=nano.specs -mfpu=auto -Werror -Wno-error";
    folder.write("a.cmm", "#warning\nf(W_ x) { return (x + 1); }");
    assert_eq!(
        folder.run(&format!("cmmc -c a.cmm {idle} -o idle.o && cmmc -c a.cmm && cmp a.o idle.o")).status,
        Some(0)
    );
    for flag in ["-fpic", "-fpack-struct", "-mbig-endian", "-mcpu=cortex-m4+crypto"] {
        folder.fail(&format!("cmmc -c a.cmm {flag}"), 2, &["error"]);
    }
}

#[test]
fn system_folders_come_last_and_first_files_first() {
    let folder = Workspace::new();
    folder
        .write("system/a.h", "system")
        .write("system/b.h", "b")
        .write("own/a.h", "own")
        .write("own/second.h", "second");
    folder
        .write("first.h", "#pragma once\n#define X first\nX")
        .write("a.cmm", "#include \"first.h\"\n#include <a.h>\n#include <b.h>\nX");
    let text = folder.succeed("cmmc -E -isystem system -Iown -include first.h -includesecond.h a.cmm -MF a.d");
    assert_eq!(
        Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))),
        ["first", "second", "own", "b", "first"]
    );
    assert!(folder.text("a.d").starts_with("a.o: first.h"));
    folder.fail("cmmc -c -include gone.h a.cmm", 1, &["cannot read `gone.h`"]);
}

#[test]
fn preprocessed_text_keeps_its_tokens_and_lines() {
    let folder = Workspace::new();
    folder.write(
        "a \"b\".cmm",
        "#define MINUS -\n#define JOIN(a, b) a##b\nf(W_ x) {\n  return (x-MINUS x MINUS-JOIN(1, 2));\n\n  y = 1;\n}",
    );
    let text = folder.succeed("cmmc -E a*.cmm | tee out.i");
    assert_eq!(text, "#line 3 \"a \\x22b\\x22.cmm\"\nf(W_ x) {\n  return (x- - x - - 12);\n\n  y = 1;\n}\n");
    folder.fail("cmmc -c out.i --error-format=short", 1, &["a \"b\".cmm:6:3: error"]);
    folder.write("b.cmm", "#error no").write("out.i", "old").fail("cmmc -E b.cmm -o out.i", 1, &["#error no"]);
    assert_eq!(folder.text("out.i"), "old");
}

#[test]
fn preprocessed_samples_give_the_same_objects() {
    let folder = Workspace::new();
    for sample in files_under(&project("samples"), "cmm") {
        let (sample, cmmc) = (sample.display(), "cmmc -c -w -O0 -mcpu=cortex-m4");
        folder
            .succeed(&format!("{cmmc} -E '{sample}' -o a.i && {cmmc} a.i && {cmmc} '{sample}' -o b.o && cmp a.o b.o"));
    }
}

#[test]
fn suffixes_take_instructions_from_a_core() {
    let folder = Workspace::new();
    folder.write(
        "a.cmm",
        "f(W_ a, float64 x, float32 y) { (W_ hi, W_ lo) = prim %umaal(a, a, a, a); return (hi, lo, x * x, y * y); }",
    );
    for (options, wanted) in [
        ("-mcpu=cortex-m55", [true, true, true]),
        ("-mcpu=cortex-m55+nodsp+nomve", [false, true, true]),
        ("-mcpu=cortex-m7+nofp.dp", [true, true, false]),
        ("-mcpu=cortex-m33+nofp+nodsp", [false, false, false]),
        ("-mcpu=cortex-m7 -mfpu=fpv4-sp-d16 -mfpu=auto", [true, true, true]),
    ] {
        let listing = folder.succeed(&format!(
            "cmmc -S a.cmm -mfloat-abi=softfp {options} && arm-none-eabi-as a.s && sed 's/@.*//' a.s"
        ));
        assert_eq!(["\tumaal", "vmul.f32", "vmul.f64"].map(|mnemonic| listing.contains(mnemonic)), wanted, "{options}");
    }
    folder.fail("cmmc -c a.cmm -mcpu=cortex-m4+nofp -mfloat-abi=hard", 2, &["`+nofp` says that there is none"]);
}

/// The C library's `memcpy` makes unaligned accesses.
#[test]
fn an_object_without_unaligned_accesses_has_its_own_block_routines() {
    let folder = Workspace::with_samples();
    let source = "static bits8 a[64], b[64];
        foreign \"C\" check(W_ n) {
          prim %memset(&a[1], 7, n, 1); prim %memcpy(&b[2], &a[1], n, 1); prim %memmove(&b[3], &b[2], n, 1); prim %memcpy(&b[1], &a[2], 6, 1);
          (W_ order) = prim %memcmp(&b[1], &a[2], n - 1, 1);
          return (order != 0);
        }";
    let main = "int check(int); int main(void) { *(volatile int *) 0xe000ed14 |= 8; return check(40); }";
    folder.write("a.cmm", source).write("main.c", main);
    let link = "arm-none-eabi-gcc -mcpu=cortex-m4 -nostartfiles -Isamples/board -T samples/board/mps2.ld samples/board/startup.c main.c a.o -o a.elf";
    for level in ["0", "2", "s"] {
        let undefined = folder
            .succeed(&format!("cmmc -c a.cmm -mno-unaligned-access -O{level} && {link} && arm-none-eabi-nm -u a.o"));
        assert_eq!((folder.boot("a.elf", "mps2-an386").0, &*undefined), (0, ""), "-O{level}");
    }
}
