//! Where a debugger can find the source's variables once the optimiser has been at work. Only `-g` makes a trace.
//!
//! Nothing in the code stands for a variable, so a trace cannot change the code. It has two parts instead. A *view*
//! says which value of the first SSA form each variable has at one place in the source, and never changes. A *claim*
//! says that a value of the present form stands for one of those. An instruction finds its view by its span.
//!
//! ```text
//! y = x + 1;          at `y * 2`, the view has x = v1 and y = v2
//! return (y * 2);     if v2 is replaced by v7, the claim on v2 moves to v7
//! ```
//!
//! A claim holds as a use would: it means the value as it was last computed. So a value that dies, or only moves, needs
//! no care, and `Replacements` and `Duplicator` do the rest, but for three things that a pass reports (`tracing.rs`):
//!
//! - `untrace`: a value keeps its number but changes its meaning.
//! - `blur`: an instruction now runs where its line would not, or also for another line.
//! - `lose_stores`: the frame no longer gets all that the source stores there.

use std::ops::Range;
use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::{Span, Value, Variable};

/// The instructions that one procedure may visit to find the views in which claims hold.
const REGION_WORK: usize = 4_000_000;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct View(u32);
entity_impl!(View, "view");

/// What the first SSA form says of a procedure's variables.
#[derive(Debug, Default)]
pub struct SourceViews {
    /// The words of variables that a view has values for, ascending.
    pub words: Vec<(Variable, u8)>,
    pub views: PrimaryMap<View, Vec<Option<Value>>>,
    pub by_span: FxHashMap<Span, View>,
    /// The parameters as they arrive.
    pub entry: View,
    /// What holds anywhere: the variables that are assigned just once.
    pub settled: View,
    /// The values that are at a constant distance from the entry Sp.
    pub frame_addresses: FxHashMap<Value, i32>,
    /// The same for each `Storage::Reserved`.
    pub reserved: FxHashMap<Variable, i32>,
}

pub type Region = Arc<FxHashSet<View>>;

#[derive(Clone, Debug)]
pub struct ValueClaim {
    /// Of the first SSA form.
    pub source: Value,
    /// The only views in which it holds, if the value has several definitions by now.
    pub(super) region: Option<Region>,
}

impl ValueClaim {
    pub fn holds_in(&self, view: View) -> bool {
        self.region.as_ref().is_none_or(|region| region.contains(&view))
    }
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub source: Arc<SourceViews>,
    pub claims: FxHashMap<Value, Vec<ValueClaim>>,
    pub(super) blurred: FxHashSet<Span>,
    /// Offsets from the entry Sp.
    pub(super) lost: FxHashSet<Range<i32>>,
    pub(super) work_left: usize,
}

impl Trace {
    pub fn new(source: SourceViews) -> Self {
        let values: FxHashSet<Value> = source.views.values().flatten().flatten().copied().collect();
        let values = values.into_iter().filter(|value| !source.frame_addresses.contains_key(value));
        let claims = values.map(|source| (source, vec![ValueClaim { source, region: None }])).collect();
        let (blurred, lost) = Default::default();
        Self { source: Arc::new(source), claims, blurred, lost, work_left: REGION_WORK }
    }

    /// Code that is not the procedure's own, such as an inlined callee's, gets the settled view.
    pub fn view_at(&self, span: Span) -> View {
        match self.source.by_span.get(&span) {
            Some(&view) if !self.blurred.contains(&span) => view,
            _ => self.source.settled,
        }
    }

    /// Whether these bytes of the frame get all that the source stores in them.
    pub fn keeps(&self, bytes: Range<i32>) -> bool {
        self.lost.iter().all(|lost| lost.end <= bytes.start || bytes.end <= lost.start)
    }
}
