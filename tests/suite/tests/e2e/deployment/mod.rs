//! The Terraform module, the packages and the Grafana files.

pub(crate) mod applied;
mod archive;
mod archived;
mod athena;
mod audit;
mod boundaries;
mod cloud;
mod coherence;
mod cost;
mod evaluate;
pub(crate) mod grafana;
mod history;
mod locations;
pub(crate) mod logql;
mod needs;
mod options;
mod packaging;
mod policy;
mod presets;
mod stack;
pub(crate) mod tofu;
pub(crate) mod tools;
mod upgrade;
mod watching;
