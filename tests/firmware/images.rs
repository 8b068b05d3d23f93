//! Bootable images: boards, real chips, the vector table and the layout.

use crate::support::{finish, project, qemu};
use crate::workspace::{M4_BOARD, Workspace, printed};

const DATA_AND_BSS: &str = r#"
section "data" { odd: bits8 7; }
section "data" { seven: W_ odd; }
section "bss" { zeros: bits8[1001]; }
section ".noinit" { untouched: W_; }
main() {
  W_ sum = %zx32(bits8[W_[seven]]);
  for (W_ i = 0; i < 1001; i += 1) { sum += %zx32(bits8[zeros + i]); }
  call sleep_ms(2);
  call print_u32(sum);
  return (W_[untouched] & 0xff);
}"#;

#[test]
fn every_board_boots() {
    let folder = Workspace::new();
    folder.write("a.cmm", DATA_AND_BSS);
    let plain = ["mps2-an385", "lm3s6965evb", "stm32vldiscovery"].map(|board| (board, "soft"));
    let with_fpu =
        ["mps2-an386", "mps2-an500", "mps2-an505", "mps3-an547", "netduinoplus2"].map(|board| (board, "hard"));
    for (board, abi) in plain.into_iter().chain(with_fpu) {
        assert_eq!(folder.succeed(&format!("cmmc run a.cmm --timeout 60 --board {board} -mfloat-abi={abi}")), "7");
    }
}

#[test]
fn start_up_fills_data_and_bss_and_leaves_noinit() {
    let folder = Workspace::new();
    folder.write("a.cmm", DATA_AND_BSS).succeed("cmmc a.cmm && arm-none-eabi-readelf -aW a.elf");
    assert_eq!(folder.boot_painted("a.elf", 42), (42, "7".to_owned()));
}

#[test]
fn an_image_needs_no_tool_and_is_the_same_on_any_number_of_cores() {
    let folder = Workspace::new();
    let line = format!("PATH= {} '{}'", env!("CARGO_BIN_EXE_cmmc"), project("samples/pingpong.cmm").display());
    let [one, many] = [1, 5].map(|threads| {
        folder.succeed(&format!("RAYON_NUM_THREADS={threads} {line}"));
        folder.read("pingpong.elf")
    });
    assert!(one == many);
}

#[test]
fn a_bin_is_the_flash_of_the_chip_that_the_options_describe() {
    let folder = Workspace::new();
    let chip = "-mcpu=cortex-m3 --flash 0x08000000:128K --ram 0x20001000:0x1000 --clock 24000000 --console semihosting";
    folder.write("a.cmm", DATA_AND_BSS).succeed(&format!("cmmc a.cmm {chip} && cmmc a.cmm {chip} -o a.bin"));
    folder.succeed("arm-none-eabi-objcopy -O binary a.elf copied.bin && cmp a.bin copied.bin");
    assert_eq!(folder.symbol("a.elf", "__cmm1_machine_stack_bottom"), Some(0x2000_1000));
    assert_eq!(folder.symbol("a.elf", "__cmm1_heap_end"), Some(0x2000_2000));
    assert_eq!(folder.boot("a.bin", "stm32vldiscovery"), printed("7"));
}

