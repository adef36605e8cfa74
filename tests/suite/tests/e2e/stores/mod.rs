//! Storage that is slow, busy, full or damaged.

mod aws;
mod damage;
mod folder;
mod size;
