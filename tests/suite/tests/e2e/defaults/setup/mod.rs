//! Wildcards, the import, the dashboards and the module.

mod grafana;
mod import;
mod module;
mod wildcards;
