//! What makes an image safe on a real chip: its vector table, its start-up, its console and its files.

use crate::debugging::gdb;
use crate::support::{STRICT_MEMORY, TIMEOUT, finish, strict_qemu};
use crate::workspace::{M4_BOARD, Workspace, printed};

fn words(folder: &Workspace, source: &str, options: &str) -> Vec<u32> {
    folder
        .write("a.cmm", source)
        .succeed(&format!("for out in a.elf a.bin; do cmmc a.cmm --console none {options} -o $out; done"));
    folder.read("a.bin").as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

#[test]
fn the_table_has_a_vector_for_each_interrupt_that_the_chip_may_have() {
    let folder = Workspace::new();
    let other = "--flash 0x8000000:64K";
    for (source, options, interrupts) in [
        ("", "", 32),
        ("", "--board netduinoplus2", 96),
        ("", other, 240),
        ("", &format!("{other} -mcpu=cortex-m33"), 480),
        ("const CMM_INTERRUPTS = 35;", other, 48),
        ("", "--interrupts 0", 0),
        ("foreign \"C\" IRQ8_Handler() { }", "--interrupts 3", 9),
        ("", "--flash 0x8000100:64K -w", 48),
    ] {
        let image = words(&folder, &format!("{source} main() {{ }}"), options);
        let handlers = ["__cmm1_fault", "IRQ8_Handler"].map(|name| folder.symbol("a.elf", name).map(|it| it | 1));
        assert_eq!(
            image[16..].iter().take_while(|&&word| handlers.contains(&Some(word))).count(),
            interrupts,
            "{options}"
        );
        assert_eq!([image[8], image[9], image[10], image[13]], [0; 4]);
    }
    folder.fail("cmmc a.cmm --flash 0x8000100:64K --console none -Werror", 1, &["aligned for only 48 interrupts"]);
    folder.fail("cmmc a.cmm --flash 0x8000100:64K --interrupts 49", 1, &["need a multiple of 0x200"]);
}

#[test]
fn with_flash_at_0_no_chip_is_locked_unless_the_program_says_so() {
    let folder = Workspace::new();
    let sum = |image: &[u32]| image[..8].iter().fold(0u32, |sum, &word| sum.wrapping_add(word));
    // With the LPC's strongest protection at every word of its constants.
    let magic = "const W_ table[] = { #ALL }; main() { return (table[%volatile W_[0x20000000]]); }"
        .replace("#ALL", &"0x43218765, ".repeat(60));
    for (source, options) in
        [("main() { }", ""), (&magic, "--interrupts 0 -Os"), ("main() { }", "--flash 0:64K -mcpu=cortex-m33")]
    {
        let image = words(&folder, source, options);
        assert_eq!((sum(&image), &image[0x100..0x104]), (0, &[!0, !0, !0, 0xffff_fffe][..]), "{options}");
        assert!([!0, image[16]].contains(&image[0x2fc / 4]), "{options}");
    }
    let own = "section \".sum\" at 0x1c { W_ 7; } section \".crp\" at 0x2fc { W_ 8; } section \".fsec\" at 0x40c { bits8 9; } main() { }";
    let image = words(&folder, own, "");
    assert_eq!([image[7], image[0x2fc / 4], image[0x102], image[0x103]], [7, 8, !0, 0xffff_ff09]);
    let image = words(&folder, "foreign \"C\" SecureFault_Handler() { } main() { }", "--board mps3-an547");
    assert_eq!(folder.symbol("a.elf", "SecureFault_Handler").map(|it| it | 1), Some(image[7]));
}

fn run_strictly(folder: &Workspace, source: &str, options: &str) -> (i32, String) {
    folder
        .write("a.cmm", source)
        .succeed(&format!("cmmc a.cmm --board {M4_BOARD} --console semihosting {STRICT_MEMORY} {options}"));
    let finished = finish(&mut strict_qemu(M4_BOARD, TIMEOUT, &folder.path("a.elf")), "");
    (finished.status.unwrap_or(-1), finished.stdout)
}

#[test]
fn the_strict_machine_is_strict() {
    let folder = Workspace::new();
    for access in ["W_ x = %volatile W_[0];", "%volatile W_[main & ~3] = 0;", "%volatile W_[0x2000fffc] = 0;"] {
        let (status, output) = run_strictly(&folder, &format!("main() {{ {access} }}"), "");
        assert!(status == 70 && output.starts_with("panic: fault at 0x0001"), "{access}: {output}");
    }
    let junk = "section \".noinit\" { junk: W_; } main() { return (W_[junk] != 0); }";
    assert_eq!(run_strictly(&folder, junk, "").0, 1);
}

const STATE_OF_THE_CORE: &str = r#"
section ".noinit" { seen: W_[2]; }
static volatile W_ variable = 5;
foreign "C" cmm_early_init() {
  (W_ masked) = prim %mrs("PRIMASK");
  W_[seen] = masked;
  W_[seen + 4] = variable != 5;
}
main() {
  (W_ primask) = prim %mrs("PRIMASK");
  (W_ basepri) = prim %mrs("BASEPRI");
  (W_ faultmask) = prim %mrs("FAULTMASK");
  (W_ control) = prim %mrs("CONTROL");
  W_ left = primask | basepri | faultmask | control & 3 | %volatile W_[0xe000e010] & 3 | %volatile W_[0xe000ed10];
  left |= %volatile W_[0xe000e100] | %volatile W_[0xe000e200] | %volatile W_[0xe000ed04] >> 12 | %volatile W_[0xe000ed20];
  left |= %volatile W_[0xe000ed14] ^ 0x200;
#ifdef __ARM_FP
  left |= %volatile W_[0xe000ef34] >> 30 ^ 3 | %volatile W_[0xe000ef3c];
#endif
  print("{:x} {:x} {} {} {}", left, %volatile W_[0xe000ed08], W_[seen], W_[seen + 4], variable);
}"#;

#[test]
fn start_up_undoes_what_a_bootloader_left_and_calls_the_hook_before_it_fills_ram() {
    let folder = Workspace::new();
    for options in ["-O0", "-Os -mfloat-abi=hard"] {
        assert_eq!(run_strictly(&folder, STATE_OF_THE_CORE, options), printed("0 10000 1 1 5"));
    }
}

#[test]
fn nothing_touches_ram_before_the_hook() {
    // The hook takes away the MPU, under which this image's RAM cannot be used.
    let source = "foreign \"C\" cmm_early_init() { %volatile W_[0xe000ed94] = 0; prim %dsb(); prim %isb(); } main() { print(\"ran\"); }";
    assert_eq!(run_strictly(&Workspace::new(), source, "--ram 0x20000000:32K"), printed("ran"));
}

#[test]
fn overflowing_the_machine_stack_is_a_panic_where_anything_can_tell() {
    let folder = Workspace::new();
    let source =
        "foreign \"C\" deep(W_ n) { return (deep(n + 1) ^ %volatile W_[0xe000ed00]); } main() { return (deep(0)); }";
    let panic = (70, "panic: machine stack overflow\n".to_owned());
    assert_eq!(run_strictly(&folder, source, "-O0"), panic);
    // MSPLIM stops it, with RAM below.
    folder.succeed("cmmc a.cmm -O0 --board mps2-an505 --ram 0x38010000:64K");
    assert_eq!(folder.boot("a.elf", "mps2-an505"), panic);
}

#[test]
fn defaults_that_suit_only_qemu_draw_warnings() {
    let folder = Workspace::new();
    let chip = "--flash 0x8000000:64K";
    let hook = "foreign \"C\" cmm_write(W_ text, W_ length) { %volatile W_[0x40004000] = length; }";
    let product = "static volatile W_ a; main() { (W_ high, W_ low) = prim %umaal(a, a, a, a); a = high ^ low; }";
    for (source, options, phrase, cure) in [
        ("main() { }", chip, "needs a debugger in order to print", "--console rtt"),
        ("main() { }", "-o a.hex", "needs a debugger in order to print", "--console semihosting"),
        (&format!("{hook} main() {{ }}"), chip, "needs a debugger in order to exit", "--console none"),
        ("main() { sleep_ms(1); }", &format!("{chip} --console none"), "clock is not known", "--clock 8000000"),
        (product, &format!("{chip} --console none"), "that a Cortex-M3 lacks", "-mcpu=cortex-m4"),
        ("main() { }", "--console none -o a.uf2", "names no family", "--uf2-family 0x57755a57"),
        ("main() { }", "-Wl,-Tchip.ld", "`-Wl,-Tchip.ld` has no effect", "-w"),
    ] {
        folder.write("a.cmm", source).fail(&format!("cmmc a.cmm {options} -Werror"), 1, &[phrase]);
        folder.succeed(&format!("cmmc a.cmm {options} {cure}"));
    }
}

/// Finds the block as a probe with no symbols does, and empties its ring.
const PROBE: &str = r#"python
import struct
def drain(mode):
    memory = gdb.selected_inferior()
    block = memory.search_memory(0x20000000, 0x10000, b"SEGGER RTT\0\0\0\0\0\0")
    assert block == int(gdb.parse_and_eval("(unsigned) &_SEGGER_RTT"))
    up, down, name, ring, size, written, read = struct.unpack("<7I", memory.read_memory(block + 16, 28))
    assert (up, down, bytes(memory.read_memory(name, 9))) == (1, 0, b"Terminal\0")
    text = bytes(memory.read_memory(ring, size)) * 2
    print("<<" + text[read:read + (written - read) % size].decode() + ">>")
    memory.write_memory(block + 40, struct.pack("<2I", written, mode))
end
"#;

#[test]
fn a_probe_reads_the_rtt_console() {
    let folder = Workspace::new();
    let source = "noinline pause() { prim %nop(); }
        main() { print(\"one {}\", 2); pause(); print(\"this is too long for it\"); pause(); print(\"0123456789abcdefgh\"); panic(\"no\"); }";
    folder.write("a.cmm", source).succeed("cmmc a.cmm -g --console rtt -DCMM_RTT_BYTES=16");
    assert!(!folder.succeed("arm-none-eabi-objdump -d a.elf").contains("bkpt"));
    // Once the probe has asked it to, the program waits at a full ring.
    let waiting = "stepi 900\npython drain(2)\n".repeat(2);
    let commands = format!("{PROBE}break pause\ncontinue\npython drain(1)\ncontinue\npython drain(2)\n{waiting}");
    let output = gdb(&folder, "a.elf", &commands);
    let read: String =
        output.split("<<").skip(1).filter_map(|rest| Some(format!("{}|", rest.split_once(">>")?.0))).collect();
    assert_eq!(read, "one 2|this is too lon|0123456789abcde|fghpanic: no\n|");
}

const SCATTERED: &str =
    "section \".far\" at 0x800fff8 { W_[] { 1, 2, 3, 4 }; } section \".kept.noinit\" at 0x8000300 { W_[64]; }
    section \"data\" { count: W_ 5; } main() { return (%volatile W_[count]); }";

#[test]
fn hex_and_uf2_files_have_the_bytes_of_the_elf_file() {
    let folder = Workspace::new();
    folder.write("a.cmm", SCATTERED);
    folder.succeed("for out in a.elf a.bin a.HEX a.uf2; do cmmc a.cmm --board netduinoplus2 --console none --uf2-family 7 -o $out; done");
    folder.succeed("arm-none-eabi-objcopy -I ihex -O binary --gap-fill 0xff a.HEX hex.bin && cmp a.bin hex.bin");
    folder.succeed("arm-none-eabi-objcopy -O binary a.elf elf.bin");
    let (raw, of_elf) = (folder.read("a.bin"), folder.read("elf.bin"));
    assert!(
        raw.len() == of_elf.len()
            && raw.iter().zip(of_elf).all(|(&own, other)| own == other || (own, other) == (0xff, 0))
    );
    assert!(!folder.text("a.HEX").contains(":1003"), "the noinit section is written");

    let (mut flash, file) = (vec![0xff; raw.len().next_multiple_of(256)], folder.read("a.uf2"));
    for (number, block) in (0..).zip(file.chunks(512)) {
        let word = |index: usize| u32::from_le_bytes(block[4 * index..][..4].try_into().unwrap());
        let head = [0x0a32_4655, 0x9e5d_5157, 0x2000, 256, number, file.len() as u32 / 512, 7, 0x0ab1_6f30];
        assert_eq!([0, 1, 2, 4, 5, 6, 7, 127].map(word), head);
        assert_ne!(word(3), 0x800_0300);
        flash[word(3) as usize - 0x800_0000..][..256].copy_from_slice(&block[32..288]);
    }
    assert!(flash.starts_with(&raw));
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let folder = Workspace::new();
    folder.write("a.cmm", "section \".otp\" { W_ 1; } main() { }").write("a.srec", "old");
    folder.fail("cmmc a.cmm -o a.srec", 2, &["does not write `.srec`"]);
    folder.fail("cmmc run a.cmm -o a.dfu", 2, &["does not write `.dfu`"]);
    folder.fail("cmmc -c a.cmm -o a.hex", 2, &["holds an image"]);
    folder.fail("cmmc -c a.cmm --map a.map", 2, &["is for an image"]);
    assert_eq!(folder.text("a.srec"), "old");
    let memory = "FLASH : o = 0x8000000, l = 64K RAM : o = 0x20000000, l = 8K OTP (r) : o = 0x1fff7800, l = 512";
    folder.write("a.ld", format!("MEMORY {{ {memory} }}")).succeed("cmmc a.cmm -T a.ld --console none -o a.hex");
    folder.fail("cmmc a.cmm -T a.ld -o a.bin", 1, &["cannot hold the bytes at 0x1fff7800"]);
}

#[test]
fn the_map_has_every_symbol_of_the_image() {
    let folder = Workspace::new();
    folder.write("a.cmm", SCATTERED);
    let map = folder.succeed("cmmc a.cmm --board netduinoplus2 --map -");
    let rows = Vec::from_iter(map.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    for symbol in folder.succeed("arm-none-eabi-nm -S a.elf").lines() {
        let [address, size, _, name] = Vec::from_iter(symbol.split(' '))[..] else { continue };
        assert!(
            rows.contains(&format!("0x{address} {} {name}", u32::from_str_radix(size, 16).unwrap())),
            "{symbol}\n{map}"
        );
    }
    assert!(rows.contains(&"0x0800fff8 16 0x0800fff8 .far".to_owned()), "{map}");
}
