//! A source may be renamed once in a seed. The checks know it by its first name.

const ENDING: &str = "-renamed";

pub(super) fn renamed(name: &str) -> String {
    format!("{name}{ENDING}")
}

pub(super) fn original(key: &str) -> String {
    key.replace(ENDING, "")
}
