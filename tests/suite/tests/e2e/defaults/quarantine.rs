//! Hidden values in the quarantine and in errors.
