//! The fault simulation's first seeds. `tests/simulate` plays any others.

use tidemark_tests::simulation::{Explored, explore, replay};

const SEEDS: u64 = 500;

#[test]
fn the_promise_holds_under_every_fault() {
    let Explored { played, failures, feats } = explore(0..SEEDS, 2, 3);
    assert!(failures.is_empty(), "`tests/simulate SEED` gives a trace: {failures:#?}");
    assert_eq!(played, SEEDS);
    assert!(feats.each().iter().all(|(count, _)| *count >= 10), "the audit had too little to do: {feats}");
}

#[test]
fn the_seeds_that_have_found_a_fault_pass() {
    for seed in [
        17487, 18714, 19187, 41663, 43575, 47543, 77191, 82143, 118459, 131669, 223399, 225063, 332714, 374969, 419843,
        507159, 520522, 552767, 590759, 609338, 627615, 670391, 711283, 751649,
    ] {
        let failures = explore(seed..seed + 1, 1, 1).failures;
        assert!(failures.is_empty(), "{failures:#?}");
    }
}

#[test]
fn a_seed_replays_identically() {
    for seed in 0..20 {
        let (first, second) = (replay(seed), replay(seed));
        let difference = first.trace.iter().zip(&second.trace).find(|(one, other)| one != other);
        assert!(first == second, "seed {seed} differs at {difference:#?}");
    }
    assert_ne!(replay(0).trace, replay(1).trace);
}

#[test]
fn a_seed_sees_its_log_lines() {
    assert!(replay(0).trace.iter().any(|line| line.contains(" log ") && line.contains("polled")));
}
