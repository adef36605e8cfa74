//! The two variables by which a deployment says where things are stored.

use tidemark_tests::process;
use tidemark_tests::world::{Finished, World, days};

use super::tools::in_checkout;
use crate::elf::{Files, csv, logins};

#[test]
fn the_environment_takes_the_place_of_state_and_quarantine() {
    let mut world = World::in_real_time(&logins(""));
    world.add_text(3, csv(&[("ancient", world.now() - days(9), "")]));
    let (state, quarantine) = (world.config["state"].take(), world.config["quarantine"].take());
    world.config["state"] = "${NEVER_SET}".into();
    let places = [("TIDEMARK_STATE", state.as_str().unwrap()), ("TIDEMARK_QUARANTINE", quarantine.as_str().unwrap())];

    Finished::of(world.command(&["run"]).envs(places)).assert_status(0);

    assert_eq!(world.checkpoints.get("elf:Login")["quarantined"], 1);
    assert_eq!(world.quarantine.objects().len(), 1);
}

#[test]
fn a_bad_place_is_blamed_on_its_variable() {
    let world = World::in_real_time(&logins(""));

    let check = Finished::of(world.command(&["check"]).env("TIDEMARK_STATE", "redis://cache")).assert_status(2);

    assert!(check.stderr.contains("TIDEMARK_STATE") && check.stderr.contains("dynamodb://TABLE"), "{}", check.stderr);
}

#[test]
fn the_examples_config_is_valid() {
    let config = in_checkout("infra/example/tidemark.yaml");

    Finished::of(process::command("tidemark").env("TIDEMARK_CONFIG", config).arg("check")).assert_status(0);
}
