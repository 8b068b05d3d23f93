//! Stands in for the parts of the compiler that are not on main yet.

pub mod lower {
    use crate::{diagnostic::Diagnostics, ir::*, options::Options, syntax::ast};
    pub struct CEntry {
        pub symbol: Symbol,
        pub parameters: Vec<(String, ast::Type)>,
        pub result: Option<ast::Type>,
    }
    pub struct Lowered {
        pub module: Module,
        pub unbounded: (),
        pub c_entries: Vec<CEntry>,
        pub passes_c_floats: bool,
    }
    pub fn lower_program(_: &[ast::File], _: &[ast::File], _: &Options, _: &mut Diagnostics) -> Option<Lowered> {
        panic!("lowering is not built yet")
    }
}

pub mod check {
    pub fn explain_unbounded(_: &crate::ir::Globals, _: &(), _: crate::ir::Symbol) -> String {
        String::new()
    }
}
