//! A case's service, filled with the same records in every release. The fixtures rest on each byte of them.

use std::any::Any;
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tidemark_standins::api::{self, Edge, Item, Position, Vendor};
use tidemark_standins::pubsub::event_schema;
use tidemark_standins::salesforce::{self, ApexLog, FieldType, LogFile, Object, csv_file};
use tidemark_standins::{Api, Cosmos, PubSub, Salesforce};
use tidemark_tests::world::{TestClock, World, days, mins, secs};

use super::cases::{Case, Service};

const TOPIC: &str = "/event/LoginEventStream";
const PAGE: usize = 10;
const MOMENT: SignedDuration = SignedDuration::from_millis(1);

#[derive(Clone, Copy)]
pub(crate) struct Record {
    /// Its line shows this, as in `record-007`.
    pub number: u32,
    pub time: Timestamp,
    /// When the service stores it.
    pub stored: Timestamp,
    /// What an API serves in its place.
    pub raw: Option<&'static str>,
}

impl Record {
    pub(crate) fn new(number: u32, time: Timestamp) -> Self {
        Self { number, time, stored: time, raw: None }
    }

    fn name(&self) -> String {
        format!("record-{:03}", self.number)
    }

    fn address(&self) -> String {
        format!("203.0.113.{}", self.number % 250)
    }

    fn pick(&self, usual: &'static str, rare: &'static str) -> &'static str {
        if self.number.is_multiple_of(3) { rare } else { usual }
    }
}

/// Records from 150 minutes before `now`, in pairs that share a time, and stored in another order.
pub(crate) fn backlog(case: &Case, numbers: RangeInclusive<u32>, now: Timestamp) -> Vec<Record> {
    let twin = case.has_twins().then_some(*numbers.start());
    let record = |number: u32| {
        let time = now - mins(150) + secs(i64::from(number / 2) * 5) + MOMENT * 123;
        Record { stored: time + secs(i64::from(number % 4) * 40), ..Record::new(number, time) }
    };
    twin.into_iter().chain(numbers).map(record).collect()
}

/// The numbers of the records that Loki shows, sorted.
pub(crate) fn shown(world: &World) -> Vec<u32> {
    let number = |line: &str| line.split_once("record-").expect("a record's line").1[..3].parse().unwrap();
    let records = world.loki.entries().into_iter().filter(|entry| entry.label("source") != Some("monitor"));
    let mut numbers: Vec<u32> = records.map(|entry| number(&entry.line)).collect();
    numbers.sort();
    numbers
}

pub(crate) enum Standin {
    Org(Salesforce),
    Bus(PubSub),
    Cosmos(Cosmos),
    Api(Api),
}

pub(crate) struct Log {
    pub case: &'static Case,
    pub standin: Standin,
    /// A Daily file is replaced by one that has them all.
    days_rows: RefCell<Vec<Record>>,
    _server: Box<dyn Any>,
}

impl Log {
    /// A world with a test clock, and this one source.
    pub(crate) fn alone(name: &str) -> (World, Self) {
        let mut world = World::new("");
        let clock = world.clock().clone();
        let log = Self::join(&mut world, name, Some(clock));
        (world, log)
    }

    /// Serves the case, and adds its source to the config. `clock` is the world's, unless it lives in real time.
    pub(crate) fn join(world: &mut World, name: &str, clock: Option<TestClock>) -> Self {
        let (case, org) = (Case::named(name), world.salesforce.clone());
        org.configure(|settings| (settings.page_size, settings.gzip) = (PAGE, false));
        let in_org = |kind: &str| (Standin::Org(org.clone()), Box::new(()) as Box<dyn Any>, kind.to_owned());
        let (standin, _server, connection) = match case.service {
            Service::HourlyFiles | Service::DailyFiles => in_org("type: eventlogfile"),
            Service::ApexLogs => in_org("type: apexlog, lookback: 3h"),
            Service::Object(name) => {
                org.define(object(name));
                in_org("type: eventlog_objects, lookback: 3h")
            }
            Service::Topic => serve_topic(&org, clock),
            Service::Container => serve_container(world),
            Service::Api(position, paging, order) => {
                let (since, until) = (Some(Edge::Inclusive), (position == Position::Time).then_some(Edge::Exclusive));
                let lookback = if position == Position::Time { "lookback: 3h, " } else { "" };
                let keys = format!("{lookback}items_field: data.items, timestamp_field: created_at");
                serve_api(world, api::Settings { position, paging, order, since, until, ..Default::default() }, &keys)
            }
            Service::Vendor(vendor) => {
                serve_api(world, vendor.settings(), &format!("lookback: 3h, token: {}", Vendor::TOKEN))
            }
        };
        world.sources += &format!("{name}: {{{connection}, {}}}\n", case.settings);
        Self { case, standin, days_rows: RefCell::default(), _server }
    }

