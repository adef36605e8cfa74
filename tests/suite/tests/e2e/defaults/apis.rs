//! JSON APIs.
