//! Late records.
