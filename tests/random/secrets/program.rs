//! Programs that move a key through helpers, frames, blocks of data and pointers, and their text.

/// The words of every buffer.
pub const WORDS: u32 = 8;
pub const TABLE: [u32; WORDS as usize] = [5, 2, 7, 0, 3, 6, 1, 4];
pub const BLOCKS: usize = 4;
/// Of which the first two are parameters.
pub const VARIABLES: usize = 6;

pub struct Program {
    pub seed: u64,
    /// The key's block has a `secret` field, public memory is read through `public` ones, and frames are local arrays.
    pub is_typed: bool,
    /// Callees come first. The last is the entry, whose first variable is the key.
    pub procedures: Vec<Procedure>,
}

pub struct Procedure {
    pub is_secret: bool,
    pub inlining: &'static str,
    pub body: Vec<Statement>,
    pub result: Expression,
}

#[derive(Clone)]
pub enum Pointer {
    Parameter(usize),
    Block(usize),
    Frame,
    Table,
    /// A block whose first word the key was put in unseen, so that only a `secret` procedure may be given it.
    /// Any other reads it by its `secret` field.
    Key,
    /// The address that `Statement::Link` last stored.
    Linked,
    /// The address that `Statement::Point` last got back from a helper.
    Returned,
}

pub enum Expression {
    Constant(u32),
    Variable(usize),
    Load {
        from: Pointer,
        index: Box<Expression>,
        is_public: bool,
    },
    /// One of `+ ^ * < / %`.
    Binary(char, Box<Expression>, Box<Expression>),
    Select(Box<[Expression; 3]>),
}

#[derive(Clone, Copy)]
pub enum Transfer {
    Call,
    /// Through a helper that jumps to the callee.
    Jump,
    /// The same, with the arguments past the tenth word.
    ManyWords,
}

pub enum Statement {
    Assign(usize, Expression),
    Store(Pointer, Expression, Expression),
    Exchange(usize, Pointer, Expression),
    Copy {
        to: Pointer,
        from: Pointer,
        words: Expression,
    },
    Link(Pointer),
    Point(Pointer),
    /// Gives a variable a value that waits in a slot of Sp during an xcall.
    Park(usize, Expression),
    If(Expression, Vec<Statement>),
    Twice(Vec<Statement>),
    Call {
        result: usize,
        callee: usize,
        transfer: Transfer,
        pointers: [Pointer; 2],
        values: [Expression; 2],
    },
}

const HELPERS: &str = r#"
struct Kept { secret W_ words[WORDS]; };
struct Open { public W_ words[WORDS]; };
section "rodata" { table: W_[] { TABLE }; }
noinline second(W_ a, W_ b) { return (b); }
noinline nothing() { return (); }
noinline secret_of(secret W_ x) { return (x); }
show(W_ x) { call print_hex(x); jump print_char('\n'); }
"#;

const PARAMETERS: &str = "W_ p0, W_ p1, W_ v0, W_ v1";

/// One source file that runs each program with this key, and prints a line for it.
pub fn source(programs: &[&Program], key: u32) -> String {
    let mut text = HELPERS.replace("TABLE", &TABLE.map(|word| word.to_string()).join(", "));
    text = text.replace("WORDS", &WORDS.to_string());
    text += &format!("section \"data\" {{ input: W_ {key}; }}\n");
    let mut main = String::new();
    for program in programs {
        let (name, entry) = (format!("s{}_", program.seed), program.procedures.len() - 1);
        let printer = Printer {
            name: &name,
            is_typed: program.is_typed,
            marks_public: program.procedures.iter().any(|each| each.is_secret),
        };
        text += &printer.data(key);
        // What nothing calls is left out, since cmmc would take it to be called from outside with any pointers.
        let mut procedures = format!("// Entered by call {name}{entry}(...).\n");
        for (index, procedure) in program.procedures.iter().enumerate().rev() {
            for (suffix, definition) in printer.procedure(index, procedure) {
                if procedures.contains(&format!(" {name}{index}{suffix}(")) {
                    procedures += &definition;
                }
            }
        }
        text += &procedures;
        main += &format!("  (hash) = call {name}{entry}({name}b0, {name}b1, key, 3);\n");
        for block in 0..BLOCKS {
            main +=
                &format!("  for (i = 0; i < {WORDS}; i += 1) {{ hash = hash * 31 + W_[{name}b{block} + WDS(i)]; }}\n");
        }
        main += "  call show(%declassify(hash));\n";
    }
    format!("{text}main() {{\n  W_ hash, i;\n  (W_ key) = call secret_of(W_[input]);\n{main}}}\n")
}

struct Printer<'a> {
    name: &'a str,
    is_typed: bool,
    marks_public: bool,
}