#[test]
fn with_no_console_nothing_needs_a_debugger() {
    let folder = Workspace::new();
    let ends =
        ["return (1);", "call exit(2);", "call panic(\"no\");", "call throw(1);", "%volatile W_[0xf0000000] = 0;"];
    for end in ends {
        folder.write("a.cmm", format!("main() {{ call print_str(\"text\"); call print_u32(1); {end} }}"));
        let listing = folder.succeed("cmmc a.cmm --console none && arm-none-eabi-objdump -d a.elf");
        assert!(!listing.contains("bkpt"), "{end}");
    }
    // QEMU with no semihosting, where a `bkpt` would be a fault: the hook resets the chip, which ends the run.
    let hooks = "foreign \"C\" cmm_write(W_ text, W_ length) {
          %volatile W_[0x40004008] = 1;
          for (W_ i = 0; i < length; i += 1) { %volatile W_[0x40004000] = %zx32(bits8[text + i]); }
        }
        foreign \"C\" cmm_exit(W_ status) { %volatile W_[0xe000ed0c] = 0x05fa0004; while (1) { } }
        main() { call panic(\"no\"); }";
    folder.write("a.cmm", hooks).succeed("cmmc a.cmm --console none");
    let line = format!("timeout 60 qemu-system-arm -M {M4_BOARD} -display none -serial stdio -no-reboot -kernel a.elf");
    let finished = folder.run(&line);
    assert_eq!((finished.status, finished.stdout.as_str()), (Some(0), "panic: no\n"));
}

#[test]
fn an_image_that_does_not_fit_says_where_by_how_much_and_what_is_largest() {
    let folder = Workspace::new();
    let source =
        |section, size| format!("section \"{section}\" {{ big: bits8[{size}]; }} main() {{ jump print_str(big); }}");
    folder.write("a.cmm", source("rodata", 200_000)).succeed("cmmc a.cmm -mcpu=cortex-m3 -o a.bin");
    let size = folder.read("a.bin").len();
    folder.succeed(&format!("cmmc a.cmm --board mps2-an385 --flash 0:{size} -w -o a.bin"));
    let line = format!("cmmc a.cmm --board mps2-an385 --flash 0:{}", size - 10);
    folder.fail(&line, 1, &["flash overflows by 10 bytes", "`big` (200000)"]);
    folder.write("a.cmm", source("bss", 1_000_000));
    folder.fail("cmmc a.cmm --board lm3s6965evb", 1, &["RAM overflows by", "`big` (1000000)", "the machine stack"]);
    assert!(!folder.path("a.elf").exists());
    folder.succeed("cmmc run a.cmm --board mps3-an547");
}

#[test]
fn ram_that_only_just_suffices_is_never_overrun() {
    let folder = Workspace::new();
    folder.write("a.cmm", "main() { call print_str(\"ran\"); }").succeed("cmmc a.cmm");
    let variables = folder.symbol("a.elf", "__cmm1_heap_start").unwrap() - 0x2000_0000;
    let outcomes = [0, 16, 24, 128].map(|heap| {
        let finished = folder.run(&format!("cmmc run a.cmm --ram 0x20000000:{}", variables + heap));
        (finished.status.unwrap(), finished.stdout)
    });
    let expected = [(1, ""), (1, ""), (70, "panic: out of memory\n"), (0, "ran")];
    assert_eq!(outcomes, expected.map(|(status, text)| (status, text.to_owned())));
}

#[test]
fn close_deadlines_come_at_any_speed_of_the_processor() {
    let folder = Workspace::new();
    folder.succeed(&format!("cmmc '{}' -o a.elf", project("tests/programs/runtime/close_deadlines.cmm").display()));
    for shift in [4, 6, 7] {
        let mut qemu = qemu(M4_BOARD);
        qemu.args(["-icount", &format!("shift={shift},sleep=off"), "-kernel"]).arg(folder.path("a.elf"));
        assert_eq!(finish(&mut qemu, "").stdout, "ok\n", "shift {shift}");
    }
}

#[test]
fn an_image_holds_only_what_it_uses() {
    let folder = Workspace::new();
    folder.write("a.cmm", "section \"data\" { spare: W_ 1; } unused() { jump recv(spare); } main() { return (3); }");
    folder.succeed("cmmc a.cmm -O0");
    for name in ["spare", "unused", "__cmm1_recv", "__cmm1_systick"] {
        assert_eq!(folder.symbol("a.elf", name), None, "{name}");
    }
    assert_eq!(folder.boot("a.elf", M4_BOARD).0, 3);
}
