//! The names that every file knows: registers, and the runtime's procedures and constants.

use super::ghc;
use crate::base::{Diagnostic, Scalar};
use crate::front::check::Callers::{self, Any, Lowest, LowestOrDying, Threads, ThreadsOrPolling};
use crate::front::check::{self, Handling, Returns};
use crate::front::syntax::ast::Name;
use crate::ir::Symbol;
use crate::target::abi::REGISTER_WORDS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Register {
    Sp,
    SpLim,
    SpTop,
    /// `Hp` or `HpLim`, by the name of the runtime's word that holds it.
    Heap(&'static str),
    /// `R1` is 0.
    Argument(usize),
}

impl Register {
    pub fn named(name: &str) -> Option<Register> {
        Some(match name {
            "Sp" => Register::Sp,
            "SpLim" => Register::SpLim,
            "SpTop" => Register::SpTop,
            "Hp" => Register::Heap("hp"),
            "HpLim" => Register::Heap("hp_lim"),
            _ => {
                let digits = name.strip_prefix('R').filter(|digits| !digits.starts_with('0'))?;
                Register::Argument(digits.parse::<usize>().ok().filter(|&number| number <= REGISTER_WORDS)? - 1)
            }
        })
    }
}

impl std::fmt::Display for Register {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Register::Sp => out.write_str("Sp"),
            Register::SpLim => out.write_str("SpLim"),
            Register::SpTop => out.write_str("SpTop"),
            Register::Heap(word) => out.write_str(if *word == "hp" { "Hp" } else { "HpLim" }),
            Register::Argument(index) => write!(out, "R{}", index + 1),
        }
    }
}

/// The error for declaring something under a register's name.
pub fn refuse_as_name(name: &Name) -> Option<Diagnostic> {
    let whose = match Register::named(&name.text) {
        Some(_) => "a register",
        None => ghc::register_help(&name.text).map(|_| "one of GHC's registers")?,
    };
    let message = format!("`{}` is {whose}, so nothing else can have that name", name.text);
    Some(Diagnostic::error(name.span, message).help("choose another name"))
}

/// A procedure of the runtime that programs may call.
pub struct ServiceEntry {
    pub name: &'static str,
    /// How many words it gives, if it returns.
    pub results: Option<usize>,
    /// It may scan for roots, or let other code run that does.
    may_scan: bool,
    callers: Callers,
}

impl ServiceEntry {
    /// `printing_waits` says that the program has named `print_to`.
    pub fn promise(&self, symbol: Symbol, printing_waits: bool) -> check::Service {
        let prints = self.name.starts_with("print_") && self.name != "print_to" || self.name.starts_with("format_");
        let may_scan = self.may_scan || prints && printing_waits;
        let gives = |words: usize| Returns::Words(words, (words > 0).then_some(Scalar::Bits32));
        let returns = self.results.map_or(Returns::Never, gives);
        check::Service { symbol, returns, handling: Handling::of(self.name), may_scan, callers: self.callers }
    }
}

const fn gives(results: usize, name: &'static str, callers: Callers) -> ServiceEntry {
    ServiceEntry { name, results: Some(results), may_scan: false, callers }
}

const fn scans(results: usize, name: &'static str, callers: Callers) -> ServiceEntry {
    ServiceEntry { may_scan: true, ..gives(results, name, callers) }
}

const fn prints(name: &'static str) -> ServiceEntry {
    gives(0, name, Any)
}

const fn never_returns(name: &'static str) -> ServiceEntry {
    ServiceEntry { name, results: None, may_scan: false, callers: Any }
}

