//! A source for a log of doors. `GET url?since=&until=&offset=` gives a JSON array, oldest first.

use jiff::Timestamp;
use tidemark_core::config::{Endpoint, SourceSettings, TypeRow};
use tidemark_core::decode::json::Record;
use tidemark_core::model::{Envelope, Fault};
use tidemark_core::net::{Http, Page, date, request};
use tidemark_core::source::window::{Order, Window, WindowReader, Windowed};
use tidemark_core::source::{BoxedFeed, Opened, Source, SourceContext, SourceType};

pub(crate) const ROW: TypeRow = TypeRow::of::<DoorSettings>("doors");

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct DoorSettings {
    /// Where the log is.
    url: Endpoint,
}

impl SourceSettings for DoorSettings {
    fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        vec![("url", &self.url)]
    }
}

pub(crate) struct Doors;

impl SourceType for Doors {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let log = DoorLog { url: context.config.settings::<DoorSettings>()?.url.0.clone(), http: context.http.clone() };
        Some(Box::new(BoxedFeed::new(Windowed(log, context.config.timing()))))
    }
}

struct DoorLog {
    url: url::Url,
    http: Http,
}

impl DoorLog {
    async fn get(&self, since: Timestamp, until: Timestamp, offset: usize) -> Result<Page, Fault> {
        let mut url = self.url.clone();
        url.set_query(Some(&format!("since={since}&until={until}&offset={offset}")));
        let reply =
            self.http.fetch(|| request(http::Method::GET, &url, Default::default(), Default::default())).await?;
        if reply.status() == 200 { Ok(reply) } else { Err(self.http.refusal("the door log", &reply)) }
    }
}

impl WindowReader for DoorLog {
    type Resume = usize;
    type Notes = ();

    fn order(&self) -> Order {
        Order::OldestFirst
    }

    fn retention(&self) -> Option<std::time::Duration> {
        Some(std::time::Duration::from_hours(5 * 24))
    }

    async fn open(&self) -> Result<Opened, Fault> {
        let now = date(self.get(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH, 0).await?.headers());
        Ok(Opened::new(now.ok_or_else(|| Fault::Failed("the door log sends no Date".into()))?, "door"))
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        loop {
            let offset = window.resume().copied().unwrap_or(0);
            let page = self.get(window.from(), window.until(), offset).await?;
            let records: Vec<Record<'_>> = serde_json::from_slice(page.body())
                .map_err(|_| Fault::Failed("the door log sent no list of objects; check `url`".into()))?;
            if records.is_empty() {
                return Ok(());
            }
            for record in &records {
                match record.text("id").zip(record.text("created_at").and_then(|time| time.parse().ok())) {
                    Some((id, time)) => _ = window.reading.hand_over(Envelope::new(record, time).key(&id, "")),
                    None => window.set_aside(&record.to_json(), &record.to_json(), None, "it lacks an id or a time"),
                }
            }
            window.advance(window.from(), Some(offset + records.len())).await?;
        }
    }
}
