//! A procedure's finished instructions, in order: what the back end gives the assembler.

use cranelift_entity::PrimaryMap;

use crate::base::source::Span;
use crate::ir::{Convention, Symbol, Variable, VariableInfo};
use crate::target::{Inst, Label};

#[derive(Clone, Debug)]
pub enum Item {
    Label(Label),
    /// The procedure's symbol: where C enters, or Cmm with its return address in `Sp[0]`.
    PublicEntry,
    /// Where `Callee::Linked` leads. If there is no `PublicEntry`, this is the procedure's symbol; else it has a local
    /// function symbol of its own, unless the two coincide.
    LinkedEntry,
    /// A return point begins here: r7 is this many bytes from its value at the procedure's entry, if that is known.
    ReturnPoint(Option<i32>),
    /// The jump before it stored the next label's address in `Sp[0]`: it is a call, which returns here.
    AfterCall,
    /// The next instruction is the hot target of a branch, which costs a cycle more if it is wide and not 4-aligned.
    /// The assembler widens an earlier instruction, or pads, to spare that.
    Align,
    /// Data among the code.
    Halfword(u16),
    Inst(Inst),
}

#[derive(Clone, Debug)]
pub struct Procedure {
    pub symbol: Symbol,
    pub name: String,
    pub span: Span,
    pub convention: Convention,
    /// Labels are numbered from 0, though not every number need be used.
    pub items: Vec<Item>,
    pub variables: PrimaryMap<Variable, VariableInfo>,
    /// The most machine stack that it takes itself: saved registers, spills, and a C entry's context and Cmm stack.
    pub machine_frame: u32,
    /// The bytes at the top of that frame which hold its caller's registers.
    pub saved_bytes: u32,
    /// How far below its entry sp it clears the stack as it returns.
    pub wiped_bytes: u32,
    /// The bytes of Cmm stack that it and its callees need below its return address, if it is bounded.
    pub stack_need: Option<u32>,
    /// The registers that it may destroy, for a `Convention::Leaf`.
    pub clobbers: u16,
    /// It jumps or returns through a pointer, which its code does not tell from an ordinary return; or it is the
    /// runtime's, and threads or continuations run under it.
    pub jumps_indirectly: bool,
}
