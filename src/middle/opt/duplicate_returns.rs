//! Tail duplication of returns: gives each path into a small returning block a copy of its own. A fast path then shares
//! no exit with a slow one, and a call before the join can become a tail call.
//!
//! ```text
//! before:  if (p) { W_[p] = 0; } return (p + 1);
//! after:   if (p) { W_[p] = 0; return (p + 1); } return (p + 1);
//! ```

use super::analysis::size;
use super::duplicate::Duplicator;
use super::rule::applied;
use crate::ir::{Context, Exit, Function, incoming_edges, reachable};
use crate::options::tuning;

pub fn duplicate_returns(function: &mut Function, context: &Context) {
    let blocks = reachable(function);
    let incoming = incoming_edges(function, &blocks);
    let mut duplicator = Duplicator::default();
    for block in blocks {
        let returns = match function.blocks[block].terminator.exit {
            Exit::Return => !tuning::FOR_SIZE[context.level()] && !function.attributes.secret,
            exit => matches!(exit, Exit::XRet { .. } | Exit::XJump { .. }),
        };
        if returns && size(function, &[block]) <= tuning::DUPLICATED_RETURN[context.level()] {
            for &(from, index) in incoming[block].iter().skip(1) {
                if function.blocks[from].terminator.exit != Exit::Switch {
                    applied();
                    duplicator.copy_target(function, from, index);
                }
            }
        }
    }
    duplicator.finish(function);
}
