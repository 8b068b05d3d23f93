//! The Make and CMake samples, and `cmmc::Build`.

use crate::linking::Firmware;
use crate::workspace::{M4_BOARD, Workspace, printed};

#[test]
fn make_builds_and_follows_a_change_of_a_structure() {
    let folder = Workspace::with_samples();
    let expected = printed("first 3, average 5\nfirst 20, average 23\n");
    folder.succeed("make -C samples/make -j2");
    assert_eq!(folder.boot("samples/make/build/firmware.elf", M4_BOARD), expected);
    folder.succeed("make -C samples/make -q");

    let source = "samples/make/average.cmm";
    folder.write(source, folder.text(source).replace("bits8 channel;", "bits64 channel;"));
    assert!(folder.succeed("make -C samples/make").contains("main.c"));
    assert_eq!(folder.boot("samples/make/build/firmware.elf", M4_BOARD), expected);
}

#[test]
fn cmake_builds_with_the_targets_flags_and_follows_includes() {
    let folder = Workspace::with_samples();
    let source = "samples/cmake/blink.cmm";
    folder.write(source, format!("#include \"colour.h\"\n{}", folder.text(source).replace("\"red\"", "COLOUR")));
    folder.write("samples/board/colour.h", "#define COLOUR \"red\"\n");
    folder.succeed("cmake -S samples/cmake -B 'the build' --toolchain toolchain.cmake -DCMAKE_BUILD_TYPE=MinSizeRel");
    folder.succeed("cmake --build 'the build'");
    let expected = "red 100%\ngreen 100%\nred 50%\nred 33%\ngreen 50%\ngreen 33%\n";
    assert_eq!(folder.boot("the build/firmware.elf", M4_BOARD), printed(expected));

    assert!(!folder.succeed("cmake --build 'the build'").contains("Building"));
    folder.write("samples/board/colour.h", "#define COLOUR \"amber\"\n").succeed("cmake --build 'the build'");
    assert_eq!(folder.boot("the build/firmware.elf", M4_BOARD), printed(&expected.replace("red", "amber")));
}

#[test]
fn a_build_script_writes_libraries_that_link() {
    let firmware = Firmware::new(Workspace::with(&["hosted.c", "hosted.cmm"]), "m4", "hard");
    let folder = &firmware.folder;
    folder
        .write("outer.cmm", "#if WANTED\n#include <module.h>\n#endif\n")
        .write("inc/module.h", folder.read("hosted.cmm"));
    let mut build = cmmc::Build::new();
    build.file(folder.path("outer.cmm")).include(folder.path("inc")).define("WANTED", None).opt_level("s").debug(true);
    build.target("thumbv7em-none-eabihf").out_dir(folder.path("")).cargo_metadata(false).compile("module");
    firmware.expect_with("hosted.c", "-L. -lmodule -lcmmrt", "220 500500 10 7\n");
    assert!(folder.text("module.h").contains("float halve("));

    // A name of sixteen bytes or more does not fit in an archive's header.
    for name in ["thirteen_char", "fourteen_chars", "fifteen_letters", "éééééé"] {
        build.compile(name);
        folder.succeed(&format!("arm-none-eabi-ar rcD gnu_{name}.a {name}.o && cmp gnu_{name}.a lib{name}.a"));
    }

    let refusal = |build: &mut cmmc::Build| build.try_compile("module").unwrap_err().to_string();
    assert!(refusal(build.clone().target("thumbv6m-none-eabi")).contains("cannot compile for the target"));
    assert!(refusal(build.clone().flag("-mcpu=z80")).contains("z80"));
    folder.write("outer.cmm", "f() { return (1) }");
    assert!(refusal(&mut build).contains("outer.cmm:1:"));
}