impl Printer<'_> {
    fn data(&self, key: u32) -> String {
        let name = self.name;
        let block = |block| format!("section \"bss\" {{ {name}b{block}: W_[{WORDS}]; }}\n");
        (0..BLOCKS).map(block).collect::<String>()
            + &match self.is_typed {
                true => format!("static Kept {name}key[1] = {{ {{ {{ {key} }} }} }};\n"),
                false => format!("section \"data\" {{ {name}key: W_[{WORDS}] {{ {key} }}; }}\n"),
            }
            + &format!("section \"data\" {{ {name}link: W_ {name}b0; }}\n")
            + &format!(
                "{name}park(W_ x) {{ Sp = Sp - 8; Sp[4] = x; xcall nothing(); x = Sp[4]; Sp = Sp + 8; return (x); }}\n"
            )
    }

    /// The helpers that jump to a procedure, and then itself, each with the end of its name.
    fn procedure(&self, index: usize, procedure: &Procedure) -> [(&'static str, String); 3] {
        let (name, secret) = (format!("{}{index}", self.name), if procedure.is_secret { "secret" } else { "" });
        let padding: String = (0..9).map(|word| format!("W_ a{word}, ")).collect();
        let (body, result) = (self.block(&procedure.body), self.expression(&procedure.result));
        let jump = format!("{PARAMETERS}) {{ jump {name}(p0, p1, v0, v1); }}\n");
        let frame = match self.is_typed {
            true => format!("W_ room[{WORDS}] = {{ 0 }};\nframe = room;\nOpen *open_frame = frame, *open_p1 = p1;\n{{"),
            false => format!("reserve {WORDS} = frame {{\nprim %memset(frame, 0, WDS({WORDS}), 4);"),
        };
        let itself = format!(
            "{} {secret} {name}({PARAMETERS}) {{\n\
             W_ v2 = 0, v3 = 1, v4 = 2, v5 = 3, frame, returned = p0;\n\
             {frame}\n{body}return ({result});\n}}\n}}\n",
            procedure.inlining
        );
        [("_jump", format!("{name}_jump({jump}")), ("_many", format!("{name}_many({padding}{jump}")), ("", itself)]
    }

    fn block(&self, statements: &[Statement]) -> String {
        statements.iter().map(|statement| self.statement(statement) + "\n").collect()
    }

    fn statement(&self, statement: &Statement) -> String {
        let (name, value, pointer) = (self.name, |e| self.expression(e), |p| self.pointer(p));
        match statement {
            Statement::Assign(to, e) => format!("v{to} = {};", value(e)),
            Statement::Store(to, index, e) => format!("{} = {};", self.word(to, index), value(e)),
            Statement::Exchange(old, at, e) => format!("(v{old}) = prim %xchg32({}, {});", pointer(at), value(e)),
            Statement::Copy { to, from, words } => {
                format!("prim %memmove({}, {}, WDS({} % {WORDS}), 4);", pointer(to), pointer(from), value(words))
            }
            Statement::Link(to) => format!("W_[{name}link] = {};", pointer(to)),
            Statement::Point(to) => format!("(returned) = call second(table, {});", pointer(to)),
            Statement::Park(to, e) => format!("(v{to}) = call {name}park({});", value(e)),
            Statement::If(condition, body) => format!("if ({} & 1) {{\n{}}}", value(condition), self.block(body)),
            Statement::Twice(body) => format!("for (W_ i = 0; i < 2; i += 1) {{\n{}}}", self.block(body)),
            Statement::Call { result, callee, transfer, pointers: [p0, p1], values: [v0, v1] } => {
                let start = match transfer {
                    Transfer::Call => "(",
                    Transfer::Jump => "_jump(",
                    Transfer::ManyWords => "_many(0, 1, 2, 3, 4, 5, 6, 7, 8, ",
                };
                let arguments = [pointer(p0), pointer(p1), value(v0), value(v1)].join(", ");
                format!("(v{result}) = call {name}{callee}{start}{arguments});")
            }
        }
    }

    fn pointer(&self, pointer: &Pointer) -> String {
        match pointer {
            Pointer::Parameter(index) => format!("p{index}"),
            Pointer::Block(block) => format!("{}b{block}", self.name),
            Pointer::Frame => "frame".into(),
            Pointer::Table => "table".into(),
            Pointer::Key => format!("{}key", self.name),
            Pointer::Linked => format!("{}W_[{}link]", if self.marks_public { "%public " } else { "" }, self.name),
            Pointer::Returned => "returned".into(),
        }
    }

    fn word(&self, pointer: &Pointer, index: &Expression) -> String {
        format!("W_[{} + WDS({} % {WORDS})]", self.pointer(pointer), self.expression(index))
    }

    fn expression(&self, expression: &Expression) -> String {
        let text = |e| self.expression(e);
        match expression {
            Expression::Constant(word) => word.to_string(),
            Expression::Variable(variable) => format!("v{variable}"),
            Expression::Load { from: from @ Pointer::Key, index, .. } => {
                format!("{}->words[{} % {WORDS}]", self.pointer(from), text(index))
            }
            Expression::Load { from: from @ (Pointer::Frame | Pointer::Parameter(1)), index, is_public: true }
                if self.is_typed =>
            {
                format!("open_{}->words[{} % {WORDS}]", self.pointer(from), text(index))
            }
            Expression::Load { from, index, is_public } => {
                format!("{}{}", if *is_public { "%public " } else { "" }, self.word(from, index))
            }
            Expression::Binary(operator, a, b) => format!("({} {operator} {})", text(a), text(b)),
            Expression::Select(all) => format!("%select({} & 1, {}, {})", text(&all[0]), text(&all[1]), text(&all[2])),
        }
    }
}
