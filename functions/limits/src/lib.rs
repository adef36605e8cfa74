//! Ships what an org's `/limits` says, one line for each limit at each poll.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tidemark_core::config::LimitsConfig;
use tidemark_core::decode::json::Record;
use tidemark_core::model::{Envelope, Fault, Level, Mark};
use tidemark_core::source::{
    BoxedFeed, Declared, Feed, Opened, PositionKind, Range, Reading, Source, SourceContext, SourceType,
};
use tidemark_salesforce::Client;

const PERCENT_TO_WARN: f64 = 80.0;

/// Serves sources of type `limits`.
#[derive(Default)]
pub struct Limits;

impl SourceType for Limits {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        context.config.settings::<LimitsConfig>()?;
        Some(Box::new(BoxedFeed::new(Snapshots(Client::of(context)?))))
    }
}

struct Snapshots(Client);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Latest {
    taken: Option<Timestamp>,
}

impl Feed for Snapshots {
    type Cursor = Latest;

    fn declared(&self) -> Declared {
        Declared::new(PositionKind::Own)
    }

    fn start(&self, _first_run: Timestamp) -> Latest {
        Latest { taken: None }
    }

    fn cursor_at(&self, _position: &str) -> Result<Latest, String> {
        Err("Salesforce keeps no past limits, so this feed has no position to set".to_owned())
    }

    fn mark(&self, _latest: &Latest) -> Mark {
        Mark::Opaque
    }

    async fn open(&self, _from: Option<&Latest>) -> Result<Opened, Fault> {
        self.0.opened(self.0.time_now().await?, LimitsConfig::EVENT_TYPE).await
    }

    async fn read(&self, _range: &Range, latest: Latest, reading: &mut Reading<'_, Latest>) -> Result<(), Fault> {
        let advice = |fault: Fault| match fault {
            Fault::Failed(why) => Fault::Failed(format!("{why}. Reading limits takes View Setup and Configuration")),
            other => other,
        };
        let page = self.0.get(&self.0.path("limits")).await.map_err(|error| advice(error.into()))?;
        let taken = self.0.time_of(&page)?;
        let lines = lines_of(&self.0.json(&page)?, None, taken);
        if lines.is_empty() {
            return Err(Fault::Failed("Salesforce's reply has no limit in it; does a proxy answer for it?".to_owned()));
        }
        for line in lines.iter().filter(|_| latest.taken != Some(taken)) {
            let is_near = line["used_percent"].as_f64().is_some_and(|percent| percent >= PERCENT_TO_WARN);
            let text = line.to_string();
            let record = Record::parse(&text).map_err(|why| Fault::Failed(format!("a limit cannot be used: {why}")))?;
            reading.hand_over(Envelope::new(&record, taken).level(if is_near { Level::Warn } else { Level::Info }));
        }
        reading.advance(Latest { taken: Some(taken) }).await
    }
}

/// A limit may hold further ones, such as each connected app's share of it.
fn lines_of(limits: &Map<String, Value>, within: Option<&str>, time: Timestamp) -> Vec<Value> {
    let mut lines = Vec::new();
    for (name, limit) in limits.iter().filter_map(|(name, limit)| Some((name, limit.as_object()?))) {
        if let [Some(max), Some(remaining)] = ["Max", "Remaining"].map(|figure| limit.get(figure)) {
            let mut line = json!({"time": time, "limit": within.unwrap_or(name), "max": max, "remaining": remaining});
            if within.is_some() {
                line["part"] = name.as_str().into();
            }
            if let Some((max, remaining)) = max.as_f64().filter(|max| *max > 0.0).zip(remaining.as_f64()) {
                line["used_percent"] = (((max - remaining) / max * 10_000.0).round() / 100.0).into();
            }
            lines.push(line);
        }
        lines.extend(lines_of(limit, within.or(Some(name)), time));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_of_a_limit_has_a_line_and_a_limit_of_nothing_has_no_percentage() {
        let limits = json!({"DailyApiRequests": {"Max": 3, "Remaining": -1, "Loader": {"Max": 0, "Remaining": 0}}});

        let lines = lines_of(limits.as_object().unwrap(), None, Timestamp::UNIX_EPOCH);

        let (time, limit) = ("1970-01-01T00:00:00Z", "DailyApiRequests");
        let whole = json!({"time": time, "limit": limit, "max": 3, "remaining": -1, "used_percent": 133.33});
        assert_eq!(lines, [whole, json!({"time": time, "limit": limit, "max": 0, "remaining": 0, "part": "Loader"})]);
    }
}
