//! Threads in C, and priorities in firmware: on a vector, and in the tasks of a kernel.

use crate::linking::{Firmware, GCC};
use crate::support::project;
use crate::workspace::Workspace;

/// On PendSV, on a spare interrupt, and in tasks.
const HOSTS: [&str; 3] = ["-DVECTOR=-2", "-DVECTOR=21", "-DKERNEL"];

fn firmware(core: &str, abi: &str) -> Firmware {
    let programs = ["c_threads.c", "c_threads.cmm", "c_priorities.c", "any_priorities.c", "urgent_calls.cmm"];
    let others = ["misuses.c", "breach.cmm", "any_program.c", "checks.h", "hosts.h", "kernel.h"];
    Firmware::new(Workspace::with(&[&programs[..], &others].concat()), core, abi)
}

fn c_threads_run(firmware: &Firmware) {
    firmware.cmmc("-c c_threads.cmm -o module.o").cmmc("-c urgent_calls.cmm");
    firmware.expect_with("c_threads.c", "module.o libcmmrt.a", "1_42_0.25_9_ok\n");
    for host in HOSTS {
        firmware.compile_c(&format!("{GCC} {host}"), "c_priorities.c any_priorities.c");
        firmware.expect("c_priorities.o libcmmrt.a", "mMhnlLmMhn");
        firmware.expect("any_priorities.o urgent_calls.o libcmmrt.a", "ok\n");
    }
}

#[test]
fn c_threads_and_priorities_run_on_the_m3() {
    c_threads_run(firmware("m3", "soft").cmmc("runtime"));
}

#[test]
fn c_threads_and_priorities_run_on_the_m7() {
    c_threads_run(firmware("m7", "hard").cmmc("runtime"));
}

#[test]
fn c_threads_and_priorities_run_on_the_m33() {
    c_threads_run(firmware("m33", "hard").cmmc("runtime -Os"));
}

#[test]
fn a_soft_float_archive_keeps_the_floats_of_c_threads() {
    let firmware = firmware("m4", "hard");
    firmware.folder.succeed("cmmc runtime -mcpu=cortex-m4 -mfloat-abi=soft");
    c_threads_run(&firmware);
}

#[test]
fn no_thread_is_left_half_woken() {
    let firmware = Firmware::m4(&["inversions.c", "checks.h", "hosts.h", "kernel.h"]);
    firmware.cmmc("runtime");
    for host in HOSTS {
        firmware.compile_c(&format!("{GCC} {host}"), "inversions.c");
        firmware.expect("inversions.o libcmmrt.a", "ok\n");
    }
}

#[test]
fn a_lower_task_can_be_preempted_in_a_tick_or_a_send() {
    let firmware = Firmware::m4(&["outsiders.c", "checks.h", "kernel.h"]);
    firmware.cmmc("runtime");
    for options in ["", "-DUSES_TASKS"] {
        firmware.compile_c(&format!("{GCC} {options}"), "outsiders.c");
        firmware.expect("outsiders.o libcmmrt.a", "ok\n");
    }
}

#[test]
fn the_tests_of_call_c_pass_against_the_archive() {
    let firmware = firmware("m4", "hard");
    firmware.cmmc("runtime").compile_c(GCC, "any_program.c");
    for name in ["cancellation", "every_way_to_block", "print_waits", "roots", "unwinding"] {
        firmware.expect_of_program(&project(&format!("tests/programs/c_calls/{name}.cmm")));
    }
}

#[test]
fn mistakes_of_the_firmware_are_panics() {
    let firmware = firmware("m4", "soft");
    firmware.cmmc("runtime").cmmc("-c breach.cmm");
    let urgent = |function| format!("cmm_use_tasks(), cmm_thread_spawn({function}, 0, 512, 1), cmm_poll_at(1)");
    for (misuse, cause) in [
        ("cmm_thread_spawn(allocates, 0, 512, 1)", "priorities need cmm_use_vector or cmm_use_tasks"),
        ("cmm_use_vector(-2), cmm_thread_spawn(allocates, 0, 512, 1)", "cmm_vector must be in the vector table itself"),
        ("cmm_use_vector(-1)", "no such vector"),
        ("cmm_use_vector(400)", "no such vector"),
        ("cmm_use_vector(-2), cmm_use_tasks()", "both cmm_use_vector and cmm_use_tasks"),
        ("cmm_poll_at(1)", "cmm_poll_at needs cmm_use_tasks, and a priority above 0"),
        ("cmm_use_tasks(), cmm_poll_at(0)", "cmm_poll_at needs cmm_use_tasks, and a priority above 0"),
        (&urgent("polls"), "cmm_poll_at while its threads run"),
        (&urgent("allocates"), "heap or collector used above priority 0"),
        ("cmm_use_tasks(), start_breach(), cmm_poll_at(1)", "heap or collector used above priority 0"),
        (&urgent("starts"), "heap or collector used above priority 0"),
        (&urgent("polls_lowest"), "heap or collector used above priority 0"),
        ("cmm_thread_sleep_ms(1)", "blocking outside a thread"),
        ("cmm_thread_run(overflows, 0, 64)", "stack overflow"),
    ] {
        firmware.compile_c(&format!("{GCC} '-DMISUSE={misuse}'"), "misuses.c");
        assert_eq!(firmware.outcome("misuses.o breach.o libcmmrt.a"), (70, format!("panic: {cause}\n")), "{misuse}");
    }
}
