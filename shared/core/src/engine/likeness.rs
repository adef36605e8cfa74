//! Which rows of one file another file has had.