    pub(crate) fn add(&self, records: &[Record]) {
        match (&self.standin, self.case.service) {
            (Standin::Org(org), Service::HourlyFiles) => {
                let hour = start_of(records[0].time, 3600);
                org.add_file(LogFile::hourly("Login", hour, file(records, days(0))).created(last_stored(records)));
            }
            (Standin::Org(org), Service::DailyFiles) => {
                let mut rows = self.days_rows.borrow_mut();
                rows.extend(records);
                let day = start_of(rows[0].time, 86_400) - days(1);
                org.add_file(LogFile::daily("Login", day, file(&rows, days(1))).created(last_stored(records)));
            }
            (Standin::Org(org), Service::Object(name)) => org.insert_all(name, records.iter().map(|it| row(name, it))),
            (Standin::Org(org), _) => records.iter().for_each(|record| _ = org.add_apex_log(apex_log(record))),
            (Standin::Bus(bus), _) => records.iter().for_each(|record| _ = bus.publish(TOPIC, &event(record))),
            (Standin::Cosmos(cosmos), _) => {
                records.iter().for_each(|record| cosmos.write(record.number as usize % 3, document(record)));
            }
            (Standin::Api(api), service) => api.add_all(records.iter().map(|record| {
                let text = record.raw.map_or_else(|| item(service, record), str::to_owned);
                Item::new(record.number, record.time).visible_from(record.stored).text(text)
            })),
        }
    }
}

type Served = (Standin, Box<dyn Any>, String);

/// The bus sends a keepalive as soon as it has no more events.
fn serve_topic(org: &Salesforce, clock: Option<TestClock>) -> Served {
    let bus = PubSub::new(org).with_pause(move |_| {
        clock.iter().for_each(|clock| clock.advance(MOMENT));
        Box::pin(tokio::time::sleep(Duration::from_millis(20)))
    });
    bus.configure(|settings| (settings.keepalive_after, settings.batch_size) = (MOMENT, PAGE));
    let fields = [("EventDate", "long"), ("Username", "string"), ("SourceIp", "string"), ("Status", "string")];
    bus.define(
        TOPIC,
        &event_schema("LoginEventStream", &[&fields[..], &[("Score", "double"), ("City", "string")]].concat()),
    );
    let server = bus.serve();
    let connection = format!("type: pubsub, endpoint: '{}'", server.url());
    (Standin::Bus(bus), Box::new(server), connection)
}

fn serve_container(world: &World) -> Served {
    let cosmos = Cosmos::new(world.standin_clock(), 3);
    let (server, key) = (cosmos.serve(), cosmos.settings().key);
    let connection =
        format!("type: cosmos, endpoint: '{}', key: '{key}', database: Shop, container: Orders", server.url());
    (Standin::Cosmos(cosmos), Box::new(server), connection)
}

fn serve_api(world: &World, settings: api::Settings, keys: &str) -> Served {
    let path = settings.path();
    let api = Api::new(world.standin_clock(), api::Settings { page_size: PAGE, quota: None, ..settings });
    let server = api.serve();
    let connection = format!("type: http, url: '{}{path}', {keys}", server.url());
    (Standin::Api(api), Box::new(server), connection)
}

fn start_of(time: Timestamp, seconds: i64) -> Timestamp {
    Timestamp::from_second(time.as_second() / seconds * seconds).unwrap()
}

fn last_stored(records: &[Record]) -> Timestamp {
    records.iter().map(|record| record.stored).max().unwrap()
}

