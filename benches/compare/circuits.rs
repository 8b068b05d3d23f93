//! Boolean circuits as straight-line code: words spilled, as Stoffelen's paper counts them, and cycles against C.
//!
//! A circuit's lines are `a = b ^ c`, `a = b & c` and `a = rand()`. Names that begin with s are its outputs.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use crate::cycles::disassemble;
use crate::row;
use crate::support::{boot, cmmc, files_under, succeed};
use crate::tables::{Table, ratio};
use crate::tools::{Caller, cmm_compiler, stem};

/// How many inputs and outputs the paper's code has in registers.
const IN_REGISTERS: usize = 8;
/// The return address, and Sp out and back in.
const CONVENTION_WORDS: u64 = 3;

#[derive(Default)]
struct Circuit {
    /// The result, an operand, the operator and the other operand.
    gates: Vec<[String; 4]>,
    /// The inputs and then the random words.
    sources: Vec<String>,
    random_words: usize,
    outputs: Vec<String>,
}

pub fn table(folder: &Path) -> Table {
    let mut table = vec![row!["circuit", "spills, -O1", "-O2", "-O3", "cycles, -O3", "best C", "cycle ratio"]];
    for path in files_under(folder, "txt") {
        let circuit = Circuit::read(&fs::read_to_string(&path).unwrap());
        let scratch = tempfile::tempdir().unwrap();
        let [greedy, short, long] = ["-O1", "-O2", "-O3"].map(|level| circuit.spills(level, scratch.path()));
        let (own, best, fastest) = circuit.cycles(scratch.path());
        table.push(row![stem(&path), greedy, short, long, own, format!("{best} ({fastest})"), ratio(own, best)]);
    }
    assert!(table.len() > 1, "{} holds no .txt file", folder.display());
    table
}

