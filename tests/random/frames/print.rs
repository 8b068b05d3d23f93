//! Writes programs as Cmm, many to a file.

use std::collections::BTreeSet;

use super::{Callee, Program, Slot, Statement, Transfer, Word, model};

const PRELUDE: &str = "
section \"bss\" { hash: W_; choices: W_; objects: W_; throws: W_; decoy: W_; target: W_; zero: W_; log: W_[128]; }
#define MIX(word) W_[hash] = W_[hash] * 31 + (word)
#define CHOOSE W_[choices] = %rotl(W_[choices], 1); c = W_[choices] & 1
#define READ(p) if (p == 0) { MIX(0); } else { MIX(W_[p]); }
make() { (P_ p) = call gc_alloc(0, 1); W_[objects] += 1; W_[p] = W_[objects]; return (p); }
inline collect_inlined() { call gc_collect(); W_[target] = 0; call gc_alloc(0, 2); }
noinline collect_deep(W_ n) { if (n == 0) { jump gc_collect(); } call collect_deep(n - 1); W_[target] = n; }
collect_below() { jump collect_deep(W_[zero] + 3); }
noinline nothing() { return (); }
popping() { Sp = Sp + 8; call gc_collect(); return (); }
collect_later() { Sp = Sp - 8; Sp[4] = W_[decoy]; Sp[0] = popping; jump nothing(); }
reusing() { P_ p = Sp[4]; Sp[0] = W_[decoy]; P_[Sp + 4] = p; Sp = Sp - 4; xcall gc_collect(); Sp = Sp + 12; return (); }
collect_in_place() { Sp = Sp - 8; Sp[4] = 0; Sp[0] = reusing; jump nothing(); }
noinline inside(P_ p) { W_[p + 4] = 1; }
collect_in_thread() {
  (P_ p) = call gc_alloc(0, 3);
  (W_ t) = call spawn_gc(inside, p);
  call yield(); call gc_collect();
  (P_ none) = call join(t);
  if (none != 0 || W_[p + 4] != 1) { MIX(1); }
}
next(W_ p, W_ bytes) { return (p + bytes); }
noinline given_back(W_ words) {
  Sp = Sp - 8; Sp[4] = 0;
  (W_ total) = call next(Sp, 4);
  for (W_ i = 0; i < words; i += 1) { Sp = Sp - WDS(W_[zero] + 2); Sp[0] = i; W_[total] += i; }
  Sp = Sp + WDS(2 * words);
  W_ sum = Sp[4];
  Sp = Sp + 8;
  return (sum);
}
noinline regrouped(W_ words) {
  W_ start = Sp, step = WDS(W_[zero] + 4), sum = 0;
  Sp = Sp - step; Sp[0] = 0;
  W_ low = Sp, before = log - start;
  for (W_ i = 0; i < words; i += 1) { Sp = Sp - step; Sp[0] = i; W_[log + WDS(i) + 16 + (low - start)] = i; }
  W_ first = before + start;
  Sp = start;
  for (i = 0; i < words; i += 1) { sum += W_[first + WDS(i)]; }
  return (sum);
}
noinline indexed(W_ words) {
  for (W_ i = 0; i < words; i += 1) { W_[Sp + WDS(i) - 416] = i; }
  W_ sum = 0;
  for (W_ p = Sp - 416; words != 0; p += 4, words -= 1) { sum += W_[p]; }
  return (sum);
}
in_thread(W_ words) { (W_ t) = call spawn(indexed, words); jump join(t); }
";

/// Procedures that collect, each through frames of another kind.
pub const COLLECTORS: [&str; 6] =
    ["gc_collect", "collect_inlined", "collect_below", "collect_later", "collect_in_place", "collect_in_thread"];

/// Procedures that sum the numbers below their argument, by way of a stack that moves or of words below Sp.
pub const STACK_USERS: [&str; 4] = ["given_back", "regrouped", "indexed", "in_thread"];