pub(crate) fn file(records: &[Record], earlier: SignedDuration) -> String {
    let columns = "EVENT_TYPE TIMESTAMP REQUEST_ID USER_NAME CLIENT_IP LOGIN_STATUS RUN_TIME URI BROWSER_TYPE API_TYPE \
        TIMESTAMP_DERIVED";
    let rows = records.iter().map(|record| {
        let time = record.time - earlier;
        [
            "Login".to_owned(),
            time.strftime("%Y%m%d%H%M%S%.3f").to_string(),
            record.name(),
            format!("zoë{}@example.com", record.number % 5),
            record.address(),
            record.pick("LOGIN_NO_ERROR", "LOGIN_ERROR_INVALID_PASSWORD").to_owned(),
            "042".to_owned(),
            format!("/home/{}", record.number),
            "Mozilla/5.0 (\"quoted\", with a comma,\nand a line break) C:\\path".to_owned(),
            String::new(),
            format!("{time:.3}"),
        ]
    });
    csv_file(&columns.split_whitespace().collect::<Vec<_>>(), rows)
}

fn object(name: &str) -> Object {
    let object = match name {
        "LoginHistory" => Object::ordinary(name, "LoginTime"),
        "LoginEvent" => Object::big(name),
        "LoginEventLog" => Object::event_log(name),
        "LoginAnomalyEventStore" => {
            Object::ordinary(name, "EventDate").milliseconds().field("CreatedDate", FieldType::DateTime)
        }
        _ => Object::ordinary(name, "CreatedDate"),
    };
    let texts = ["Username", "SourceIp", "Status", "City"];
    texts
        .into_iter()
        .fold(object, |object, name| object.field(name, FieldType::String))
        .field("Score", FieldType::Double)
}

fn row(object: &str, record: &Record) -> salesforce::Record {
    let row = salesforce::Record::at(record.time).key(record.number).visible_from(record.stored);
    let row = row.set("Username", record.name()).set("SourceIp", record.address()).set("Score", 97.5);
    let row = row.set("Status", record.pick("Success", "Invalid Password"));
    if object == "LoginAnomalyEventStore" { row.set("CreatedDate", record.stored.to_string()) } else { row }
}

fn apex_log(record: &Record) -> ApexLog {
    let body = format!("62.0 APEX_CODE,DEBUG\n12:00:00.1 (1)|USER_DEBUG|[7]|DEBUG|{} \"Zoë\"\n", record.name());
    ApexLog::new(record.time - secs(2), body).lasting(secs(2)).key(record.number).visible_from(record.stored)
}

fn event(record: &Record) -> serde_json::Value {
    json!({
        "CreatedDate": (record.time + secs(1)).as_millisecond(), "EventDate": record.time.as_millisecond(),
        "Username": record.name(), "SourceIp": record.address(), "Status": record.pick("Success", "Invalid Password"),
        "Score": 97.5,
    })
}

fn document(record: &Record) -> serde_json::Value {
    let actor = json!({"email": "zoë@example.com", "ip": record.address()});
    json!({"id": record.name(), "created_at": record.time.to_string(), "actor": actor, "total": 4.5, "coupon": null})
}

fn item(service: Service, record: &Record) -> String {
    let (id, time, milliseconds) = (record.number, format!("{:.3}", record.time), record.time.as_millisecond());
    let action = record.pick("view", "delete");
    let own = match service {
        Service::Vendor(Vendor::Okta) => format!(r#""uuid":"u{id}","published":"{time}""#),
        Service::Vendor(Vendor::GitHub) => {
            format!(r#""@timestamp":{milliseconds},"_document_id":"d{id}","created_at":{milliseconds}"#)
        }
        Service::Vendor(Vendor::Slack) => format!(r#""id":"s{id}","date_create":{}"#, record.time.as_second()),
        Service::Vendor(Vendor::OnePassword) => format!(r#""uuid":"u{id}","timestamp":"{time}""#),
        Service::Vendor(_) => format!(r#""id":"c{id}","action":{{"time":"{time}","type":"{action}"}}"#),
        _ => format!(r#""id":{id},"created_at":"{time}","action":"{action}""#),
    };
    let (name, address) = (record.name(), record.address());
    format!(
        r#"{{{own}, "name": "{name}", "actor": {{"email": "zoë@example.com", "ip": "{address}"}}, "amount": 1.50, "serial": 123456789012345678901234567890, "note": "caf\u00e9 \"\/\"", "tags": [], "coupon": null}}"#
    )
}
