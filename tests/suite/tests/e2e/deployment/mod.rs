//! The Terraform module, the packages and the Grafana files.

mod applied;
mod coherence;
mod grafana;
mod locations;
mod logql;
mod needs;
mod options;
mod packaging;
mod policy;
mod stack;
mod tofu;
mod tools;
mod watching;
