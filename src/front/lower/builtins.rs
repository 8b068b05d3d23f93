//! The names that every file knows: registers, and the runtime's procedures and constants.

use super::ghc;
use crate::base::diagnostic::Diagnostic;
use crate::front::check::{self, Handling, Returns};
use crate::front::syntax::ast::{Name, Type};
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

/// The error for declaring something under a register's name.
pub fn refuse_as_name(name: &Name) -> Option<Diagnostic> {
    let whose = match Register::named(&name.text) {
        Some(_) => "a register",
        None => ghc::is_register(&name.text).then_some("one of GHC's registers")?,
    };
    let message = format!("`{}` is {whose}, so nothing else can have that name", name.text);
    Some(Diagnostic::error(name.span, message).help("choose another name"))
}

/// A procedure of the runtime that programs may call.
pub struct Service {
    pub name: &'static str,
    /// How many words it gives, if it returns.
    pub results: Option<usize>,
}

impl Service {
    pub fn promise(&self, symbol: Symbol) -> check::Service {
        let gives = |words: usize| Returns::Words(words, (words > 0).then_some(Type::Bits32));
        let may_scan = matches!(
            self.name,
            "gc_alloc"
                | "gc_collect"
                | "for_each_root"
                | "resume"
                | "suspend"
                | "yield"
                | "join"
                | "join_for"
                | "sleep_ms"
                | "sleep_until"
                | "send"
                | "recv"
                | "recv_for"
                | "select"
                | "sem_wait"
                | "sem_wait_for"
        );
        check::Service {
            symbol,
            returns: self.results.map_or(Returns::Never, gives),
            handling: Handling::of(self.name),
            may_scan,
        }
    }
}

const fn gives(results: usize, name: &'static str) -> Service {
    Service { name, results: Some(results) }
}

const fn never_returns(name: &'static str) -> Service {
    Service { name, results: None }
}

#[rustfmt::skip]
const SERVICES: &[Service] = &[
    gives(1, "spawn"), gives(1, "spawn_fixed"), gives(1, "join"), gives(2, "join_for"), gives(0, "detach"),
    gives(0, "cancel"), gives(0, "yield"), gives(0, "sleep_ms"), gives(0, "sleep_until"), gives(1, "now_ms"),
    gives(1, "chan_new"), gives(0, "chan_close"), gives(0, "chan_free"), gives(1, "send"), gives(2, "recv"),
    gives(1, "try_send"), gives(2, "try_recv"), gives(3, "recv_for"), gives(3, "select"),
    gives(1, "sem_new"), gives(0, "sem_wait"), gives(1, "sem_wait_for"), gives(0, "sem_signal"), gives(0, "sem_free"),
    gives(1, "cont_new"), gives(0, "cont_free"), gives(2, "resume"), gives(1, "suspend"),
    gives(2, "try"), never_returns("throw"), gives(0, "set_stack_limit"),
    gives(1, "alloc"), gives(0, "free"), gives(1, "heap_used"), gives(0, "for_each_root"),
    gives(1, "gc_init"), gives(1, "gc_alloc"), gives(0, "gc_collect"), gives(1, "gc_live"), gives(0, "gc_root"),
    gives(1, "spawn_gc"), gives(1, "chan_new_gc"), gives(0, "dump_threads"),
    gives(0, "print_str"), gives(0, "print_char"), gives(0, "print_u32"), gives(0, "print_i32"), gives(0, "print_hex"),
    never_returns("exit"), never_returns("panic"),
];

const CONSTANTS: [(&str, i32); 4] =
    [("FOREVER", -1), ("STACK_OVERFLOW", -4), ("OUT_OF_MEMORY", -8), ("CANCELLED", -12)];

pub fn service(name: &str) -> Option<&'static Service> {
    SERVICES.iter().find(|service| service.name == name)
}

pub fn constant(name: &str) -> Option<u32> {
    CONSTANTS.iter().find(|constant| constant.0 == name).map(|constant| constant.1 as u32)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    let registers = ["Sp", "SpLim", "SpTop", "Hp", "HpLim"];
    SERVICES.iter().map(|service| service.name).chain(CONSTANTS.map(|constant| constant.0)).chain(registers)
}

/// Whether the firmware may replace this function of the runtime.
pub fn is_hook(name: &str) -> bool {
    matches!(name, "cmm_write" | "cmm_idle" | "cmm_exit" | "cmm_wake")
}

/// Comparing two names takes the product of their lengths.
const LONGEST_MISSPELLING: usize = 100;

/// The candidate that a misspelt name most likely stands for.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_MISSPELLING {
        return None;
    }
    let tolerance = (name.len() / 3).max(1);
    let lower_case = name.to_ascii_lowercase();
    candidates
        .filter(|&candidate| candidate != name && candidate.len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&lower_case, &candidate.to_ascii_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= tolerance && distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}
