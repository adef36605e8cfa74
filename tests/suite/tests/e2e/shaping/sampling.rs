//! `sample`.

use tidemark_standins::salesforce::{CsvFixture, LogFile};
use tidemark_tests::world::{Outcomes, World, hours};

use super::rows::Form;
use crate::elf::{Files, ID, logins, source};

#[test]
fn a_sample_keeps_its_share_counts_the_rest_and_a_resend_keeps_the_same_rows() {
    for form in Form::BOTH {
        let world = form.world("sample: 0.25");
        let names: Vec<String> = (0..1000).map(|number| format!("user{number}")).collect();
        form.add(&world, &names.iter().map(|name| (name.as_str(), "same")).collect::<Vec<_>>());
        let start = (world.now() - hours(3)).to_string();
        let counts = || {
            let reply = world.run();
            (reply.assert_caught_up().delivered(), reply.feed(form.key()).sampled_out)
        };

        let (kept, left_out) = counts();
        let shown = world.shown("Username");

        assert!((200..300).contains(&kept) && kept + left_out == 1000, "{kept} and {left_out}");
        world.advance(hours(2));
        assert_eq!(counts(), (0, 0), "the cursor and the sweep should pass them all");
        assert_eq!(world.checkpoints.get(form.key())["sampled_out"], left_out);

        world.call(async |app, config| app.state_set(config, form.key(), &start).await).unwrap();
        assert_eq!(counts(), (kept, left_out));
        assert_eq!(world.shown("Username"), shown);
    }
}

#[test]
fn the_rows_that_are_kept_do_not_depend_on_their_order() {
    let kept = |arrange: fn(CsvFixture) -> CsvFixture| {
        let world = World::new(&logins("sample: 0.5"));
        let rows = arrange(CsvFixture::new("Login", world.hour(2), hours(1), 200));
        world.salesforce.add_file(LogFile::hourly("Login", world.hour(2), &rows).created(world.hour(1)));
        world.run().assert_caught_up();
        world.shown(ID)
    };

    assert_eq!(kept(CsvFixture::shuffled), kept(|rows| rows));
}

#[test]
fn an_event_type_may_have_its_own_share() {
    let world = World::new(&source("sample: 0.1, event_types: ['*', {name: Login, sample: 1}]"));
    world.add_hourly("Login", 2, 500);
    world.add_hourly("URI", 2, 500);

    let reply = world.run();

    assert_eq!(reply.feed("elf:Login").delivered, 500);
    assert!((25..80).contains(&reply.feed("elf:URI").delivered), "{reply:?}");
}