impl Circuit {
    fn read(text: &str) -> Self {
        let mut circuit = Self::default();
        let mut random = Vec::new();
        for line in text.to_lowercase().replace(';', " ").lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [result, "=", call, ..] if call.starts_with("rand") => random.push(result.to_owned()),
                // A complement that follows is free, as in the paper.
                [result, "=", a, op @ ("^" | "&"), b, ..] => circuit.gates.push([result, a, op, b].map(String::from)),
                _ => {}
            }
        }
        let results: Vec<String> = circuit.gates.iter().map(|gate| gate[0].clone()).collect();
        let operands = circuit.gates.iter().flat_map(|[_, a, _, b]| [a, b]);
        circuit.sources = operands.filter(|name| !results.contains(name) && !random.contains(name)).cloned().collect();
        circuit.outputs = results.into_iter().filter(|name| name.starts_with('s')).collect();
        for names in [&mut circuit.sources, &mut circuit.outputs] {
            // Masked values come first, so they are the ones in registers.
            names.sort_by_key(|name| (!name.ends_with('m'), name.clone()));
            names.dedup();
        }
        circuit.random_words = random.len();
        circuit.sources.extend(random);
        circuit
    }

    /// The sources' values, and then room for the outputs.
    fn memory(&self) -> Vec<u32> {
        let scrambled = (1..=self.sources.len() as u32).map(|index| index.wrapping_mul(0x9e37_79b9).rotate_left(index));
        scrambled.chain(self.outputs.iter().map(|_| 0)).collect()
    }

    fn initialiser(&self) -> String {
        self.memory().iter().map(|word| format!("{word:#x}, ")).collect()
    }

    fn expected(&self) -> String {
        let mut values: HashMap<&String, u32> = self.sources.iter().zip(self.memory()).collect();
        for [result, a, op, b] in &self.gates {
            values.insert(result, if op == "&" { values[a] & values[b] } else { values[a] ^ values[b] });
        }
        self.outputs.iter().map(|name| format!("{:08x}", values[name])).collect()
    }

    /// Statements in either language, with all but the first `skipped` sources and outputs in memory.
    fn body(&self, word: &str, cell: fn(usize) -> String, skipped: usize) -> String {
        let loads =
            self.sources.iter().enumerate().skip(skipped).map(|(i, name)| format!("{word} {name} = {};\n", cell(i)));
        let gates = self.gates.iter().map(|[result, a, op, b]| format!("{word} {result} = {a} {op} {b};\n"));
        let outputs = (self.sources.len()..).zip(&self.outputs).skip(skipped);
        loads.chain(gates).chain(outputs.map(|(i, name)| format!("{} = {name};\n", cell(i)))).collect()
    }

    /// A masked circuit must be computed as it is written.
    fn modifier(&self) -> &str {
        if self.random_words > 0 { "exact" } else { "" }
    }

    fn spills(&self, level: &str, scratch: &Path) -> u64 {
        let in_memory = self.sources.len() > IN_REGISTERS || self.outputs.len() > IN_REGISTERS;
        let pointer = |text: &str| if in_memory { text.to_owned() } else { String::new() };
        let inputs = self.sources.iter().take(IN_REGISTERS);
        let parameters = pointer("W_ io, ") + &inputs.clone().map(|name| format!("W_ {name}, ")).collect::<String>();
        let arguments = pointer("io, ") + &(0..inputs.len()).map(|i| cmm_cell(i) + ", ").collect::<String>();
        let results = self.outputs.iter().take(IN_REGISTERS).cloned().collect::<Vec<_>>();
        let stored = (results.len()..self.outputs.len()).map(|index| cmm_cell(self.sources.len() + index));
        let prints: String =
            results.iter().cloned().chain(stored).map(|word| format!("call print_hex({word});\n")).collect();
        let (results, body) = (results.join(", "), self.body("W_", cmm_cell, IN_REGISTERS));
        let text = format!(
            "section \"data\" {{ cells: W_[] {{ {} }}; }}\n\
             {} noinline circuit({parameters}) {{\n{body}return ({results});\n}}\n\
             main() {{\nW_ io = cells;\nW_ {results};\n({results}) = call circuit({arguments});\n{prints}}}\n",
            self.initialiser(),
            self.modifier(),
        );
        let (source, image) = (scratch.join("registers.cmm"), scratch.join("registers.elf"));
        fs::write(&source, text).unwrap();
        succeed(cmmc().args([level, "--board", "mps2-an385"]).arg(&source).arg("-o").arg(&image));
        assert_eq!(boot(&image, "mps2-an385"), (0, self.expected()));

        let code = disassemble(&image, Some("circuit"));
        assert!(code.len() + IN_REGISTERS >= self.gates.len(), "the symbol does not span the circuit");
        let moved: u64 = code.iter().filter(|inst| inst.loads() || inst.stores()).map(|inst| inst.words()).sum();
        let saves_lr = code.iter().find(|inst| inst.operands.contains("lr")).is_some_and(|inst| inst.stores());
        moved - self.random_words as u64 - CONVENTION_WORDS - u64::from(saves_lr)
    }

    /// cmmc's cycles, the best C build's, and which that is.
    fn cycles(&self, scratch: &Path) -> (u64, u64, String) {
        let write = |name: &str, text: String| {
            fs::write(scratch.join(name), text).unwrap();
            scratch.join(name)
        };
        let (first, end) = (self.sources.len(), self.memory().len());
        let main = format!(
            "#include \"board.h\"\nvoid circuit(uint32_t *);\nuint32_t io[] = {{ {} }};\n\
             int main(void) {{ circuit(io); for (int i = {first}; i < {end}; i++) board_print_hex(io[i]); return 0; }}\n",
            self.initialiser()
        );
        let caller = Caller::new(&write("main.c", main), "circuit");
        let c =
            format!("void circuit(unsigned *io) {{\n{}}}\n", self.body("unsigned", |index| format!("io[{index}]"), 0));
        let cmm = format!("{} foreign \"C\" circuit(W_ io) {{\n{}}}\n", self.modifier(), self.body("W_", cmm_cell, 0));
        let best = caller.best_of_c(&write("circuit.c", c));
        let own = caller.measure(&mut cmm_compiler("-O3"), &write("circuit.cmm", cmm)).run;
        assert!(own.output == self.expected() && best.output == own.output, "a wrong result");
        (own.cycles, best.cycles, best.fastest)
    }
}

fn cmm_cell(index: usize) -> String {
    format!("W_[io + {}]", 4 * index)
}
