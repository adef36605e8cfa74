//! API versions, and cursors from before an object was read as it is now.

use serde_json::json;
use tidemark_standins::salesforce::{FieldType, Object, Record};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{EVENT_LOG, EVERY_KIND, Feed, IDP, LOGIN_HISTORY, at, row, source};

fn last_path(feed: &Feed) -> String {
    feed.salesforce.traffic().requests().pop().unwrap().path
}

#[test]
fn the_default_is_65_or_the_newest_version_of_an_org_that_lacks_it() {
    for (kind, newest, used) in EVERY_KIND.into_iter().flat_map(|kind| [(kind, 67, "/v65.0/"), (kind, 63, "/v63.0/")]) {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.configure(|settings| settings.newest_api_version = newest);
        let rows = feed.add_many("row", 3, at("10:00:00"), secs(1));

        feed.run().assert_caught_up();
        feed.poll_after(hours(7));

        feed.assert_delivered_once(rows);
        assert!(last_path(&feed).contains(used), "{}", last_path(&feed));
    }
}

#[test]
fn a_chosen_version_that_the_org_lacks_fails_and_names_the_one_to_set() {
    let mut feed = Feed::new(LOGIN_HISTORY, "");
    feed.config["orgs"]["prod"]["api_version"] = json!("68.0");

    feed.run().assert_failed("set `api_version` to 67.0");
}

#[test]
fn fields_that_a_newer_version_brings_make_the_sweep_send_no_row_again() {
    let objects =
        [(EVENT_LOG, Object::event_log(EVENT_LOG.object)), (IDP, Object::ordinary(IDP.object, IDP.time_field))];
    for (kind, object) in objects {
        let mut feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.define(object.field(kind.mark, FieldType::String).field_since(64, "New", FieldType::String));
        let add = |feed: &Feed, mark: &str, time| {
            feed.salesforce.insert(kind.object, Record::at(at(time)).set(kind.mark, mark).set("New", "there"))
        };
        add(&feed, "before", "10:00:00");
        feed.config["orgs"]["prod"]["api_version"] = json!("62.0");
        feed.run().assert_caught_up();
        let mut cursor = feed.checkpoints.cursor(&feed.key());
        cursor.as_object_mut().unwrap().remove("notes");
        feed.replace_cursor(&cursor);
        feed.config["orgs"]["prod"].as_object_mut().unwrap().remove("api_version");
        add(&feed, "after", "12:10:00");

        for pause in [mins(20), hours(2), hours(7), hours(7), hours(48), mins(5)] {
            feed.poll_after(pause);
        }

        feed.assert_delivered_once(["before", "after"]);
        feed.assert_shown("New", ["null", "there"]);
        assert_eq!(feed.checkpoints.cursor(&feed.key())["notes"], json!({"api_version": 65}));
    }
}

#[test]
fn idp_event_log_goes_on_from_inside_an_instant_that_was_read_as_an_event_log_objects() {
    let mut feed = Feed::new(IDP, "");
    feed.sources = source("objects: [{name: IdpEventLog, fields: [IdentityUsed]}]");
    feed.add(row("sent", at("11:59:00")).key(2));
    feed.run().assert_caught_up();
    feed.add(row("left", at("11:59:00")).key(1));
    let mut cursor = feed.checkpoints.cursor(&feed.key());
    cursor["resume"] = json!({"sent": 1, "next": "/services/data/v62.0/query/01g-1"});
    feed.replace_cursor(&cursor);

    assert_eq!(feed.poll_after(mins(1)).delivered(), 1);
    feed.poll_after(hours(2));

    feed.assert_delivered_once(["sent", "left"]);
    feed.assert_shown("Id", ["null", "null"]);
    feed.assert_no_flag();
}
