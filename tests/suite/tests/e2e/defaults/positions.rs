//! Where a position belongs.
