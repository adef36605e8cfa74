//! One source of each sort, as a user of the release wrote it.

use tidemark_standins::api::{Order, Paging, Position, Vendor};

/// What serves a source.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    HourlyFiles,
    DailyFiles,
    Object(&'static str),
    ApexLogs,
    Topic,
    Container,
    Api(Position, Paging, Order),
    Vendor(Vendor),
}

pub(crate) struct Case {
    /// Also the source's name.
    pub name: &'static str,
    pub service: Service,
    /// In YAML's flow style, without what only the running stand-in knows.
    pub settings: &'static str,
}

impl Case {
    pub(crate) fn named(name: &str) -> &'static Self {
        CASES.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("there is no case {name}"))
    }

    /// Whether two records can be the same in every byte.
    pub(crate) fn has_twins(&self) -> bool {
        match self.service {
            Service::HourlyFiles | Service::DailyFiles | Service::Object("LoginEventLog") => true,
            Service::Api(..) => !self.settings.contains("id_field"),
            _ => false,
        }
    }

    /// Whether the release found a record that surfaced behind its cursor.
    pub(crate) fn finds_late_records(&self) -> bool {
        !matches!(self.service, Service::Api(Position::Integer, ..) | Service::Topic | Service::Container)
    }
}

const fn case(name: &'static str, service: Service, settings: &'static str) -> Case {
    Case { name, service, settings }
}

const fn api(position: Position, paging: Paging) -> Service {
    Service::Api(position, paging, Order::OldestFirst)
}

pub(crate) const CASES: &[Case] = &[
    case(
        "hourly",
        Service::HourlyFiles,
        "event_types: [Login], metadata_fields: [USER_NAME], labels: {LOGIN_STATUS: [LOGIN_NO_ERROR]}",
    ),
    case("daily", Service::DailyFiles, "interval: Daily, event_types: ['*']"),
    case(
        "hourly_redacted",
        Service::HourlyFiles,
        "event_types: [{name: Login, sample: 0.7}], transforms: [{action: drop_row, match: {REQUEST_ID: '*-003'}}, \
         {action: hash, fields: [USER_NAME], salt: pepper}, {action: mask, fields: [CLIENT_IP]}, \
         {action: drop_field, fields: [RUN_TIME]}, \
         {action: regex_replace, fields: [URI], pattern: '/(\\w+)/\\d+', replacement: '/$1/N'}]",
    ),
    case("ordinary", Service::Object("LoginHistory"), "objects: [LoginHistory], metadata_fields: [Username]"),
    case(
        "custom_redacted",
        Service::Object("Visit__c"),
        "objects: [Visit__c], transforms: [{action: hash, fields: [SourceIp], unsalted: true}]",
    ),
    case("anomaly", Service::Object("LoginAnomalyEventStore"), "objects: [LoginAnomalyEventStore]"),
    case(
        "anomaly_few_fields",
        Service::Object("LoginAnomalyEventStore"),
        "objects: [{name: LoginAnomalyEventStore, fields: [Username]}]",
    ),
    case("big", Service::Object("LoginEvent"), "objects: [LoginEvent]"),
    case("event_log", Service::Object("LoginEventLog"), "objects: [LoginEventLog]"),
    case("apex", Service::ApexLogs, "metadata_fields: [Operation]"),
    case("topic", Service::Topic, "topics: [/event/LoginEventStream], metadata_fields: [SourceIp]"),
    case("container", Service::Container, "page_size: 10"),
    case(
        "container_redacted",
        Service::Container,
        "timestamp_field: created_at, transforms: [{action: mask, fields: [actor.email]}]",
    ),
    case(
        "time_keyed",
        api(Position::Time, Paging::LinkHeader),
        "id_field: id, watermark: {type: timestamp, param: since}, paging: {type: link_header}, \
         metadata_fields: [actor.email], labels: {action: [view]}",
    ),
    case(
        "time_keyless",
        api(Position::Time, Paging::NextUrl),
        "watermark: {type: timestamp, param: since}, paging: {type: next_url, from: meta.next_url}",
    ),
    case("time_by_mark", api(Position::Time, Paging::None), "id_field: id, watermark: {type: timestamp, param: since}"),
    case(
        "time_newest_first",
        Service::Api(Position::Time, Paging::Token, Order::NewestFirst),
        "id_field: id, order: newest_first, watermark: {type: timestamp, param: since, until_param: until}, \
         paging: {type: token, from: meta.next_token, param: page_token}",
    ),
    case(
        "time_redacted",
        api(Position::Time, Paging::Page(1)),
        "id_field: id, watermark: {type: timestamp, param: since}, paging: {type: page, more_field: meta.has_more}, \
         transforms: [{action: hash, fields: [actor.email], salt: pepper}, {action: mask, fields: [actor.ip]}]",
    ),
    case(
        "time_keyless_redacted",
        api(Position::Time, Paging::LinkHeader),
        "watermark: {type: timestamp, param: since}, paging: {type: link_header}, \
         transforms: [{action: mask, fields: [actor.ip]}, {action: drop_field, fields: [note]}]",
    ),
    case(
        "time_sampled",
        api(Position::Time, Paging::LinkHeader),
        "id_field: id, watermark: {type: timestamp, param: since}, paging: {type: link_header}, sample: 0.5",
    ),
    case(
        "integer_keyed",
        api(Position::Integer, Paging::LinkHeader),
        "id_field: id, watermark: {type: integer, param: since, max_jump: 1000}, paging: {type: link_header}, \
         skip_after_failures: 2, skip_after: 0",
    ),
    case(
        "integer_keyless",
        api(Position::Integer, Paging::Offset),
        "watermark: {type: integer, from: id, param: since, max_jump: 1000}, paging: {type: offset, page_size: 10}",
    ),
    case(
        "opaque_keyed",
        api(Position::Opaque, Paging::None),
        "id_field: id, watermark: {type: opaque, from: meta.cursor, param: since}",
    ),
    case(
        "opaque_keyless",
        api(Position::Opaque, Paging::None),
        "watermark: {type: opaque, from: meta.cursor, param: since}",
    ),
    case("okta", Service::Vendor(Vendor::Okta), "preset: okta"),
    case("github", Service::Vendor(Vendor::GitHub), "preset: github_audit"),
    case("slack", Service::Vendor(Vendor::Slack), "preset: slack_audit"),
    case("onepassword", Service::Vendor(Vendor::OnePassword), "preset: 1password"),
    case("cloudflare", Service::Vendor(Vendor::Cloudflare), "preset: cloudflare"),
];
