//! The manual, held to the product. `docs/testing.md` gives the conventions that its pages keep.

mod examples;
mod first_steps;
mod guides;
mod layout;
mod page;
mod reader;
