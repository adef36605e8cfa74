//! Why a setting of sf2loki has no equivalent.

const RUNS_ARE_BOUNDED: &str = "a run reads until its deadline in flat memory, and the next goes on";
const BYTES_ONLY: &str = "Tidemark limits bytes, not lines; see `loki.max_bytes_per_second` and `sample`";
const ONE_FORMAT: &str = "Tidemark always sends protobuf with Snappy";

/// By the end of the setting's path.
const REASONS: [(&str, &str); 18] = [
    ("salesforce.org_id", "the login tells the org's id"),
    ("salesforce.token_ttl", "a token is used until Salesforce refuses it"),
    ("eventlogfile.timestamp_column", "the time comes from TIMESTAMP_DERIVED, or else from TIMESTAMP"),
    ("eventlogfile.page_size", "every new file is listed in each poll"),
    ("eventlogfile.download_max_age", "a failing file is tried until `skip_after_failures` and `skip_after` are met"),
    ("eventlogfile.concurrency", "Tidemark chooses how many event types it reads at once"),
    ("max_catchup_records", RUNS_ARE_BOUNDED),
    ("pubsub.replay_preset", "a topic goes on from its checkpoint; `tidemark state set` moves that"),
    ("pubsub.default_num_requested", "Tidemark asks for events as fast as it delivers them"),
    ("pubsub.rediscovery_interval", "topics are discovered as part of the polls"),
    ("pubsub.bridge_max_bytes", RUNS_ARE_BOUNDED),
    ("loki.encoding", ONE_FORMAT),
    ("loki.compression", ONE_FORMAT),
    ("egress.max_lines_per_second", BYTES_ONLY),
    ("state", "checkpoints live where Tidemark's own `state` says; `--state` loads sf2loki's"),
    ("coordinate", "a lease on each checkpoint keeps two runs apart"),
    (
        "service",
        "in place of its OTLP metrics, scrape `/metrics` of `tidemark run --watch --listen ADDR`, or use the monitor's",
    ),
    ("name", "only an org, an event type, an object or a transform has a name"),
];

pub(super) fn why_not(path: &str) -> &'static str {
    let ends_in = |end: &str| path.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('.'));
    match REASONS.iter().find(|(end, _)| ends_in(end)) {
        Some((_, why)) => why,
        None if path.starts_with("sink.loki.batch.") => "Tidemark sizes its batches by what Loki accepts",
        None => "the import does not know this setting here, or it has no effect beside the others",
    }
}
