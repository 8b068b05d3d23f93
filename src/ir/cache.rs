//! The bookkeeping that keeps a procedure's analyses until it is edited.
//!
//! No pass has to say what it invalidates. Each table of a `Function` is `Tracked`: borrowing it mutably erases its
//! version, and the next query gives it one that no table has had before. A `Cache` notes the versions for which its
//! results were computed, and drops them when it is asked about others.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// A `T` with a version. Two that have the same version have the same contents.
#[derive(Clone, Debug, Default)]
pub struct Tracked<T> {
    contents: T,
    version: OnceLock<u64>,
}

impl<T> Tracked<T> {
    pub(super) fn version(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.version.get_or_init(|| NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl<T> Deref for Tracked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.contents
    }
}

impl<T> DerefMut for Tracked<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.version = OnceLock::new();
        &mut self.contents
    }
}

/// A result that is computed from an `Input`, and may read only what that input's `Versions` cover.
pub trait Analysis<Input>: Any + Send + Sync {
    fn compute(input: &Input) -> Self
    where
        Self: Sized;

    /// Whether this result is right for an input that has been edited since. It must be much faster than `compute`.
    fn still_holds(&self, _: &Input) -> bool {
        false
    }
}

pub(super) type Versions = [u64; 6];

/// At most one result of each type of analysis.
pub(super) struct Cache<Input>(Mutex<Results<Input>>);

type Results<Input> = (Versions, Vec<Arc<dyn Analysis<Input>>>);

impl<Input: 'static> Cache<Input> {
    pub fn get<A: Analysis<Input>>(&self, input: &Input, versions: Versions) -> Arc<A> {
        // The lock is not held meanwhile, since one analysis may ask for another.
        self.find(input, versions).unwrap_or_else(|| {
            let result = Arc::new(A::compute(input));
            self.lock().1.push(result.clone());
            result
        })
    }

    pub fn find<A: Analysis<Input>>(&self, input: &Input, versions: Versions) -> Option<Arc<A>> {
        let (known, results) = &mut *self.lock();
        if std::mem::replace(known, versions) != versions {
            results.retain(|result| result.still_holds(input));
        }
        let found = results.iter().find(|&result| (&**result as &dyn Any).is::<A>())?;
        (found.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    fn lock(&self) -> MutexGuard<'_, Results<Input>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Input> Default for Cache<Input> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Input: 'static> Clone for Cache<Input> {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }
}