#[rustfmt::skip]
const SERVICES: &[ServiceEntry] = &[
    gives(1, "spawn", Lowest), gives(1, "spawn_fixed", Lowest), gives(1, "spawn_at", Lowest),
    scans(1, "join", Lowest), scans(2, "join_for", Lowest), gives(0, "detach", Lowest),
    gives(0, "cancel", Threads), scans(0, "yield", Threads),
    gives(1, "raise_priority", Any), gives(0, "restore_priority", Any),
    gives(1, "now_ms", Any), scans(0, "sleep_ms", ThreadsOrPolling(0)), scans(0, "sleep_until", Threads),
    gives(1, "now_us", Any), scans(0, "sleep_us", ThreadsOrPolling(0)), scans(0, "sleep_until_us", Threads),
    gives(1, "chan_new", Lowest), gives(0, "chan_close", Threads), gives(0, "chan_free", Lowest),
    scans(1, "send", Threads), gives(1, "try_send", Any), scans(2, "send_for", ThreadsOrPolling(2)),
    scans(2, "recv", Threads), gives(2, "try_recv", Any), scans(3, "recv_for", ThreadsOrPolling(1)),
    scans(3, "select", ThreadsOrPolling(2)), scans(3, "select_after", ThreadsOrPolling(2)),
    gives(1, "sem_new", Lowest), gives(0, "sem_free", Lowest), gives(0, "sem_signal", Any),
    scans(0, "sem_wait", Threads), scans(1, "sem_wait_for", ThreadsOrPolling(1)),
    gives(1, "cont_new", Lowest), gives(0, "cont_free", Lowest), scans(2, "resume", Lowest), scans(1, "suspend", Lowest),
    gives(2, "try", Any), never_returns("throw"), gives(0, "set_stack_limit", Any),
    gives(1, "alloc", Lowest), gives(0, "free", Lowest), gives(1, "heap_used", Lowest),
    scans(0, "for_each_root", Lowest), gives(1, "gc_init", Lowest), scans(1, "gc_alloc", Lowest),
    scans(0, "gc_collect", Lowest), gives(1, "gc_live", Lowest), gives(0, "gc_root", Lowest),
    gives(1, "spawn_gc", Lowest), gives(1, "chan_new_gc", Lowest), gives(0, "dump_threads", LowestOrDying),
    prints("print_str"), prints("print_char"), prints("print_u32"), prints("print_i32"), prints("print_hex"),
    scans(2, "call_c", Lowest), gives(0, "print_to", Threads),
    never_returns("exit"), never_returns("panic"),
];

/// What `print` calls, which no program can name.
#[rustfmt::skip]
const FORMATTERS: &[ServiceEntry] = &[
    prints("format_text"), prints("format_char"), prints("format_u32"), prints("format_i32"),
    prints("format_u64"), prints("format_i64"), prints("format_bits32"), prints("format_bits64"),
    prints("format_f32"), prints("format_f64"), prints("format_shortest_f32"), prints("format_shortest_f64"),
];

const CONSTANTS: [(&str, i32); 4] =
    [("FOREVER", -1), ("STACK_OVERFLOW", -4), ("OUT_OF_MEMORY", -8), ("CANCELLED", -12)];

pub fn service(name: &str) -> Option<&'static ServiceEntry> {
    SERVICES.iter().find(|service| service.name == name)
}

/// What is promised of a procedure of the runtime that a program's code may call, by name or through `print`.
pub fn promised(name: &str) -> Option<&'static ServiceEntry> {
    service(name).or_else(|| FORMATTERS.iter().find(|formatter| formatter.name == name))
}

pub fn constant(name: &str) -> Option<u32> {
    CONSTANTS.iter().find(|constant| constant.0 == name).map(|constant| constant.1 as u32)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    let registers = ["Sp", "SpLim", "SpTop", "Hp", "HpLim"];
    let services = SERVICES.iter().map(|service| service.name);
    services.chain(CONSTANTS.map(|constant| constant.0)).chain(registers).chain(["print", "sizeof", "offsetof"])
}

/// Whether the firmware may replace this function of the runtime.
pub fn is_hook(name: &str) -> bool {
    matches!(name, "cmm_write" | "cmm_idle" | "cmm_exit" | "cmm_wake" | "cmm_wake_at")
}

/// Whether a function of the archive gives way to the firmware's own of that name. All but the first release's do, since
/// firmware may have had their names before the runtime did.
pub fn is_weak(name: &str) -> bool {
    const STRONG: [&str; 8] = [
        "cmm_init",
        "cmm_run",
        "cmm_start",
        "cmm_poll",
        "cmm_tick",
        "cmm_try_send",
        "cmm_sem_signal",
        "cmm_last_panic",
    ];
    name.starts_with("cmm_") && !STRONG.contains(&name)
}

/// Hooks too, but only to a program that supplies its clock. To any other they are ordinary names.
pub const CLOCK_HOOKS: [&str; 2] = ["cmm_clock_count", "cmm_clock_alarm"];

/// Longer names get no suggestion, since an edit distance takes quadratic time.
const LONGEST_MISSPELLING: usize = 100;

/// The candidate that a misspelt name most likely stands for.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_MISSPELLING {
        return None;
    }
    let tolerance = (name.len() / 3).max(1);
    let lower_case = name.to_ascii_lowercase();
    let similar = candidates.filter(|&other| other != name && other.len().abs_diff(name.len()) <= tolerance);
    let ranked = similar.map(|other| (strsim::osa_distance(&lower_case, &other.to_ascii_lowercase()), other));
    let (distance, nearest) = ranked.min()?;
    (distance <= tolerance && distance < name.len()).then_some(nearest)
}
