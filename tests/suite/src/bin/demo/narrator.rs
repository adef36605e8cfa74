//! What the audience reads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidemark_core::engine::Reply;
use tidemark_standins::loki::Entry;

const WIDTH: usize = 100;
const SHOWN_OF_EACH_TYPE: u64 = 2;
const SHOWN_FIELDS: [&str; 3] = ["USER_ID", "STATUS_CODE", "id"];

#[derive(Default)]
pub(crate) struct Narrator {
    scenes: Mutex<u32>,
    /// The entries of the present poll, by event type.
    arrivals: Mutex<BTreeMap<String, u64>>,
}

impl Narrator {
    pub(crate) fn scene(&self, title: &str) {
        let mut scenes = self.scenes.lock();
        *scenes += 1;
        println!("\n{scenes}. {title}");
    }

    pub(crate) fn say(&self, text: &str) {
        print_wrapped("   ", text);
    }

    pub(crate) fn poll_starts(&self, now: Timestamp) {
        println!("     {} poll", now.strftime("%H:%M"));
    }

    pub(crate) fn entry_arrives(&self, entry: &Entry) {
        let event_type = entry.label("event_type").unwrap_or_default();
        let mut arrivals = self.arrivals.lock();
        let count = arrivals.entry(event_type.to_owned()).or_default();
        *count += 1;
        if *count <= SHOWN_OF_EACH_TYPE {
            let (time, row) = (entry.timestamp.strftime("%H:%M:%S%.3f"), entry.json());
            let level = entry.metadata.get("level").map_or("", String::as_str);
            let fields = SHOWN_FIELDS.iter().filter_map(|name| Some(format!("{name}={}", row.get(name)?)));
            let fields: Vec<String> = fields.map(|field| field.replace('"', "")).collect();
            detail("loki", &format!("{time}  {event_type:<7}  {level:<5}  {} ...", fields.join(" ")));
        }
    }

    pub(crate) fn arrivals_end(&self) {
        let arrivals = std::mem::take(&mut *self.arrivals.lock());
        let unshown: u64 = arrivals.values().map(|count| count.saturating_sub(SHOWN_OF_EACH_TYPE)).sum();
        if unshown > 0 {
            detail("loki", &format!("and {unshown} more"));
        }
    }

    /// With no reply if the run was killed.
    pub(crate) fn poll_ends(&self, reply: Option<&Reply>) {
        self.arrivals_end();
        let Some(reply) = reply else { return detail("reply", "none: the run was killed") };
        let outcomes =
            reply.feeds.iter().map(|feed| format!("{} {} ({} sent)", feed.key, feed.outcome.as_str(), feed.delivered));
        detail("reply", &outcomes.collect::<Vec<_>>().join(", "));
        reply.feeds.iter().filter_map(|feed| feed.error.as_deref()).for_each(|error| detail("error", error));
    }

    pub(crate) fn command(&self, arguments: &str) {
        println!("     $ tidemark {arguments}");
    }

    pub(crate) fn output(&self, line: &str) {
        print_wrapped("       ", line);
    }

    pub(crate) fn flag(&self, name: &str, cause: &str) {
        detail("flag", &format!("{name}: {cause}"));
    }
}

fn detail(label: &str, text: &str) {
    print_wrapped(&format!("       {label:<5} | "), text);
}

fn print_wrapped(prefix: &str, mut text: &str) {
    let room = WIDTH - prefix.len();
    while let Some((limit, _)) = text.char_indices().nth(room) {
        let (line, rest) = text.split_at(text[..limit].rfind(' ').unwrap_or(limit));
        println!("{prefix}{line}");
        text = rest.trim_start();
    }
    println!("{prefix}{text}");
}
