//! The engine that every Tidemark source runs on.