/// Ways to store `p` at the offset `#`.
pub const STORES: [&str; 6] = [
    "Sp[#] = p;",
    "%volatile P_[Sp + #] = p;",
    "copy = Sp + 64; W_[copy + # - 64] = p;",
    "%release W_[Sp + #] = p;",
    "P_^[Sp + #] = p;",
    "prim %store_relaxed32(Sp + #, p);",
];

/// A program test of these programs, with its directives.
pub fn source(programs: &[Program], flags: &str) -> String {
    let mut printer = Printer { text: format!("// flags: {flags}\n"), seed: 0, labels: 0, throwers: BTreeSet::new() };
    let mut main = "main() {\n  call gc_init(512);\n  (P_ p) = call gc_alloc(0, 1);\n  W_[decoy] = p;\n".to_owned();
    for program in programs {
        let Program { seed, choices, ref procedures } = *program;
        printer.seed = seed;
        printer.line(format!("// out: {}", model::output(program)));
        for (index, body) in procedures.iter().enumerate() {
            printer.line(format!("f{seed}_{index}(P_ p) {{\nP_ kept; W_ c, copy, k;\nSp = Sp - 4; Sp[0] = p;"));
            printer.block(body, 1);
            printer.line("Sp = Sp + 4;\n}".into());
        }
        main += &format!(
            "  W_[hash] = 0; W_[objects] = 0; W_[choices] = {choices}; W_[throws] = {};\n  \
             (p) = call make(); call f{seed}_0(p); call print_hex(W_[hash]); call print_char('\\n');\n",
            model::THROWS
        );
    }
    for (bytes, collects_after) in std::mem::take(&mut printer.throwers) {
        let leave = if collects_after { "jump gc_collect();" } else { "return ();" };
        printer.line(format!(
            "throw_{bytes}_{collects_after}() {{\n  call gc_collect(); W_ c; CHOOSE;\n  \
             if (c && W_[throws] != 0) {{ W_[throws] -= 1; Sp = Sp + {bytes}; {leave} }}\n}}"
        ));
    }
    format!("{PRELUDE}{}{main}}}\n", printer.text)
}

struct Printer {
    text: String,
    seed: u64,
    labels: usize,
    /// How far each raises Sp, and whether it then collects under the handler's map.
    throwers: BTreeSet<(usize, bool)>,
}

impl Printer {
    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    fn labels<const N: usize>(&mut self) -> [String; N] {
        self.labels += N;
        std::array::from_fn(|index| format!("l{}", self.labels - index))
    }

    /// `sp` is the slot that Sp points at.
    fn block(&mut self, statements: &[Statement], sp: Slot) {
        statements.iter().for_each(|statement| self.statement(statement, sp));
    }

    fn around(&mut self, before: String, body: &[Statement], sp: Slot, after: String) {
        self.line(before);
        self.block(body, sp);
        self.line(after);
    }

