//! A row whose values stand under the wrong names counts as unparsed.

use serde_json::json;
use tidemark_tests::world::{Outcomes, World};

use super::rig::{MANUAL, assert_nowhere, sweep};
use crate::elf::{Files, logins};

const SHIFTED: [&str; 4] = [
    "b,Mozilla,like Gecko,198.51.100.77,TIME,x",
    "b,Mozilla,like Gecko,198.51.100.77,TIME,",
    "b,198.51.100.77,TIME,x",
    "b,Mozilla,like Gecko,198.51.100.77,TIME",
];

fn with_row(settings: &str, shifted: &str) -> World {
    let world = World::new(&logins(settings));
    let header = "REQUEST_ID,BROWSER_TYPE,CLIENT_IP,TIMESTAMP_DERIVED,URI";
    let file = format!("{header}\na,curl,10.0.0.1,TIME,\n{shifted}\nc,curl,10.0.0.2,TIME,x\n");
    world.add_text(
        2,
        file.replace(",TIME,", ",WHEN,").replace(",TIME\n", ",WHEN\n").replace("WHEN", &world.hour(2).to_string()),
    );
    world
}

#[test]
fn a_shifted_row_is_kept_once_and_encrypted_and_its_neighbours_flow() {
    for shifted in SHIFTED {
        let mut world = with_row(MANUAL, shifted);
        world.config["quarantine_key"] = json!("a-long-and-random-key-for-the-quarantine");

        assert_eq!(world.run().assert_caught_up().quarantined(), 1, "{shifted}");

        assert_eq!((sweep(&world), world.quarantine.objects().len()), (0, 1));
        world.assert_shown("REQUEST_ID", ["a", "c"]);
        assert_nowhere(&world, "198.51.100.77");
        let listed = world.cli(&["quarantine", "list", "--json"]).assert_status(0).stdout;
        let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
        let shown = world.cli(&["quarantine", "show", listed[0]["id"].as_str().unwrap(), "--raw"]).assert_status(0);
        assert!(shown.stdout.starts_with(r#""b","#) && shown.stdout.contains("198.51.100.77"), "{shown:?}");
    }
}

#[test]
fn with_no_key_a_shifted_row_fails_the_poll() {
    let world = with_row(MANUAL, SHIFTED[0]);

    world.run().assert_failed("quarantine_key");

    assert_nowhere(&world, "198.51.100.77");
}

#[test]
fn a_shifted_row_is_sent_where_nothing_is_hidden() {
    let world = with_row("transforms: [{action: drop_row, match: {URI: '/health*'}}]", SHIFTED[0]);

    assert_eq!(world.run().assert_caught_up().delivered(), 3);
}
