//! Events that leave the bus unread, and ids that no longer mean what they did.

use serde_json::json;
use tidemark_standins::pubsub::{Failure, Start, change_event_schema};
use tidemark_standins::salesforce;
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::stream::{BRIEF, KEY, Stream, names};

/// Has delivered events 0 to 10, and has 10 to 50 still to read.
fn with_unread_events() -> Stream {
    let stream = Stream::new();
    stream.publish(0..10);
    stream.poll().assert_caught_up();
    stream.advance(mins(1));
    stream.publish(10..50);
    stream
}

#[test]
fn a_move_that_empties_the_bus_is_a_gap_once() {
    for later in [50..50, 50..55] {
        let stream = with_unread_events();
        stream.bus.empty();
        stream.bus.move_org();
        stream.publish(later.clone());

        stream.poll().assert_caught_up();

        assert_eq!(stream.incidents(), ["gap"]);
        stream.assert_shown("Name", [names(0..10), names(later)].concat());
        stream.checkpoints.set(KEY, "gap", json!(null));
        stream.poll().assert_caught_up();
        assert_eq!(stream.incidents(), [""; 0]);
    }
}

#[test]
fn a_reread_that_is_cut_short_still_ends_in_a_gap() {
    let stream = with_unread_events();
    stream.bus.empty();
    stream.bus.move_org();
    stream.publish(50..55);
    stream.bus.break_after(2, Failure::OVER_LIMIT);

    stream.poll().assert_failed("over a limit");
    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), ["gap"]);
}

#[test]
fn a_move_that_keeps_the_last_event_read_is_no_gap_even_if_the_reread_pauses() {
    let stream = with_unread_events();
    stream.bus.move_org();
    stream.bus.pause_after(4, mins(1));

    assert_eq!(stream.poll().assert_caught_up().delivered(), 0);
    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(0..50);
}

#[test]
fn a_pause_in_an_old_backlog_is_a_gap_when_the_rest_expires() {
    for takes_any_id in [false, true] {
        let stream = Stream::new();
        stream.bus.configure(|settings| settings.takes_any_id = takes_any_id);
        stream.publish(0..50);
        stream.advance(hours(71));
        stream.bus.pause_after(10, mins(1));
        stream.poll_for(BRIEF).assert_caught_up();
        assert_eq!(stream.incidents(), [""; 0]);
        stream.advance(hours(2));
        stream.publish(50..52);

        stream.poll_for(BRIEF).assert_caught_up();

        assert_eq!(stream.incidents(), ["gap"]);
        stream.assert_shown("Name", [names(0..10), names(50..52)].concat());
    }
}

#[test]
fn an_old_id_that_a_new_bus_takes_for_its_own_hides_no_event() {
    for (has_new_address, later) in [(false, 50..55), (true, 50..80)] {
        let stream = with_unread_events();
        stream.bus.empty();
        stream.bus.configure(|settings| settings.takes_any_id = true);
        stream.publish(later.clone());
        let elsewhere = stream.salesforce.serve();
        if has_new_address {
            stream.salesforce.configure(|settings| settings.instance_url = Some(elsewhere.url().to_string()));
            stream.salesforce.expire_tokens();
        }
        stream.advance(hours(1));

        stream.poll().assert_caught_up();

        assert_eq!(stream.incidents(), ["gap"]);
        stream.assert_shown("Name", [names(0..10), names(later)].concat());
    }
}

#[test]
fn an_event_that_stands_in_for_changes_is_delivered_and_is_a_gap() {
    for kind in ["GAP_CREATE", "GAP_UPDATE", "GAP_DELETE", "GAP_UNDELETE", "GAP_OVERFLOW", "UPDATE"] {
        let (topic, stream) = ("/data/ChangeEvents", Stream::with("topics: [/data/ChangeEvents]", |_| {}));
        stream.bus.define_channel(topic, &change_event_schema("AccountChangeEvent"));
        let committed = stream.now().as_millisecond();
        let header =
            json!({"entityName": "Account", "changeType": kind, "commitTimestamp": committed, "commitNumber": 1});
        stream.bus.publish(topic, &json!({"ChangeEventHeader": header}));

        assert_eq!(stream.poll().assert_caught_up().delivered(), 1);

        let gap = stream.checkpoints.get("stream:/data/ChangeEvents")["gap"].to_string();
        assert_eq!(gap.contains(kind), kind != "UPDATE", "{gap}");
    }
}

fn become_another_org(stream: &Stream) {
    stream.salesforce.configure(|settings| settings.org_id = salesforce::Settings::org(77).org_id);
    stream.salesforce.expire_tokens();
}

#[test]
fn an_id_from_another_org_is_never_sent() {
    let stream = with_unread_events();
    // Before checkpoints named their origin, only the cursor did.
    stream.checkpoints.set(KEY, "origin", serde_json::Value::Null);
    become_another_org(&stream);

    stream.poll().assert_failed(&format!("tidemark state set {KEY} earliest"));

    assert_eq!(stream.bus.usage().starts, [Start::Earliest]);
    stream.bus.empty();
    stream.publish(50..70);
    stream.call(async |app, config| app.state_set(config, KEY, "earliest").await.unwrap());
    stream.poll().assert_caught_up();
    stream.assert_shown("Name", [names(0..10), names(50..70)].concat());
}

/// Leaves the cursor with the id and its times alone.
fn strip_cursor(stream: &Stream) {
    let mut cursor = stream.checkpoints.cursor(KEY);
    cursor.as_object_mut().unwrap().retain(|name, _| ["replay_id", "id_time", "read_through"].contains(&&**name));
    stream.store_cursor(&cursor);
}

#[test]
fn a_cursor_that_names_no_org_goes_on_and_is_then_tied_to_one() {
    let stream = with_unread_events();
    strip_cursor(&stream);

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(0..50);
    become_another_org(&stream);
    stream.poll().assert_failed("its cursor belongs to the org");
}

#[test]
fn a_cursor_that_names_no_org_and_was_left_for_days_is_a_gap_though_its_id_is_taken() {
    let stream = with_unread_events();
    strip_cursor(&stream);
    stream.bus.configure(|settings| settings.takes_any_id = true);
    stream.advance(hours(120));
    stream.publish(50..55);

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), ["gap"]);
}

#[test]
fn a_reread_that_is_slow_to_start_is_no_gap() {
    let stream = with_unread_events();
    stream.bus.move_org();
    stream.bus.configure(|settings| settings.seek_time = secs(5));

    stream.poll().assert_caught_up();

    assert_eq!(stream.incidents(), [""; 0]);
    stream.assert_delivered_once(0..50);
}

#[test]
fn a_cursor_that_names_no_last_event_is_judged_by_the_ledger_after_a_move() {
    for is_emptied in [false, true] {
        let stream = with_unread_events();
        strip_cursor(&stream);
        if is_emptied {
            stream.bus.empty();
        }
        stream.bus.move_org();
        stream.publish(50..52);

        stream.poll().assert_caught_up();

        assert_eq!(stream.incidents().contains(&"gap"), is_emptied);
        stream.assert_nothing_sent_twice();
    }
}
