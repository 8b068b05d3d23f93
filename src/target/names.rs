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
/// A table in flash of the other parts of RAM that start-up fills: see `Fill` in `runtime/image.cmm`.
pub const FILLS_START: &str = "__cmm1_fills_start";
pub const FILLS_END: &str = "__cmm1_fills_end";
pub const VECTOR_TABLE: &str = "__cmm1_vectors";

/// All that the linker defines.
#[rustfmt::skip]
pub const DEFINED: [&str; 11] = [
    DATA_LOAD, DATA_START, DATA_END, BSS_END, HEAP_START, HEAP_END, STACK_BOTTOM, STACK_TOP, FILLS_START, FILLS_END,
    VECTOR_TABLE,
];

/// The handler of reset: a stub that sets the core up, and goes on to the runtime's `reset`.
pub const START: &str = "__cmm1_start";
/// The hook that it calls before anything has used RAM.
pub const EARLY_HOOK: &str = "cmm_early_init";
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
pub const SECURE_FAULT_VECTOR: usize = 7;
pub const PENDSV_VECTOR: usize = 14;
pub const SYSTICK_VECTOR: usize = 15;

/// The vector of `IRQ0_Handler`.
pub const FIRST_INTERRUPT: usize = 16;

/// The most that the architecture allows.
pub const MOST_INTERRUPTS: usize = 496;

/// CMSIS's name for each of the core's own exceptions, and its vector. The other vectors below 16 are reserved.
pub const EXCEPTIONS: [(&str, usize); 11] = [
    ("Reset", RESET_VECTOR),
    ("NMI", NMI_VECTOR),
    ("HardFault", HARD_FAULT_VECTOR),
    ("MemManage", 4),
    ("BusFault", 5),
    ("UsageFault", 6),
    ("SecureFault", SECURE_FAULT_VECTOR),
    ("SVC", 11),
    ("DebugMon", 12),
    ("PendSV", PENDSV_VECTOR),
    ("SysTick", SYSTICK_VECTOR),
];

/// The entry of the vector table that a program's `foreign "C"` procedure of this name goes into, on any chip.
pub fn vector_of(name: &str) -> Option<usize> {
    let exception = name.strip_suffix("_Handler")?;
    let Some(digits) = exception.strip_prefix("IRQ") else {
        return EXCEPTIONS.iter().find(|known| known.0 == exception).map(|known| known.1);
    };
    let number = digits.parse::<usize>().ok().filter(|n| *n < MOST_INTERRUPTS && n.to_string() == digits)?;
    Some(FIRST_INTERRUPT + number)
}

/// Whether a vector is that of a fault.
pub fn is_fault(vector: usize) -> bool {
    (HARD_FAULT_VECTOR..=SECURE_FAULT_VECTOR).contains(&vector)
}

/// How most vendors end the name of an interrupt's handler. The others end it as the core's.
pub const VENDORS_HANDLER: &str = "_IRQHandler";

/// The constants in which a program says how many interrupts its chip has, and which Cortex-M it is.
pub const INTERRUPT_COUNT: &str = "CMM_INTERRUPTS";
pub const CORE_NUMBER: &str = "CMM_CORTEX_M";

/// From `USART1_IRQHandler` to `USART1`.
pub fn interrupt_handled_by(handler: &str) -> Option<&str> {
    handler.strip_suffix(VENDORS_HANDLER).or(handler.strip_suffix("_Handler"))
}

/// From `USART1` to `USART1_IRQn`.
pub fn interrupt_constant(interrupt: &str) -> String {
    format!("{interrupt}_IRQn")
}

/// The reverse.
pub fn interrupt_numbered_by(constant: &str) -> Option<&str> {
    constant.strip_suffix("_IRQn")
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
