//! Transforms.

mod copies;
mod guesses;
mod near_misses;
mod rig;
mod shifted_rows;
mod upgrades;