    fn statement(&mut self, statement: &Statement, sp: Slot) {
        let offset = |slot: Slot| 4 * (sp - slot);
        let [first, second, done] = self.labels();
        match *statement {
            Statement::Store(slot, word, how) => {
                let store = STORES[how].replace('#', &offset(slot).to_string());
                self.line(match word {
                    Word::Object => format!("(p) = call make(); {store}"),
                    Word::CopyOf(from) => format!("p = Sp[{}]; {store}", offset(from)),
                    Word::Null => format!("Sp[{}] = 0;", offset(slot)),
                    Word::Decoy => format!("k = W_[decoy]; {}", store.replace("P_", "W_").replace(" p", " k")),
                });
            }
            Statement::ReadPointer(slot) => self.line(format!("p = Sp[{}]; READ(p)", offset(slot))),
            Statement::ReadDecoy(slot) => self.line(format!("MIX(Sp[{}] - W_[decoy]);", offset(slot))),
            Statement::Transfer(callee, how) => self.transfer(callee, how, sp),
            Statement::Push(words, ref body) => {
                self.around(format!("Sp = Sp - {};", 4 * words), body, sp + words, format!("Sp = Sp + {};", 4 * words));
            }
            Statement::If(ref yes, ref no) => {
                self.around("CHOOSE; if (c) {".into(), yes, sp, "}".into());
                self.around("else {".into(), no, sp, "}".into());
            }
            Statement::Loop(ref body) => {
                let start = "Sp = Sp - 4; for (Sp[0] = 0; Sp[0] < 2; Sp[0] += 1) {";
                self.around(start.into(), body, sp + 1, "} Sp = Sp + 4;".into());
            }
            Statement::Try(ref body, ref handler) => {
                self.around(
                    format!("Sp = Sp - 4; Sp[0] = {first};"),
                    body,
                    sp + 1,
                    format!("Sp = Sp + 4; goto {done};"),
                );
                self.around(format!("{first}: Sp = Sp + 4;"), handler, sp, format!("{done}:"));
            }
            Statement::Retry(ref body) => {
                let start = format!("Sp = Sp - 4; Sp[0] = {first}; jump nothing();\n{first}:");
                self.around(start, body, sp + 1, "Sp = Sp + 4;".into());
            }
            Statement::Fork([ref one, ref other]) => {
                self.around("CHOOSE; Sp = Sp - 4; if (c) {".into(), &one.0, sp + 1, format!("Sp[0] = {first}; }}"));
                self.around("else {".into(), &other.0, sp + 1, format!("Sp[0] = {second}; }}\njump gc_collect();"));
                self.around(format!("{first}:"), &one.1, sp + 1, format!("goto {done};"));
                self.around(format!("{second}:"), &other.1, sp + 1, format!("{done}: Sp = Sp + 4;"));
            }
            Statement::UseStack(user, words) => {
                self.line(format!("(k) = call {}(W_[zero] + {words}); MIX(k);", STACK_USERS[user]));
            }
        }
    }

    fn transfer(&mut self, callee: Callee, how: Transfer, sp: Slot) {
        let below = sp + usize::from(!matches!(how, Transfer::Call | Transfer::CallKeeping));
        let (name, arguments) = match callee {
            Callee::Collector(index) => (COLLECTORS[index].to_owned(), String::new()),
            Callee::Procedure(index, slot) => {
                (format!("f{}_{index}", self.seed), format!("Sp[{}]", 4 * (below - slot)))
            }
            Callee::Thrower(slot) => {
                let (bytes, collects_after) = (4 * (below - slot), self.labels.is_multiple_of(2));
                self.throwers.insert((bytes, collects_after));
                (format!("throw_{bytes}_{collects_after}"), String::new())
            }
        };
        let call = format!("{name}({arguments});");
        let [yes, no, done] = self.labels();
        let either = format!("jump {call}\n{yes}: MIX(1); goto {done};\n{no}: MIX(0);\n{done}:");
        let pushed = match how {
            Transfer::Call => return self.line(format!("call {call}")),
            Transfer::CallKeeping => return self.line(format!("(kept) = call make(); call {call} READ(kept)")),
            Transfer::XCall => format!("xcall {call}"),
            Transfer::IndirectXCall => {
                format!("k = {name} + W_[zero]; xcall (k)({arguments});")
            }
            Transfer::Pair => format!("Sp[0] = {done}; jump {call}\n{done}:"),
            Transfer::Apart => format!("Sp[0] = {done}; if (W_[zero] == 0) {{ jump {call} }} jump nothing();\n{done}:"),
            Transfer::Selected => format!("CHOOSE; Sp[0] = %select(c, {yes}, {no}); {either}"),
            Transfer::Merged => format!("CHOOSE; k = {no}; if (c) {{ k = {yes}; }} Sp[0] = k; {either}"),
        };
        self.line(format!("Sp = Sp - 4; {pushed} Sp = Sp + 4;"));
    }
}
