//! cmmc among other tools, as a firmware engineer meets it: the command, images, linkers, build systems and manuals.

mod build_systems;
mod calls;
mod command;
mod debugging;
mod features;
mod images;
mod large;
mod linking;
mod listings;
mod manuals;
mod names;
mod passes;
mod public_code;
mod scheduling;
mod secrets;
mod shown_values;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod workspace;
