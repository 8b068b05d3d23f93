//! The names that an image's linker defines, and those that it looks for.
//!
//! RAM holds, upwards: the machine stack, so that overflowing it damages no data; data; bss; the heap. Every bound is a
//! multiple of 4, those of the stack and the heap are multiples of 8, and bss begins where data ends.

/// Where in flash the first contents of data are.
pub const DATA_LOAD: &str = "__cmm1_data_load";
pub const DATA_START: &str = "__cmm1_data_start";
/// Also where bss begins.
pub const DATA_END: &str = "__cmm1_data_end";
pub const BSS_END: &str = "__cmm1_bss_end";
pub const HEAP_START: &str = "__cmm1_heap_start";
pub const HEAP_END: &str = "__cmm1_heap_end";
pub const STACK_BOTTOM: &str = "__cmm1_machine_stack_bottom";
pub const STACK_TOP: &str = "__cmm1_machine_stack_top";

/// All that the linker defines.
pub const DEFINED: [&str; 8] =
    [DATA_LOAD, DATA_START, DATA_END, BSS_END, HEAP_START, HEAP_END, STACK_BOTTOM, STACK_TOP];

/// The runtime's handler of reset.
pub const RESET: &str = "__cmm1_reset";
/// The runtime's handler of every exception that has no other.
pub const FAULT: &str = "__cmm1_fault";
/// The runtime's handler of SysTick, if the program needs a clock. It calls any handler of the program's own.
pub const SYSTICK: &str = "__cmm1_systick";

/// The handler through which an interrupt pre-empts threads: PendSV's in an image that has priorities.
pub const PENDSV: &str = "__cmm1_pendsv";
/// The same in `libcmmrt.a`, for the firmware to put in a vector.
pub const VECTOR: &str = "cmm_vector";
/// Where that handler enters the runtime, as its sources spell it.
pub const PREEMPTION: &str = "enter_from_exception";

/// The runtime's C entries under which threads run, as its sources spell them.
pub const THREAD_HOSTS: [&str; 4] = ["reset", "cmm_run", "cmm_poll", "cmm_thread_run"];

/// The only procedure of the runtime that calls a Cmm procedure which it is given.
pub const TRY: &str = "__cmm1_try";

/// Which argument this procedure of the runtime runs on a stack of its own, if it does.
pub fn started_argument(name: &str) -> Option<usize> {
    match name {
        "__cmm1_spawn" | "__cmm1_spawn_fixed" | "__cmm1_spawn_gc" | "__cmm1_cont_new" => Some(0),
        "__cmm1_spawn_at" => Some(1),
        _ => None,
    }
}

pub const SPAWN_AT: &str = "__cmm1_spawn_at";
pub const RAISE_PRIORITY: &str = "__cmm1_raise_priority";

/// The runtime's procedures that run at a priority before and after its threads, so that no thread calls them there.
pub const RUN_AT_ANY_PRIORITY: [&str; 4] =
    ["__cmm1_enter_level", "__cmm1_enter_from_thread", "__cmm1_enter_from_exception", "__cmm1_thread_end"];

/// Runs a continuation under whichever entry calls it.
pub const RESUME: &str = "resume";

/// Runs its first argument, a C function, on a machine stack of its own.
pub const CALL_C: &str = "__cmm1_call_c";

/// The stubs that it needs.
pub const SWITCH_STACKS: &str = "__cmm1_switch_stacks";
pub const CALL_ON_STACK: &str = "__cmm1_call_on_stack";
pub const SAVE_FLOATS: &str = "__cmm1_save_floats";
pub const LOAD_FLOATS: &str = "__cmm1_load_floats";

pub const RESET_VECTOR: usize = 1;
pub const NMI_VECTOR: usize = 2;
pub const HARD_FAULT_VECTOR: usize = 3;
pub const PENDSV_VECTOR: usize = 14;
pub const SYSTICK_VECTOR: usize = 15;

/// The vector of `IRQ0_Handler`.
const FIRST_INTERRUPT: usize = 16;

/// The most interrupts that the architecture allows.
const INTERRUPTS: usize = 496;

/// The entry of the vector table that a program's `foreign "C"` procedure of this name goes into.
pub fn vector_of(name: &str) -> Option<usize> {
    Some(match name.strip_suffix("_Handler")? {
        "Reset" => RESET_VECTOR,
        "NMI" => NMI_VECTOR,
        "HardFault" => HARD_FAULT_VECTOR,
        "MemManage" => 4,
        "BusFault" => 5,
        "UsageFault" => 6,
        "SecureFault" => 7,
        "SVC" => 11,
        "DebugMon" => 12,
        "PendSV" => PENDSV_VECTOR,
        "SysTick" => SYSTICK_VECTOR,
        other => {
            let digits = other.strip_prefix("IRQ")?;
            let number = digits.parse::<usize>().ok().filter(|n| *n < INTERRUPTS && n.to_string() == digits)?;
            FIRST_INTERRUPT + number
        }
    })
}

/// Whether a program's procedure of this name handles an exception.
pub fn is_handler(name: &str) -> bool {
    vector_of(name).is_some()
}

/// Whether it handles a fault, from `HardFault` to `SecureFault`.
pub fn is_fault_handler(name: &str) -> bool {
    vector_of(name).is_some_and(|vector| (HARD_FAULT_VECTOR..=7).contains(&vector))
}

#[test]
fn each_vector_has_one_name() {
    assert_eq!(vector_of("SysTick_Handler"), Some(15));
    assert_eq!(vector_of("IRQ8_Handler"), Some(24));
    assert_eq!(vector_of("IRQ495_Handler"), Some(511));
    for other in ["IRQ08_Handler", "IRQ+8_Handler", "IRQ496_Handler", "IRQ_Handler", "SysTick"] {
        assert_eq!(vector_of(other), None, "{other}");
    }
}
