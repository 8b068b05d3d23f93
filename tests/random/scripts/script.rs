//! A script: procedures that are each a straight run of calls of the runtime, and that each run at most once.

pub const FOREVER: i32 = -1;
pub const STACK_OVERFLOW: i32 = -4;
pub const CANCELLED: i32 = -12;

/// Numbers a script's procedures. The thread or continuation that runs one goes by the same number.
pub type Proc = usize;
/// Numbers a script's steps in the order in which they begin. A channel or semaphore goes by the step that made it.
pub type StepNumber = usize;
pub type Priority = usize;

pub const PRIORITIES: usize = 8;

/// Which call spawns a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Plain,
    Fixed,
    Gc,
    At(Priority),
}

/// Where a channel or a semaphore is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Heap,
    /// In the heap, and its values are roots.
    Gc,
    Data,
}

/// What keeps threads from pre-empting during a burst of calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shield {
    /// The thread pends an interrupt, whose handler makes the calls.
    Handler,
    Primask,
    Basepri,
}

/// A timeout is in ms, and `None` stands for the call that takes none.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Spawn(Proc, i32, Start),
    Join(Proc, Option<i32>),
    Detach(Proc),
    Cancel(Proc),
    Yield,
    Return(i32),

    Raise(Priority),
    Restore(Priority),
    /// Calls that cannot block.
    Burst(Shield, Vec<Action>),

    Now,
    Sleep(i32),
    /// Counted from the start of the script, as `Now` is.
    SleepUntil(i32),
    /// Advances the clock.
    Tick(i32),

    ChanNew(usize, Storage),
    Send(StepNumber, i32, Option<i32>),
    TrySend(StepNumber, i32),
    Recv(StepNumber, Option<i32>),
    TryRecv(StepNumber),
    /// With an index, it is `select_after`.
    Select(Vec<StepNumber>, i32, Option<usize>),
    Close(StepNumber),
    ChanFree(StepNumber),

    SemNew(i32, Storage),
    SemWait(StepNumber, Option<i32>),
    SemSignal(StepNumber),
    SemFree(StepNumber),

    Try(Proc, i32),
    Throw(i32),
    ContNew(Proc),
    Resume(Proc, i32),
    Suspend(i32),
    ContFree(Proc),

    /// Recurses that deep, so that the stack has to move, and gives the depth.
    Descend(i32),
    /// Recurses without end.
    Overflow,
    Collect,
}

impl Action {
    /// How many results its call gives.
    pub fn results(&self) -> usize {
        use Action::*;
        match self {
            Recv(_, Some(_)) | Select(..) => 3,
            Join(_, Some(_)) | Send(.., Some(_)) | Recv(_, None) | TryRecv(_) | Try(..) | Resume(..) => 2,
            Join(_, None) | Send(.., None) | TrySend(..) | SemWait(_, Some(_)) => 1,
            Raise(_) | Now | Suspend(_) | Descend(_) => 1,
            _ => 0,
        }
    }
}

pub struct Script {
    pub seed: u64,
    /// The first is a thread that outlives the others, and frees all that is left.
    pub procedures: Vec<Vec<(StepNumber, Action)>>,
    /// The line that it should print.
    pub output: String,
    pub panics: bool,
}
