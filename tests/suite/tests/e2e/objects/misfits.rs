//! Rows that have no time.

use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{ANOMALY, EVERY_KIND, Feed, Kind, LOGIN_HISTORY, at, row};

fn kinds() -> impl Iterator<Item = Kind> {
    EVERY_KIND.into_iter().chain([Kind { time_field: "EventDate", ..ANOMALY }])
}

#[track_caller]
fn only_kept(feed: &Feed) -> String {
    let [kept] = &feed.quarantine.objects()[..] else { panic!("there should be one object in the quarantine") };
    assert_eq!(feed.checkpoint()["quarantined"], 1);
    kept["bytes"].as_str().unwrap().to_owned()
}

#[test]
fn a_row_with_no_time_is_quarantined_whole_and_once_and_the_rest_flow() {
    // Before the others, tied with them, and after them.
    for (kind, time) in kinds().flat_map(|kind| ["10:29:00", "10:30:00", "10:31:00"].map(|time| (kind, time))) {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.configure(|settings| settings.page_size = 4);
        let rows = feed.add_many("row", 6, at("10:30:00"), secs(0));
        feed.salesforce.blank(kind.object, &feed.add(row("timeless", at(time))), kind.time_field);

        for pause in [secs(0), mins(5), hours(7)] {
            feed.poll_after(pause);
        }

        feed.assert_delivered_once(rows);
        assert!(only_kept(&feed).contains("timeless"));
    }
}

#[test]
fn a_row_with_no_time_that_only_the_sweep_finds_is_quarantined_whole() {
    for kind in kinds() {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.add(row("prompt", at("10:31:00")));
        feed.run().assert_caught_up();
        feed.salesforce.blank(kind.object, &feed.add(row("timeless", at("10:30:00"))), kind.time_field);

        feed.poll_after(hours(7));

        feed.assert_delivered_once(["prompt"]);
        assert!(only_kept(&feed).contains("timeless"));
    }
}

#[test]
fn a_row_with_no_time_passes_the_transforms_on_its_way_to_the_quarantine() {
    let feed = Feed::new(LOGIN_HISTORY, "transforms: [{action: drop_field, fields: [Browser, Id]}]");
    let id = feed.add(row("secret", at("11:30:00")));
    feed.salesforce.blank(LOGIN_HISTORY.object, &id, LOGIN_HISTORY.time_field);

    feed.run().assert_caught_up();

    let kept = only_kept(&feed);
    assert!(kept.contains("LoginTime") && !kept.contains(&id) && !kept.contains("secret"), "{kept}");
}
