//! One org's events through two of stream, object and file.

use serde_json::json;
use tidemark_core::config::Config;
use tidemark_standins::salesforce::Settings;
use tidemark_tests::world::World;

const FILE: &str = "type: eventlogfile, event_types: [Login]";
const OBJECT: &str = "type: eventlog_objects, objects: [LoginEvent]";
const HISTORY: &str = "type: eventlog_objects, objects: [LoginHistory]";
const STREAM: &str = "type: pubsub, topics: [/event/LoginEventStream]";
const EVERY_FILE: &str = "type: eventlogfile, event_types: ['*']";
const EVERY_STREAM: &str = "type: pubsub, topics: ['*']";

fn pair(first: &str, second: &str) -> String {
    format!("a: {{{first}}}\nb: {{{second}}}")
}

fn error(world: &World) -> Option<String> {
    Config::parse("tidemark.yaml", world.config_text().as_bytes()).err().map(|error| error.to_string())
}

#[test]
fn naming_the_same_events_twice_or_two_wildcards_is_an_error_unless_allowed_or_in_two_orgs() {
    for (first, second) in
        [(FILE, OBJECT), (FILE, HISTORY), (FILE, STREAM), (STREAM, OBJECT), (EVERY_FILE, EVERY_STREAM)]
    {
        let mut world = World::new(&pair(first, second));
        let refusal = error(&world).expect(second);
        assert!(refusal.contains("counted twice") && refusal.contains("allow_overlap"), "{refusal}");

        world.config["allow_overlap"] = json!(true);
        assert_eq!(error(&world), None);

        world.config["allow_overlap"] = json!(null);
        world.sources = pair(&format!("{first}, allow_overlap: true"), second);
        assert_eq!(error(&world), None);

        world.add_org("uat", Settings::org(2));
        world.sources = pair(&format!("{first}, org: prod"), &format!("{second}, org: uat"));
        assert_eq!(error(&world), None);
    }
}
