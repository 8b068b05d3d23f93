//! cmmc among other tools, as a firmware engineer meets it: the command, images, linkers, build systems and manuals.

mod build_systems;
mod c_threads;
mod calls;
mod chips;
mod command;
mod debugging;
mod features;
mod flags;
mod formats;
mod images;
mod large;
mod layouts;
mod linking;
mod listings;
mod manuals;
mod names;
mod passes;
mod public_code;
#[path = "../random/rng.rs"]
mod rng;
mod scheduling;
mod scripts;
mod secrets;
mod selection;
mod shown_values;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod svd;
mod traces;
mod twins;
mod workspace;
