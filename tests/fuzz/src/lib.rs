//! Checks that must hold for any bytes. cargo-fuzz drives them, and so does a seeded test.

mod rig;
mod stored;
#[cfg(test)]
mod tests;
mod text;

use tidemark_core::engine::Outcome;

use self::rig::{KEYS, Rig};
pub use self::stored::{lines, manifest, query};
pub use self::text::{config, json, preset, time};

/// A fuzz target. Built without the fuzzer, it replays the files that it is given.
#[macro_export]
macro_rules! target {
    ($check:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::$check(input));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|input| $crate::$check(&input)))
        }
    };
}

/// Every type of feed refuses a cursor, or takes it in a form that reads back the same.
pub fn cursor(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    Rig::with(|rig| {
        for key in KEYS {
            if let Some(stored) = rig.set_cursor(key, &text) {
                assert_eq!(rig.set_cursor(key, &stored), Some(stored), "{key}");
            }
        }
    });
}

/// A file is shipped or refused with a reason.
pub fn csv(input: &[u8]) {
    let report = Rig::with(|rig| rig.ship(input, 204, b""));
    assert_eq!(report.outcome == Outcome::Failed, report.error.is_some());
}

/// Whatever a 400 says, the push fails, or each row is accounted for and at least one is kept.
pub fn loki(input: &[u8]) {
    const FILE: &[u8] = b"EVENT_TYPE,TIMESTAMP,A\nX,20260701100000.5,a\nX,20260701100001,longer\nX,20260701100002,c\n";
    let report = Rig::with(|rig| rig.ship(FILE, 400, input));
    match report.outcome {
        Outcome::Failed => assert_eq!(report.delivered, 0),
        _ => assert!(report.quarantined > 0 && report.delivered + report.quarantined == 3, "{report:?}"),
    }
}
