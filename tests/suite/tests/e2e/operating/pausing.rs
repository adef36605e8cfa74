//! `paused: true`.

use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_tests::world::{AMPLE, Outcomes, World, hours};

use super::operator::Operator;
use crate::elf::{Files, LOGIN, logins};

#[test]
fn a_paused_source_asks_for_nothing_hides_no_flag_and_goes_on_from_its_cursor() {
    let mut world = World::new(&logins(""));
    world.add_ancient(4, &["old"]);
    world.run();
    world.sources = logins("paused: true");
    world.add_fresh("Login", 3, 2);
    let calls = world.salesforce.usage().api_calls;
    world.advance(hours(11));

    assert_eq!(world.run().feeds[0].outcome, Outcome::Paused);
    let deadline = world.now() + AMPLE;
    world.call(async |app, config| Box::pin(app.audit_as_due(config, &["elf"], deadline)).await).unwrap();

    assert_eq!(world.salesforce.usage().api_calls, calls);
    assert_eq!(world.flags(LOGIN), [Flag::Quarantined]);
    assert_eq!(world.health_of(LOGIN).notes, ["it has `paused: true`, so it is not polled"]);
    world.advance(hours(2));
    assert_eq!(world.flags(LOGIN), [Flag::Quarantined, Flag::Paused]);
    world.sources = logins("");
    assert_eq!(world.run().delivered(), 2);
}
