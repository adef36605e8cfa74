//! The module, the dashboards and the import.
