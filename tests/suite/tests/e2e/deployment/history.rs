//! `--remote`, through the applied state machine in moto's interpreter, with each round under Lambda's emulator.

use serde_json::Value;
use tidemark_tests::world::World;

use super::applied::{Applied, embedded};
use super::stack::Operator;
use crate::elf::Files;

pub(super) fn assert_backfills_and_audits_in_spans(operator: &Operator, applied: &Applied, world: &World) {
    let definition = embedded(&applied.only("aws_sfn_state_machine")["definition"]);
    assert_eq!(definition["States"]["Spans"]["MaxConcurrency"], 2);
    let of_type = |event_type| (0..9).map(move |place| world.add_hourly(event_type, 30 + place * 11, 3));
    let files = Vec::from_iter(["API", "Login"].into_iter().flat_map(of_type));
    let (from, to) = (world.hour(120).to_string(), world.hour(26).to_string());
    let remotely = |job| operator.run(&[job, "elf", "--from", &from, "--to", &to, "--remote", "--spans=3", "--json"]);

    let first = remotely("backfill").assert_status(0);

    assert!(first.stderr.contains("in 3 spans") && first.stderr.contains("3 of 3 spans done"), "{}", first.stderr);
    let again = remotely("backfill").assert_status(0);
    assert!(again.stderr.contains("Resuming backfill-elf-"), "{}", again.stderr);
    assert_eq!(again.json_lines()[0]["delivered"], 54);
    world.assert_delivered_once(&Vec::from_iter(&files));
    operator.run(&["archive", "verify"]).assert_status(0);

    operator.run(&["run", "elf"]).assert_status(0);
    let lost = world.loki.entries().remove(0);
    assert_eq!(world.loki.erase(|entry| entry.line == lost.line), 1);
    let audit = remotely("audit").assert_status(1);
    assert!(audit.stderr.contains("100% audited: 1 record missing."), "{}", audit.stderr);
    let total = |count: &str| -> Option<u64> {
        audit.json_lines()[0]["feeds"].as_array()?.iter().map(|feed: &Value| feed[count].as_u64()).sum()
    };
    assert_eq!([total("at_source"), total("in_archive"), total("in_loki")], [Some(54), Some(54), Some(53)]);

    let refused = operator.run(&["backfill", "elf", "--feed=Absent", "--from", &from, "--remote"]).assert_status(1);
    assert!(refused.stderr.contains("has no feed `Absent`"), "{}", refused.stderr);
}
