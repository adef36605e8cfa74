//! Tidemark's functions, from a terminal.
